"""Suspend and resume cycles of four working programs under MPS: same bits, flat memory, and little left on the card.

Each program has a partition, and takes steps without a pause. A cycle suspends it at a random moment, reads its memory
from NVML, resumes it and waits for that step to end. The four are cycled at once, so the swaps' times say nothing.

Meanwhile each runs twice more, undisturbed and each time as a new process: first in a partition, for one step a cycle,
and then without Tranche, for as many steps as the cycled one takes. The last is the reference for both others, in every
step's output and in the state at the end.

Growth is the median over the last tenth of the cycles less that over the first tenth, without the very first cycle.
A resume gives the host's pages back in the background, so those cycles first wait for resident memory to stop falling.
"""

import math
import random
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from statistics import median

from benchmarks.harness.arms import Arm, Native, Partition
from benchmarks.harness.bench import LLM_GIB, TRAINER_GIB, Bench, Count
from benchmarks.harness.daemon import TrancheDaemon
from benchmarks.harness.figures import Figure, Target
from benchmarks.harness.process import BenchmarkError, resident_mib
from benchmarks.harness.results import explain
from benchmarks.harness.swapping import MIB, PINNED_GIB, UNDER_MPS, Gauge, nvml_gauge, suspended, swap_daemon
from benchmarks.harness.worker import Message, Worker

CYCLES = Count("cycles", "the cycles of each program in `cycles`", 100, 4, least=3)
COUNTS = (CYCLES, PINNED_GIB)
# Each program's module in `tenants.repeatable`, and its partition in GiB.
PROGRAMS = {
    "llm": ("llm", LLM_GIB),
    "transformers": ("llama", 6),
    "trainer": ("trainer", TRAINER_GIB),
    "jax": ("products", 6),
}
ARMS = tuple(PROGRAMS)

# They load kernels and fill the allocators' caches.
WARM_UP_STEPS = 2
# About as long as the host takes to launch a step, so that suspends land all over one.
LONGEST_DELAY_S = 0.03
STEP_TIMEOUT_S = 60
SETTLING_S = 0.1
# For the references to catch up, and for all to end.
CLOSING_S = 30
# Resident memory moves by whole huge pages.
HOST_SLACK_MIB = 4
LEFT_MIB = 800


@dataclass
class Trace:
    """The digest of each step's output, and of the state after some numbers of steps."""

    outputs: list[str] = field(default_factory=list)
    states: dict[int, str] = field(default_factory=dict)

    def extend(self, worker: Worker, **command: object) -> None:
        worker.send(**command)
        reply = worker.receive(STEP_TIMEOUT_S)
        self.outputs += reply["outputs"]
        if reply["state"]:
            self.states[len(self.outputs)] = reply["state"]

    def differences(self, reference: "Trace") -> int:
        """What the reference lacks differs too."""
        same_outputs = sum(ours == theirs for ours, theirs in zip(self.outputs, reference.outputs, strict=False))
        same_states = sum(reference.states.get(steps) == state for steps, state in self.states.items())
        return len(self.outputs) + len(self.states) - same_outputs - same_states


def settled_mib(pid: int) -> float:
    before, now = math.inf, resident_mib(pid)
    while now < before:
        time.sleep(SETTLING_S)
        before, now = now, resident_mib(pid)
    return now


def growth(values: Sequence[float]) -> float:
    tenth = max(1, len(values) // 10)
    return median(values[-tenth:]) - median(values[1 : 1 + tenth])


class Trial:
    """One program's three runs. `cycle` and `repeat` each have a thread, and end early once `abandoned` is set."""

    def __init__(self, bench: Bench, daemon: TrancheDaemon, name: str, abandoned: threading.Event) -> None:
        self.name = name
        module, self.memory_gib = PROGRAMS[name]
        self.partition = Partition(daemon, self.memory_gib, UNDER_MPS)
        self.program = bench.tenant("repeatable", "stand_in" if bench.simulated else module, *bench.size_flags())
        self.samples: list[Message] = []
        self._bench = bench
        self._daemon = daemon
        self._abandoned = abandoned
        self._cycles_ended = threading.Event()
        self._cycled, self._undisturbed, self._native = Trace(), Trace(), Trace()
        bench.raw[name] = {"cycles": self.samples, "cycled": self._cycled.outputs, "native": self._native.outputs}

    def cycle(self, worker: Worker, gauge: Gauge) -> None:
        delays, pid = random.Random(f"{self._bench.seed} {self.name}"), worker.announcement["pid"]
        cycles = self._bench.count(CYCLES)
        try:
            self._cycled.extend(worker, until=WARM_UP_STEPS, go_on=True)
            while len(self.samples) < cycles and not self._abandoned.is_set():
                time.sleep(delays.uniform(0, LONGEST_DELAY_S))
                with suspended(self._bench, self._daemon, self.name) as swap:
                    left_mib = gauge.mib_of(pid)
                self._cycled.extend(worker, go_on=True)
                in_between = cycles // 10 + 1 < len(self.samples) < cycles - cycles // 10 - 1
                host_mib = resident_mib if in_between and self._bench.seconds_left > 2 * CLOSING_S else settled_mib
                memory = {"left_mib": left_mib, "device_mib": gauge.mib_of(pid), "host_mib": host_mib(pid)}
                self.samples.append(asdict(swap) | memory | {"steps": len(self._cycled.outputs)})
                if self._bench.seconds_left < CLOSING_S and len(self.samples) >= CYCLES.least:
                    break
            # If it was cut short, it still goes as far as the other runs do.
            self._cycled.extend(worker, until=0 if self._abandoned.is_set() else cycles, state=True)
        finally:
            self._cycles_ended.set()

    def repeat(self) -> None:
        steps = self._bench.count(CYCLES)
        with ExitStack() as stack:
            self._advance(self._undisturbed, self._start(stack, "undisturbed", self.partition), steps)
        with ExitStack() as stack:
            native = self._start(stack, "native", Native(self._daemon))
            self._advance(self._native, native, steps)
            while not self._cycles_ended.wait(0.5) and not self._abandoned.is_set():
                self._native.extend(native, until=len(self._cycled.outputs))
            self._advance(self._native, native, len(self._cycled.outputs))

    def memory_figures(self) -> Iterator[Figure]:
        def series(key: str) -> list[float]:
            return [sample[key] for sample in self.samples]

        name, asked = self.name, self._bench.count(CYCLES)
        yield Figure(f"{name}: cycles", "", len(self.samples), asked, "asked for", Target("ratio", "==", 1))
        if len(self.samples) < CYCLES.least:
            return
        yield Figure(f"{name}: moved, median", "MiB", median(series("moved_bytes")) / MIB)
        for what, value, bound in [
            ("left on the card, most", max(series("left_mib")), LEFT_MIB),
            ("growth of that", growth(series("left_mib")), 0),
            ("growth on the card, awake", growth(series("device_mib")), 0),
            ("growth on the host, awake", growth(series("host_mib")), HOST_SLACK_MIB),
        ]:
            yield Figure(f"{name}: {what}", "MiB", value, target=Target("value", "<=", bound))

    def output_figures(self) -> Iterator[Figure]:
        for what, trace in [("undisturbed", self._undisturbed), ("cycled", self._cycled)]:
            label = f"{self.name}, {what}: digests unlike native's, of {len(trace.outputs) + len(trace.states)}"
            yield Figure(label, "", trace.differences(self._native), target=Target("value", "==", 0))

    def _start(self, stack: ExitStack, label: str, arm: Arm) -> Worker:
        self._check_wanted()
        name = f"{self.name}-{label}"
        return stack.enter_context(self._bench.workers({name: (arm, self.program)}))[name]

    def _advance(self, trace: Trace, worker: Worker, steps: int) -> None:
        while len(trace.outputs) < steps:
            self._check_wanted()
            trace.extend(worker, until=len(trace.outputs) + 1)
        trace.extend(worker, state=True)

    def _check_wanted(self) -> None:
        if self._abandoned.is_set():
            raise BenchmarkError(f"the run of {self.name} was abandoned")


def run_trials(bench: Bench, daemon: TrancheDaemon, gauge: Gauge, stack: ExitStack) -> Iterator[Figure]:
    """One program's failure doesn't cost the others' figures."""
    abandoned = threading.Event()
    trials = [Trial(bench, daemon, name, abandoned) for name in bench.arms]
    # Where the card can't hold every program twice, the undisturbed runs go one program after the other.
    fit_twice = 2 * sum(trial.memory_gib for trial in trials) << 30 < gauge.card["total_bytes"]
    with ThreadPoolExecutor(len(trials) if fit_twice else 1) as repeaters, ThreadPoolExecutor(len(trials)) as cyclers:
        try:
            repeating = [repeaters.submit(trial.repeat) for trial in trials]
            workers = stack.enter_context(bench.workers({t.name: (t.partition, t.program) for t in trials}))
            cycling = [cyclers.submit(trial.cycle, workers[trial.name], gauge) for trial in trials]
            errors = []
            for trial, *runs in zip(trials, cycling, repeating, strict=True):
                failures = [error for run in runs if (error := run.exception())]
                errors += [f"{trial.name}: {explain(error)}" for error in failures]
                yield from trial.memory_figures()
                yield from () if failures else trial.output_figures()
        finally:
            abandoned.set()
    if errors:
        raise BenchmarkError("\n".join(errors))
    daemon.require_mps()

    # Memory that has leaked to the MPS server, or to no process, would show only here.
    with ExitStack() as asleep:
        for name in workers:
            asleep.enter_context(suspended(bench, daemon, name))
        reading = bench.raw["all_suspended"] = gauge.read()
    pids = [worker.announcement["pid"] for worker in workers.values()]
    theirs = sum(size for pid, size in reading["processes"] if pid in pids)
    used = reading["used_bytes"] - gauge.card["used_bytes"]
    yield Figure("the card's use with all suspended", "MiB", used / MIB, theirs / MIB, "their processes'")


def measure(bench: Bench) -> Iterator[Figure]:
    with swap_daemon(bench) as daemon, nvml_gauge(bench, daemon) as gauge, ExitStack() as stack:
        yield from run_trials(bench, daemon, gauge, stack)
