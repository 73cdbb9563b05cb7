"""A run of all the figures that is cut short."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import figures

# Its cleaning up outlasts the quarter of a second that `subprocess.run` allows after Ctrl-C.
STEP = """
import sys, time
try:
    print("measuring", file=sys.stderr, flush=True)
    for _ in range(2000):
        time.sleep(0.01)
except KeyboardInterrupt:
    time.sleep(0.5)
    print("cleaned up", file=sys.stderr)
"""
RUNNER = f"""
import sys
from benchmarks import figures
figures.steps = lambda build, out: {{"slow": [sys.executable, "-c", {STEP!r}], "next": ["true"]}}
figures.main()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_running_step_cleans_up_and_stays_unfinished(tmp_path, number):
    for path in ("bin/tranche", "lib/libtranche.so"):
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).touch()
    command = [sys.executable, "-c", RUNNER, "--build", tmp_path, "--out", tmp_path]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stderr=subprocess.PIPE, text=True) as runner:
        assert "measuring\n" in runner.stderr
        runner.send_signal(number)
        assert "cleaned up\n" in runner.stderr
    assert [path.name for path in tmp_path.glob("*.txt")] == ["slow.unfinished.txt"]


def test_the_curve_is_drawn_again_once_elastic_has_finished(tmp_path):
    for status, arms in [(1, "some"), (0, "all")]:
        steps = {
            "elastic": ["sh", "-c", f"echo {arms} > {tmp_path}/elastic.json; exit {status}"],
            "curve": ["cp", f"{tmp_path}/elastic.json", f"{tmp_path}/curve.svg"],
        }
        figures.run(steps, tmp_path, {"PATH": "/usr/bin:/bin"})
    assert (tmp_path / "curve.svg").read_text() == "all\n"
