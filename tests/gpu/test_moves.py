"""A thousand moves of a running program's fence change none of its results and leak nothing.

`programs/moving.py` is the other side of the conversation.
"""

import json
import re
import subprocess
import time
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

MOVES = 1000
# A move counts only if the GPU had the program's work throughout, which a busy host can't always see to.
MAX_MOVES = 2 * MOVES
# From the whole card, this goes once from each limit to each other. Moves 100 and 1,000 end on the same one.
LIMITS_PERCENT = [25, 50, 75, 100, 50, 25, 75, 50, 100, 75, 25, 100]
WARM_MOVES = 100
# Shares round to groups of SMs, which are at most this large.
GROUP_SMS = 8
# For the allocators of Python and the frameworks. A leak of 10 KiB a move would exceed it.
RSS_SLACK_BYTES = 8 << 20
VARIABLES = ["CUBLAS_WORKSPACE_CONFIG=:4096:8", "XLA_PYTHON_CLIENT_PREALLOCATE=false"]


class Program:
    def __init__(self, process, log):
        self._process = process
        self._log = log

    def hear(self):
        line = self._process.stdout.readline()
        assert line, f"the program ended with status {self._process.wait(60)}:\n{self._log.read_text()[-3000:]}"
        return json.loads(line)

    def ask(self, **message):
        print(json.dumps(message), file=self._process.stdin, flush=True)
        return self.hear()

    def finish(self):
        self._process.stdin.close()
        return self.hear()


@contextmanager
def running(start, log):
    """Ends the program's input on every way out, since a signal with work in flight can harm other MPS clients."""
    with log.open("w") as stderr:
        process = start(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr)
    try:
        yield Program(process, log)
    finally:
        process.stdin.close()
        process.wait(60)


def memory_of(tranche, name, pid):
    (kib,) = re.findall(r"^VmRSS:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    return {"gpu_bytes": tranche.status(name)["memoryUsedBytes"], "rss_bytes": int(kib) << 10}


def move_about(tranche, name, program):
    """Returns the figures of a run in which the program's own kernels have confirmed every move."""
    hello = program.hear()
    figures = {"moves": 0, "moves_in_flight": 0}
    started_at = time.monotonic()
    for move, percent in enumerate(cycle(LIMITS_PERCENT), start=1):
        result = tranche.cli("resize", name, "--compute-limit", f"{percent}%")
        assert result.returncode == 0, result.stderr
        expected_sms = hello["sms"] * percent / 100
        seen = program.ask(sms=[expected_sms - GROUP_SMS, expected_sms + GROUP_SMS])
        assert seen["sms"] == pytest.approx(expected_sms, abs=GROUP_SMS), f"move {move}, to {percent}%"
        figures["moves"] = move
        figures["moves_in_flight"] += seen["in_flight"]
        if move in (WARM_MOVES, MOVES):
            figures |= {f"{key}_at_{move}": value for key, value in memory_of(tranche, name, hello["pid"]).items()}
        if figures["moves_in_flight"] == MOVES or move == MAX_MOVES:
            break
    seconds = round(time.monotonic() - started_at, 1)
    return figures | {"seconds": seconds, "unfenced_launches": tranche.status(name)["unfencedLaunches"]}


@pytest.mark.parametrize(
    ("framework", "module"), [("torch_eager", "torch"), ("torch_graphs", "torch"), ("jax", "jax"), ("cupy", "cupy")]
)
def test_a_thousand_moves_change_nothing(tranche, python_program, fences, record_property, tmp_path, framework, module):
    command = python_program(f"moving_{framework}.py", [module, "cuda"], VARIABLES)
    name = f"moves-{framework.replace('_', '-')}"

    def start_native(**pipes):
        return subprocess.Popen([*command, "--undisturbed"], text=True, **pipes)

    def start_in_partition(**pipes):
        return tranche.start("--name", name, "--memory", "4Gi", "--isolation", "mps", command=command, **pipes)

    with running(start_native, tmp_path / "native.log") as native:
        with fences(exclusive=False), running(start_in_partition, tmp_path / "moved.log") as program:
            figures = move_about(tranche, name, program)
            moved = program.finish()
        for key, value in (figures | {"iterations": moved["iterations"]}).items():
            record_property(key, value)
        native.hear()
        undisturbed = native.ask(iterations=moved["iterations"])

    assert moved == undisturbed
    assert figures["unfenced_launches"] == 0
    assert figures[f"gpu_bytes_at_{MOVES}"] <= figures[f"gpu_bytes_at_{WARM_MOVES}"]
    assert figures[f"rss_bytes_at_{MOVES}"] <= figures[f"rss_bytes_at_{WARM_MOVES}"] + RSS_SLACK_BYTES
    assert figures["moves_in_flight"] == MOVES
