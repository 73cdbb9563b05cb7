"""Profiles the steady workloads, and times them by their own count of steps."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness.arms import Partition
from benchmarks.harness.bench import Bench, Count, Plan
from benchmarks.harness.daemon import SIMULATED_MODEL, TrancheDaemon
from benchmarks.harness.load import steps_per_s
from benchmarks.harness.process import wait_until
from benchmarks.harness.worker import Worker
from benchmarks.tenants.steady import MEMORY_GIB

WORKLOADS = tuple(MEMORY_GIB)
ROUNDS = Count("rounds", "rounds of each profile", 2, 1)
SETTLING_S = 0.15
LONGEST_ROUND_S = 10
# For the pace to settle, and for rounds that are dropped or added.
SPARE_ROUNDS = 3


@dataclass(frozen=True)
class Profiled(Partition):
    def launch(self, name: str, program: Sequence[str]) -> tuple[Sequence[str], Mapping[str, str]]:
        (binary, _verb, *rest), env = super().launch(name, program)
        return [binary, "profile", "--output", "none", *rest], env


def card_variables(bench: Bench) -> dict[str, str]:
    return {"TRANCHE_SIMULATE": SIMULATED_MODEL} if bench.simulated else {}


def workload(bench: Bench, name: str) -> list[str]:
    return bench.tenant("steady", name, *bench.stand_in_flags())


def profile_path(bench: Bench, name: str) -> Path:
    """Beside the results, so that one piece can use another's."""
    kind = "simulated" if bench.simulated else "smoke" if bench.smoke else "measured"
    return bench.logs.resolve().parents[1] / f"{kind}-profiles" / f"{name}.json"


def profiling_plan(bench: Bench, daemon: TrancheDaemon, names: Sequence[str]) -> Plan:
    """Workers that `tranche profile` waits on until `take_profile` sets them to work."""
    dwell_ms = max(100, round(1000 * bench.seconds / 16))
    plan = {}
    for name in names:
        path = profile_path(bench, name)
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        flags = ("--out", str(path), "--dwell", f"{dwell_ms}ms", "--rounds", str(bench.count(ROUNDS)))
        plan[f"{name}-profiled"] = (Profiled(daemon, MEMORY_GIB[name], flags), workload(bench, name))
    return plan


def take_profile(bench: Bench, workers: Mapping[str, Worker], name: str) -> dict[str, Any]:
    worker, path = workers[f"{name}-profiled"], profile_path(bench, name)
    started_at = time.monotonic()
    worker.ask(work=True)
    try:
        wait_until(path.exists, f"the profile of {name}", LONGEST_ROUND_S * (bench.count(ROUNDS) + SPARE_ROUNDS))
    finally:
        step_ends = worker.ask(work=False)["step_ends"]
    profile: dict[str, Any] = json.loads(path.read_text())
    bench.record("profiles", {"seconds": time.monotonic() - started_at, "steps": len(step_ends), **profile})
    return profile


def speeds(workers: Sequence[Worker], seconds: float) -> list[float]:
    """Each one's steps a second, while all of them work."""
    for worker in workers:
        worker.send(work=True)
    for worker in workers:
        worker.receive()
    start_at = time.monotonic() + SETTLING_S
    time.sleep(SETTLING_S + seconds)
    for worker in workers:
        worker.send(work=False)
    return [steps_per_s(worker.receive()["step_ends"], start_at, seconds) for worker in workers]
