"""More LLM engines than fit the card, behind the gateway, with traffic that shifts among them.

Eight engines that hold about 8 GiB each are declared at once, with `suspendAfter`, on a card with all but 32 GiB in the
daemon's `reserve`. Three fit, so they start in turn. Once all are asleep, the traffic shifts every second to a model
that had none of the last three turns, whether or not earlier requests are done. A turn begins with a request, and has
two more at random times. `suspendAfter` is longer than three turns, so a wake has to suspend another engine first.

A request found its model asleep if its wait for the first token overlaps the time from a `Suspended` event to the next
`Resumed`. TTFT is the client's, from when the request was due. The cold start is a ninth engine's, from `apply` to its
first token, with the other engines asleep and the host's caches warm. A few more requests to it give the warm TTFT.
"""

import json
import math
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from statistics import median

from benchmarks.harness.bench import Bench, Count
from benchmarks.harness.daemon import TrancheDaemon
from benchmarks.harness.figures import Figure, Target
from benchmarks.harness.load import percentile
from benchmarks.harness.process import BenchmarkError, wait_until
from benchmarks.harness.swapping import MIB, PINNED_GIB, nvml_gauge, swap_daemon
from benchmarks.harness.worker import Message
from benchmarks.serving.client import Call, Door, complete_all, stream_calls
from benchmarks.serving.partitions import engine_spec, living_statuses, manifest
from benchmarks.serving.site import free_ports
from benchmarks.tenants.llm.shape import SMALL, Shape

ENGINES = Count("engines", "the engines of `sleepers`", 8, 4, least=4)
TURNS = Count("turns", "how often their traffic shifts", 120, 8)
TURN_MS = Count("turn-ms", "the time between two shifts", 1000, 500)
SUSPEND_AFTER_MS = Count("suspend-after-ms", "their `suspendAfter`", 5000, 2000)
COUNTS = (ENGINES, TURNS, TURN_MS, SUSPEND_AFTER_MS, PINNED_GIB)

AWAKE_AT_ONCE = 3
REQUESTS_PER_TURN = 3
# With fewer, the 99th percentile is the worst.
WAKES_FOR_P99 = 100
WARM_REQUESTS, WARM_GAP_S = 15, 0.1
START_TIMEOUT_S = 120
# For the last requests, the cold start and the shutdown.
CLOSING_S = 45


@dataclass(frozen=True)
class Sizes:
    shape: Shape
    engine_mib: int
    room_mib: int


# 3.2 GiB of weights, 4.1 GiB of cache, graphs and a context. The cap leaves the allocator some room.
FULL = Sizes(Shape(sequences=30), 9 << 10, 32 << 10)
# Three of these fit too.
SMOKE = Sizes(SMALL, 4 << 10, 16 << 10)

Nap = tuple[float, float]


def shifting_traffic(models: Sequence[str], turns: int, turn_s: float, seed: int) -> list[tuple[float, str]]:
    """Arrivals and their models, in order."""
    generator = random.Random(seed)
    order: list[str] = []
    arrivals = []
    for turn in range(turns):
        order.append(generator.choice([model for model in models if model not in order[-AWAKE_AT_ONCE:]]))
        offsets = [0.0, *sorted(generator.random() for _ in range(REQUESTS_PER_TURN - 1))]
        arrivals += [((turn + offset) * turn_s, order[-1]) for offset in offsets]
    return arrivals


def naps_of(events: Sequence[Message], origin: float) -> dict[str, list[Nap]]:
    """When each partition slept, in seconds from the Unix time `origin`."""
    naps: dict[str, list[Nap]] = defaultdict(list)
    for event in events:
        own, at_s = naps[event["partition"]], datetime.fromisoformat(event["time"]).timestamp() - origin
        asleep = bool(own) and own[-1][1] == math.inf
        if event["reason"] == "Suspended" and not asleep:
            own.append((at_s, math.inf))
        elif event["reason"] == "Resumed" and asleep:
            own[-1] = own[-1][0], at_s
    return naps


def sort_ttfts(
    completions: Sequence[Message], naps: Mapping[str, Sequence[Nap]]
) -> tuple[list[list[float]], list[float]]:
    """For each wake, the TTFTs of the requests that waited for it, by arrival. Then those of all other requests."""
    by_nap: dict[tuple[str, Nap], list[float]] = defaultdict(list)
    warm: list[float] = []
    for request in sorted(completions, key=lambda request: request["arrival_s"]):
        model, arrival_s, first_token_s = request["model"], request["arrival_s"], request["first_token_s"]
        nap = next((nap for nap in naps.get(model, ()) if nap[0] < first_token_s and arrival_s < nap[1]), None)
        (by_nap[model, nap] if nap else warm).append(first_token_s - arrival_s)
    return list(by_nap.values()), warm


def judge_traffic(offered: int, outcomes: Sequence[Message], naps: Mapping[str, Sequence[Nap]]) -> Iterator[Figure]:
    completions = [outcome for outcome in outcomes if "error" not in outcome]
    wakes, warm = sort_ttfts(completions, naps)
    yield Figure("completed", "requests", len(completions), offered, "offered", Target("ratio", "==", 1))
    yield Figure("wakes", "", len(wakes), target=Target("value", ">=", WAKES_FOR_P99))
    in_a_second = Target("value", "<=", 1000)
    for what, ttfts, target in [
        ("asleep", [ttft for wake in wakes for ttft in wake], in_a_second),
        # Later ones wait for only a part of the wake, and so flatter it.
        ("asleep, first of each wake", [wake[0] for wake in wakes], in_a_second),
        ("awake", warm, None),
    ]:
        if ttfts:
            yield Figure(f"{what}: p99 TTFT of {len(ttfts)}", "ms", 1e3 * percentile(ttfts, 99), target=target)
            yield Figure(f"{what}: median TTFT", "ms", 1e3 * median(ttfts))


class Fleet:
    def __init__(self, bench: Bench, daemon: TrancheDaemon, port: int, sizes: Sizes, card: str) -> None:
        self._bench = bench
        self._daemon = daemon
        self._sizes = sizes
        self._card = card
        door = Door(port, daemon.cli("token", "create", "--tenant", "default").strip())
        self._call = Call(0.0, door, "", sizes.shape.output_tokens, sizes.shape.vocabulary)

    def declare(self, names: Sequence[str]) -> None:
        self._daemon.cli("apply", "-f", "-", stdin="\n---\n".join(json.dumps(self._partition(name)) for name in names))

    def call(self, arrival_s: float, model: str) -> Call:
        return replace(self._call, arrival_s=arrival_s, model=model)

    def wait_until_asleep(self, timeout_s: float) -> dict[str, Message]:
        statuses: dict[str, Message] = {}

        def are_asleep() -> bool:
            statuses.update(living_statuses(self._daemon))
            return all((status["suspension"] or {}).get("phase") == "Suspended" for status in statuses.values())

        try:
            wait_until(are_asleep, "all engines to sleep", timeout_s, 0.2)
        except BenchmarkError as error:
            states = "".join(f"\n{name} is {status['state']}: {status['reason']}" for name, status in statuses.items())
            raise BenchmarkError(f"{error}{states}") from None
        return statuses

    def _partition(self, name: str) -> Message:
        bench, sequences = self._bench, self._sizes.shape.sequences
        flags = ["--port", "${PORT}", "--model", name, "--sequences", str(sequences)]
        command = bench.tenant("llm.server", *flags, *bench.size_flags(), *bench.stand_in_flags())
        spec = {
            "memory": f"{self._sizes.engine_mib}Mi",
            "isolation": "mps",
            "gpus": {"select": self._card},
            "suspendAfter": f"{bench.count(SUSPEND_AFTER_MS)}ms",
            "engine": engine_spec(command, "/health", START_TIMEOUT_S) | {"drainTimeout": "10s"},
            "serving": {"models": [name], "maxConcurrent": sequences},
        }
        return manifest("Partition", {"name": name}, spec)


def run_traffic(bench: Bench, daemon: TrancheDaemon, fleet: Fleet, models: Sequence[str]) -> Iterator[Figure]:
    turn_s = bench.count(TURN_MS) / 1e3
    turns = max(1, int(min(bench.count(TURNS), (bench.seconds_left - CLOSING_S) / turn_s)))
    calls = [fleet.call(*arrival) for arrival in shifting_traffic(models, turns, turn_s, bench.seed)]
    outcomes = bench.raw["requests"] = []
    start_at = stream_calls(calls, outcomes)
    origin = bench.raw["traffic_began"] = time.time() - (time.monotonic() - start_at)
    yield from judge_traffic(len(calls), outcomes, naps_of(daemon.events(), origin))


def measure(bench: Bench) -> Iterator[Figure]:
    sizes = SMOKE if bench.smoke else FULL
    models = [f"m{number}" for number in range(bench.count(ENGINES))]
    with swap_daemon(bench, free_ports(1)[0]) as daemon, nvml_gauge(bench, daemon) as gauge:
        card = gauge.card
    config = {
        "reserve": f"{card['total_bytes'] // MIB - sizes.room_mib}Mi",
        # The default, half of the host's memory, is too near to what eight engines need on a host with 128 GiB.
        "suspendBudget": f"{(len(models) + 1) * sizes.engine_mib}Mi",
    }
    (port,) = free_ports(1)
    with swap_daemon(bench, port, config) as daemon, nvml_gauge(bench, daemon) as gauge:
        try:
            fleet = Fleet(bench, daemon, port, sizes, gauge.card["uuid"])
            bench.raw["gpus"] = json.loads(daemon.cli("get", "gpus", "-o", "json"))["items"]
            gauge.read()
            started_at = time.monotonic()
            fleet.declare(models)
            before = bench.raw["asleep"] = fleet.wait_until_asleep(2 * START_TIMEOUT_S)
            yield Figure(f"until all {len(models)} have started and sleep", "s", time.monotonic() - started_at)
            for what, key in [("moves to the host", "hostBytes"), ("leaves on the card", "residentBytes")]:
                size = median(status["suspension"][key] for status in before.values())
                yield Figure(f"an engine {what}", "MiB", size / MIB)

            yield from run_traffic(bench, daemon, fleet, models)
            peak_mib = gauge.read()["peak_bytes"] / MIB
            yield Figure("the card's peak use", "MiB", peak_mib, sizes.room_mib, "unreserved", Target("ratio", "<=", 1))
            daemon.require_mps()
            after = fleet.wait_until_asleep(30 + bench.count(SUSPEND_AFTER_MS) / 1e3)
            restarted = sum(after[name]["engine"]["pid"] != before[name]["engine"]["pid"] for name in models)
            yield Figure("engines restarted", "", restarted, target=Target("value", "==", 0))

            started_at = time.monotonic()
            fleet.declare(["cold"])
            called_at, (completion,) = complete_all([fleet.call(0.0, "cold")])
            yield Figure("cold start: TTFT", "ms", 1e3 * (called_at + completion["first_token_s"] - started_at))
            _, warm = complete_all([fleet.call(number * WARM_GAP_S, "cold") for number in range(WARM_REQUESTS)])
            ttft_s = median(request["first_token_s"] - request["arrival_s"] for request in warm)
            yield Figure("warm, with no swap beside it: median TTFT", "ms", 1e3 * ttft_s)
        finally:
            bench.raw["events"] = daemon.events()
