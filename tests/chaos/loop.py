"""Deals the actions from a seeded deck, in stretches, and checks the end."""

import contextlib
import time
from collections import Counter
from dataclasses import dataclass

from chaos import report
from chaos.actions import MPS_KILLS, SERVICE_KILLS, Actions
from chaos.gauges import Gauges
from chaos.invariants import check_nothing_left, require
from chaos.workloads import Partition
from chaos.world import World

ACTIONS_BETWEEN_SETTLES = 8
READINGS_IN_A_STRETCH = 24
RESIDENTS = {
    "steady-engine": {"tier": "timeslice", "is_engine": True},
    "steady-job": {"tier": "timeslice"},
    "steady-mps-job": {"tier": "mps"},
}


@dataclass(frozen=True)
class Stretch:
    """Without `seconds`, it does each of its actions once."""

    actions: list
    seconds: float | None = None
    # What is never done inside another action.
    only_alone: tuple = ()


def stormy(actions):
    return actions + 2 * SERVICE_KILLS + 5 * ["kill_daemon_during_change"]


def storms_and_calms(actions, seconds):
    """A process that is often killed shows no leak. So the daemon and the gateway are spared for two thirds of the
    time, and MPS and its clients for the last third."""
    calm = [name for name in actions if name not in SERVICE_KILLS]
    calmer = [name for name in calm if name not in MPS_KILLS]
    sixths = [(stormy(actions), 1), (calm, 2), (stormy(actions), 1), (calmer, 2)]
    return [Stretch(names, seconds * count / 6) for names, count in sixths]


class Chaos:
    def __init__(self, host, scale, seed):
        self.host, self.seed = host, seed
        self.began = time.monotonic()
        self.world = World(host, scale, seed)
        self.actions, self.gauges = Actions(self.world), Gauges(self.world)
        self.kept_bytes = {}
        self.events = Counter()
        self.verdict = ""

    def run(self, stretches):
        try:
            self._rest()
            for stretch in stretches:
                self._play(stretch)
            self._finish()
        except BaseException as failure:
            failure.add_note(report.post_mortem(self))
            raise
        finally:
            self.host.free_disk()
            self.world.watch.stop()
            self._end_keepers()

    def _play(self, stretch):
        self.actions.nested = [name for name in stretch.actions if name not in stretch.only_alone]
        if stretch.seconds is None:
            self._deal(stretch.actions, lambda: False)
            return self._rest()
        start = time.monotonic()
        # A reading is worth its pause only if the daemon lives to see the next.
        readings = 1 if "kill_daemon" in stretch.actions else max(min(READINGS_IN_A_STRETCH, stretch.seconds // 20), 2)
        for reading in range(1, int(readings) + 1):
            end = start + stretch.seconds * reading / readings
            while time.monotonic() < end:
                self._deal(stretch.actions, lambda end=end: time.monotonic() >= end)
            self._rest()

    def _deal(self, names, is_over):
        """An action that finds nothing to act on goes under the deck, and gets newcomers if it is alone there."""
        deck = self.world.random.sample(names, len(names))
        since_settling = misses = 0
        while deck and not is_over():
            name = deck.pop()
            since_settling += 1
            if not self.actions.do(name):
                deck.insert(0, name)
                misses += 1
                require(misses < 10 * len(names), f"there is never anything for {deck} to act on")
                if len(deck) == 1 or misses % len(deck) == 0:
                    self.actions.do(self.world.random.choice(["run_under_mps", "declare_by_turns"]))
            if since_settling == ACTIONS_BETWEEN_SETTLES or not deck:
                self.world.settle()
                since_settling = 0

    def _rest(self):
        """Sends the visitors away, replaces a resident whose MPS server has failed, and reads the gauges."""
        world = self.world
        world.settle()
        for partition in [one for one in world.partitions if not one.is_resident or one.failures]:
            world.delete(partition)
        # MPS that could not start is not tried again at once.
        world.watch.wait("the residents to be admitted", self._admit_residents, pause=1)
        world.note("gauges")
        self.gauges.read()
        print(report.progress(self), flush=True)

    def _admit_residents(self):
        world = self.world
        for kind, traits in RESIDENTS.items():
            if not any(one.name.startswith(kind) and not one.is_leaving for one in world.partitions):
                resident = Partition(f"{kind}-{next(world.numbers)}", is_resident=True, **traits)
                world.arrive(resident, world.sizes(resident))
        world.settle()
        return len(world.partitions) == len(RESIDENTS)

    def _finish(self):
        world, host = self.world, self.host
        self.gauges.check()
        caps = world.watch.caps
        require(caps.readings > 0, "NVML showed no tenant: its PIDs may be those of another namespace")
        for partition in list(world.partitions):
            world.delete(partition)
        world.settle()
        self.verdict = host.output("audit", "--verify").strip()
        self.kept_bytes = host.files()
        self.events.update(event["status"]["reason"] for event in host.get("events"))
        world.watch.services.clear()
        host.output("shutdown")
        world.watch.end()
        world.watch.check()
        with contextlib.suppress(AssertionError):
            world.watch.wait("the last process to end", lambda: not host.processes())
        check_nothing_left(host.processes(), host.files(), world.watch.tenants_on_the_card())

    def _end_keepers(self):
        self.host.cli("shutdown")
        for partition in self.world.partitions:
            if partition.keeper:
                partition.keeper.terminate()
                partition.keeper.wait(60)
