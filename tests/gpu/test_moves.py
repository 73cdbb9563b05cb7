"""A thousand moves of a running program's fence change none of its results and leak nothing.

`programs/moving.py` is the other side of the conversation.
"""

import json
import subprocess
from contextlib import ExitStack, contextmanager
from itertools import cycle, pairwise

import pytest

from support import gpu
from support.swap import host_bytes_of
from support.tranche import BINARY

pytestmark = pytest.mark.gpu

NAME = "moves"
FRAMEWORKS = {"torch_eager": "torch", "torch_graphs": "torch", "jax": "jax", "cupy": "cupy"}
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

    def tell(self, **message):
        print(json.dumps(message), file=self._process.stdin, flush=True)

    def finish(self):
        self._process.stdin.close()
        return self.hear()


@contextmanager
def running(command, env, log):
    """Ends the program's input on every way out, since a signal with work in flight can harm other MPS clients."""
    with log.open("w") as stderr:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
        process = subprocess.Popen(command, env=env, text=True, **pipes)
    try:
        yield Program(process, log)
    finally:
        process.stdin.close()
        process.wait(60)


def device_memory(tranche, outsider, hellos):
    """The charge alone would hide a leak in the driver, which a guest measures only when it allocates or loads code."""
    by_pid = dict(outsider.call(gpu.nvml_processes))
    held = {f"{framework}_gpu_bytes": by_pid[hello["pid"]] for framework, hello in hellos.items()}
    return held | {"charged_bytes": tranche.status(NAME)["memoryUsedBytes"]}


def host_memory(hellos):
    return {f"{framework}_rss_bytes": host_bytes_of(hello["pid"]) for framework, hello in hellos.items()}


def changes_in(samples):
    """Says by which move each figure had changed, and by how many bytes."""
    return [
        f"{move}: {key} {now[key] - before[key]:+}"
        for (_, before), (move, now) in pairwise(samples.items())
        for key in now
        if now[key] != before[key]
    ]


def move_about(tranche, programs):
    """Returns the figures of a run in which each program's own kernels have confirmed every move."""
    outsider = tranche.outsider()
    hellos = {framework: program.hear() for framework, program in programs.items()}
    figures, samples, in_flight = {}, {}, dict.fromkeys(programs, 0)
    for move, percent in enumerate(cycle(LIMITS_PERCENT), start=1):
        result = tranche.cli("resize", NAME, "--compute-limit", f"{percent}%")
        assert result.returncode == 0, result.stderr
        expected_sms = hellos["cupy"]["sms"] * percent / 100
        for program in programs.values():
            program.tell(sms=[expected_sms - GROUP_SMS, expected_sms + GROUP_SMS])
        for framework, program in programs.items():
            seen = program.hear()
            assert seen["sms"] == pytest.approx(expected_sms, abs=GROUP_SMS), f"{framework}, move {move} to {percent}%"
            in_flight[framework] += seen["in_flight"]
        if (MOVES - move) % len(LIMITS_PERCENT) == 0:
            samples[move] = device_memory(tranche, outsider, hellos)
        if move in (WARM_MOVES, MOVES):
            figures |= {f"{key}_at_{move}": value for key, value in (samples[move] | host_memory(hellos)).items()}
        if min(in_flight.values()) >= MOVES or move == MAX_MOVES:
            break
    figures["memory_changes"] = "; ".join(changes_in(samples))
    unfenced = tranche.status(NAME)["unfencedLaunches"]
    return figures | {"moves": move, "moves_in_flight": min(in_flight.values()), "unfenced_launches": unfenced}


def test_a_thousand_moves_change_nothing(tranche, python_program, fences, record_property, tmp_path):
    """The programs share a partition, which has the card to itself: neighbours would make ever new fences."""
    commands = {
        framework: python_program(f"moving_{framework}.py", [module, "cuda"], VARIABLES)
        for framework, module in FRAMEWORKS.items()
    }
    with ExitStack() as stack:

        def start(label, command, env=None):
            return stack.enter_context(running(command, env, tmp_path / f"{label}.log"))

        natives = {name: start(f"native-{name}", [*command, "--undisturbed"]) for name, command in commands.items()}
        stack.enter_context(fences(exclusive=True))
        tranche.agent("--name", NAME, "--memory", "16Gi", "--isolation", "mps")
        inside = [BINARY, "exec", NAME, "--"]
        programs = {name: start(name, [*inside, *command], tranche.env) for name, command in commands.items()}
        figures = move_about(tranche, programs)
        moved = {name: program.finish() for name, program in programs.items()}
        for name, native in natives.items():
            native.hear()
            native.tell(iterations=moved[name]["iterations"])
            figures[f"{name}_iterations"] = moved[name]["iterations"]
        undisturbed = {name: native.hear() for name, native in natives.items()}
        for key, value in figures.items():
            record_property(key, value)

    assert moved == undisturbed
    assert figures["unfenced_launches"] == 0
    changes = figures["memory_changes"]
    assert figures[f"charged_bytes_at_{MOVES}"] <= figures[f"charged_bytes_at_{WARM_MOVES}"], changes
    for name in commands:
        assert figures[f"{name}_gpu_bytes_at_{MOVES}"] <= figures[f"{name}_gpu_bytes_at_{WARM_MOVES}"], changes
        assert figures[f"{name}_rss_bytes_at_{MOVES}"] <= figures[f"{name}_rss_bytes_at_{WARM_MOVES}"] + RSS_SLACK_BYTES
    assert figures["moves_in_flight"] == MOVES
