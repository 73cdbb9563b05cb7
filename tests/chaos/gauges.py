"""Reads what could leak, at moments when only the residents are on the card, so that the readings compare."""

import time
from collections import defaultdict

from chaos.host import memory_of, parent_of, resources_of
from chaos.invariants import check_flat, check_swaps_left_only_slots

# These grow by design: the audit log is never pruned, history has a budget of its own, and logs are rotated.
GROWING = {f"{name}.db{suffix}" for name in ("state", "history") for suffix in ("", "-wal", "-shm")}
LOGS = ("daemon.log", "gateway.log", "mps/control.log", "mps/server.log", "mps/shim.log")
GROWING |= {f"{name}{suffix}" for name in LOGS for suffix in ("", ".1")}
# The first verb that starts a daemon makes it.
START_LOCK = "start.lock"
FEWEST_LOOKS, MOST_LOOKS = 8, 400


class Gauges:
    def __init__(self, world):
        self._world = world
        self._names = set()
        # For each subject, its PID and a measure, pairs of a time and a value.
        self.series = defaultdict(list)

    def read(self):
        """Requests in flight hold threads and descriptors, so a reading is the least of several looks.

        It looks for longer while a count is above the last reading's, which only a leak keeps it.
        """
        subjects, least = self._subjects(), {}
        for looks in range(1, MOST_LOOKS + 1):
            for key, value in self._look(subjects).items():
                least[key] = min(value, least.get(key, value))
            counts = [key for key in least if "KiB" not in key[2] and self.series.get(key)]
            if looks >= FEWEST_LOOKS and all(least[key] <= max(v for _, v in self.series[key]) for key in counts):
                break
            time.sleep(0.05)
        names = set(self._world.host.files())
        self._world.note(f"  new files: {sorted(names - self._names)}")
        self._names = names
        for subject, pid in subjects.items():
            least[subject, pid, "KiB"], from_swaps = memory_of(pid)
            status = self._world.reported.get(subject.removeprefix("guest in "), {})
            check_swaps_left_only_slots(f"the {subject}", from_swaps, status.get("pinnedBytes", 0))
        for key, value in least.items():
            self.series[key].append((time.monotonic(), value))

    def judged(self):
        """The series of what lived for two readings or more."""
        return {key: readings for key, readings in self.series.items() if len(readings) > 1}

    def check(self):
        for (subject, _, measure), readings in self.judged().items():
            check_flat(f"the {subject}", measure, readings)

    def _subjects(self):
        world = self._world
        subjects = dict(world.watch.services) | {"MPS shim": world.host.find("MPS shim")}
        for partition in world.partitions:
            (process,) = world.watch.processes_of(partition.name)
            subjects[f"guest in {partition.name}"] = process.pid
            subjects[f"{'shim' if partition.is_engine else 'keeper'} of {partition.name}"] = parent_of(process.pid)
        return subjects

    def _look(self, subjects):
        host = self._world.host
        files = {name: size for name, size in host.files().items() if name not in GROWING | {START_LOCK}}
        steady = sum(size for name, size in files.items() if not name.startswith("logs/"))
        values = {("state directory", 0, "files"): len(files), ("state directory", 0, "KiB in files"): steady >> 10}
        values["host", 0, "processes"] = len(host.processes())
        for subject, pid in subjects.items():
            values |= {(subject, pid, measure): value for measure, value in resources_of(pid).items()}
        return values
