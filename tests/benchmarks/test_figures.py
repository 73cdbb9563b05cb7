"""The one command that measures every published GPU figure."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import figures
from benchmarks.pieces import PIECES

DOCS = Path(__file__).parents[2] / "docs"


def test_every_piece_that_the_manual_names_and_that_needs_a_gpu_is_a_step(tmp_path):
    pages = [*DOCS.glob("*performance.md"), DOCS / "telemetry.md", DOCS / "profiling.md"]
    text = "".join(path.read_text() for path in pages)
    words = {*re.findall(r"`(\w+)`", text), *" ".join(re.findall(r"-m benchmarks ([\w ]+)", text)).split()}
    published = {name for name in words & PIECES.keys() if not PIECES[name].simulated}
    commands = figures.steps(tmp_path, tmp_path).values()
    assert {command[3] for command in commands if command[1:3] == ["-m", "benchmarks"]} == published


@pytest.mark.parametrize(
    ("step", "test"), [("cap", "test_route_stops_at_the_cap"), ("moves", "test_moves.py"), ("chaos", "test_on_a_card")]
)
def test_a_step_that_is_a_test_selects_it(tmp_path, step, test):
    command = [*figures.steps(tmp_path, tmp_path)[step], "--collect-only", "-q"]
    result = subprocess.run(command, cwd=DOCS.parent, capture_output=True, text=True, timeout=60)
    assert (result.returncode, test in result.stdout) == (0, True), result.stdout


def test_a_failure_stops_no_other_step_and_only_it_runs_again(tmp_path):
    def step(name):
        return ["sh", "-c", f"echo {name} | tee -a {tmp_path}/ran; test {name} != b -o -e {tmp_path}/mended"]

    steps = {name: step(name) for name in "abc"} | {"missing": [str(tmp_path / "none")]}
    assert figures.run(steps, tmp_path, {"PATH": "/usr/bin:/bin"}) == ["b", "missing"]
    (tmp_path / "mended").touch()
    assert figures.run(steps, tmp_path, {"PATH": "/usr/bin:/bin"}) == ["missing"]
    assert ((tmp_path / "ran").read_text().split(), (tmp_path / "b.txt").read_text()) == (list("abcb"), "b\n")


def test_a_step_whose_test_skips_has_not_finished(tmp_path):
    (tmp_path / "test_it.py").write_text("import pytest\ndef test_it(): pytest.importorskip('no_such_framework')\n")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "no:schemathesis",
        f"{tmp_path}/test_it.py",
        f"--junitxml={tmp_path}/it.xml",
    ]
    assert figures.run({"it": command}, tmp_path, {}) == ["it"]
    assert "1 skipped" in (tmp_path / "it.unfinished.txt").read_text()


def test_results_of_another_build_are_refused(tmp_path):
    for path in ("bin/tranche", "lib/libtranche.so"):
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).write_text("old")
    assert figures.claim(tmp_path / "out", tmp_path)
    (tmp_path / "lib/libtranche.so").write_text("new")
    command = [sys.executable, "-m", "benchmarks.figures", "curve", "--build", tmp_path, "--out", tmp_path / "out"]
    result = subprocess.run(command, cwd=DOCS.parent, capture_output=True, text=True, timeout=60)
    assert (result.returncode, "another build" in result.stderr) == (2, True)
