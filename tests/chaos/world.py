"""The partitions that there should be. Every change goes through here, so that the invariants hear of it."""

import itertools
import json
import random
import time
from collections import Counter, deque
from dataclasses import dataclass, replace

from chaos import workloads
from chaos.invariants import Changes, MiB, Spec, check_pinned, require
from chaos.watch import Watch
from daemon.steps import alive

# The pause before an engine's restart doubles with each failure, so one is deleted after this many.
MOST_FAILURES = 3


@dataclass(frozen=True)
class Scale:
    """A partition has `least` and a few times `step`. NVML may show `slack` above its limit."""

    least: int
    step: int
    slack: int
    reserve: int
    # The daemon's suspendPinned, which is enough for only some of the partitions.
    pinned: int


class World:
    def __init__(self, host, scale, seed):
        self.host, self.scale = host, scale
        self.random = random.Random(seed)
        config = {"stopGrace": "5s", "suspendPinned": f"{scale.pinned // MiB}Mi"}
        host.serve(config | ({"reserve": f"{scale.reserve // MiB}Mi"} if scale.reserve else {}))
        card = host.get("gpus")[0]
        self.gpu = card["spec"]["uuid"]
        self.watch = Watch(host, card["spec"]["index"], scale.slack)
        self.changes = Changes()
        self.partitions = []
        self.reported = {}
        self.reports_with_pins = 0
        self.numbers = itertools.count(1)
        # Whether the daemon is to be killed during the next change.
        self.ambush = False
        self.answers, self.kills = Counter(), Counter()
        self.history = deque(maxlen=60)
        self._seconds = {}

    @property
    def is_crowded(self):
        return self.watch.caps.crowded.is_open

    def note(self, text):
        self.history.append(f"{time.monotonic():.3f} {text}")

    def sizes(self, partition, revision=0):
        request = self.scale.least + self.scale.step * self.random.randint(0, 2)
        limit = request + partition.borrows * self.scale.step * self.random.randint(1, 2)
        # The requests of all that can be there at once fit the card.
        compute = self.random.choice([4, 6] if partition.priority == "latency" else [0, 4, 6])
        return Spec(request, limit, compute, self.random.choice([100, 100, 50, 25]), revision)

    def spec_of(self, partition):
        return max(self.changes.possible(partition.name) - {None}, key=lambda spec: spec.revision)

    def kill(self, role, pid):
        self.note(f"  SIGKILL to the {role}, {pid}")
        self.kills[role] += 1
        self.host.kill(pid)

    def kill_daemon(self):
        self.watch.daemon_down.open(time.monotonic())
        if pid := self.watch.services.pop("daemon", None) or self.host.find("daemon"):
            self.kill("daemon", pid)

    def shake(self, partition):
        """Until the next `settle`, its model may be unavailable, and it may be unfit to suspend or resume."""
        partition.is_shaken = True
        self.watch.streams.model_down[partition.name].open(time.monotonic())

    def let_go(self, partition):
        self.shake(partition)
        partition.is_leaving = True
        self.watch.harm.dismiss(partition.name)
        if not partition.is_engine:
            self.changes.may_end(partition.name)

    def arrive(self, partition, spec):
        """Says whether it was admitted."""
        self.partitions.append(partition)
        self.shake(partition)
        if partition.tier == "mps":
            self.watch.harm.under_mps.add(partition.name)
        if partition.is_engine:
            admitted = self.apply(partition, spec)
        else:
            arguments = partition.run_arguments(spec, self.gpu, self.watch.journal)
            lacks_mps = partition.tier == "mps" and self.watch.harm.mps_down.is_open
            admitted = self.command(partition, arguments, lambda _: spec, spec, self.is_crowded or lacks_mps)
            if lacks_mps:
                self.changes.may_end(partition.name)
        if not admitted:
            self.let_go(partition)
        elif partition.is_engine:
            self.watch.keep_calling(partition, self.random.random())
        return admitted

    def apply(self, partition, spec):
        path = self.host.scratch / "manifest.json"
        path.write_text(json.dumps(partition.manifest(spec, self.gpu, self.watch.journal)))
        return self.command(partition, ["apply", "-f", path], lambda _: spec, spec, self.is_crowded)

    def resize(self, partition, spec):
        def change(old):
            return old and replace(spec, revision=old.revision)

        arguments = ["resize", partition.name, *workloads.size_flags(spec)]
        return self.command(partition, arguments, change, spec, self.is_crowded or self.may_be_absent(partition))

    def delete(self, partition):
        self.let_go(partition)
        return self.command(partition, ["delete", partition.name], lambda _: None, None, not partition.is_engine)

    def move(self, partition, verb):
        """Suspends or resumes it."""
        may_fail = self.is_crowded or partition.is_shaken
        self.changes.expect_suspended(partition.name, None)
        if verb == "suspend":
            partition.may_be_suspended = True
            self.watch.streams.model_down[partition.name].open(time.monotonic())
        done = self.command(partition, [verb, partition.name], lambda spec: spec, None, may_fail)
        if done and verb == "resume":
            partition.may_be_suspended = False
        # The daemon wakes a sleeper, and suspends a borrower, without being told.
        if done and not partition.sleeps and (verb == "suspend" or not partition.borrows):
            self.changes.expect_suspended(partition.name, verb == "suspend")
        return done

    def may_be_absent(self, partition):
        """It may have ended with its MPS server, or be waiting for room."""
        if not partition.is_engine:
            return partition.is_shaken and partition.tier == "mps"
        return self.reported.get(partition.name, {}).get("state", "Pending") == "Pending"

    def command(self, partition, arguments, change, proposed, may_fail):
        """Says whether it was acknowledged, which for `run` is by starting its command."""
        name, verb = partition.name, arguments[0]
        self.note(f"  {verb} {name} {proposed or ''}")
        if proposed:
            self.watch.caps.propose(name, proposed)
        began = time.monotonic()
        process = self.host.start(*arguments, log=name if verb == "run" else "verb")
        if verb == "run":
            partition.keeper = process
        ambushed, self.ambush = self.ambush, False
        if ambushed:
            time.sleep(self.random.random() * self._seconds.get(verb, 0.02))
            self.kill_daemon()

        def has_started():
            return verb == "run" and self.watch.has_seen(name)

        self.watch.wait(f"`{verb} {name}`", lambda: process.poll() is not None or has_started(), pause=0.004)
        done = process.returncode in (None, 0) or (verb == "run" and process.returncode != 125)
        if done:
            self.changes.acknowledged(name, change)
            self._seconds[verb] = min(time.monotonic() - began, 1.2 * self._seconds.get(verb, 1))
        else:
            said = self.host.log(name if verb == "run" else "verb")
            self.note(f"    {process.returncode}: {said}")
            excused = ambushed or may_fail or self.host.disk_is_full
            require(excused and process.returncode in (1, 125), f"`{verb} {name}` gave {process.returncode}: {said}")
            if ambushed:
                self.changes.unanswered(name, change)
        self.answers["acknowledged" if done else "unanswered" if ambushed else "refused"] += 1
        self.watch.caps.narrow(name, self.changes.possible(name), time.monotonic())
        return done

    def look(self):
        """Holds the daemon's report against the model. This is also what starts a dead daemon again."""
        result = self.host.cli("get", "partitions", "-o", "json")
        if result.returncode != 0:
            self.note(f"  no daemon: {result.stderr.strip()}")
            cannot_start = self.host.disk_is_full and self.watch.daemon_down.is_open
            require(cannot_start, f"the daemon does not answer: {result.stderr}")
            return
        items = {item["metadata"]["name"]: item for item in json.loads(result.stdout)["items"]}
        self.reported = {name: item["status"] for name, item in items.items()}
        check_pinned(self.reported, self.scale.pinned)
        self.reports_with_pins += any(status["pinnedBytes"] for status in self.reported.values())
        lasting = [name for name, status in self.reported.items() if status["state"] != "Stopping"]
        specs = {name: workloads.spec_of(items[name]) for name in lasting if not self.reported[name]["successor"]}
        self.changes.check(specs, {name: (self.reported[name]["suspension"] or {}).get("phase") for name in specs})
        for name, spec in specs.items():
            self.watch.caps.narrow(name, {spec}, time.monotonic())
        self._notice_recoveries()

    def _notice_recoveries(self):
        watch = self.watch
        if "daemon" not in watch.services:
            watch.services["daemon"] = int((self.host.state_dir / "daemon.pid").read_text())
            watch.daemon_down.close(time.monotonic())
        if "gateway" not in watch.services and workloads.lists_models(self.host.port, watch.token):
            watch.services["gateway"] = self.host.find("gateway")
            watch.streams.gateway_down.close(time.monotonic())
        if watch.harm.mps_down.is_open and self.host.find("MPS server"):
            watch.harm.mps_down.close(time.monotonic())

    def settle(self):
        """Waits until all that should have gone has, and all the rest works. That ends every excuse."""
        self.note("settle")
        self.look()
        for partition in self.partitions:
            if partition.failures >= MOST_FAILURES or partition.is_leaving:
                if self.changes.possible(partition.name) != {None}:
                    self.delete(partition)
            elif partition.may_be_suspended:
                self.move(partition, "resume")
        since = self.watch.wanted_since = time.monotonic()
        unsettled = []

        def has_settled():
            self.look()
            for partition in [partition for partition in self.partitions if self._has_gone(partition)]:
                self.partitions.remove(partition)
            strangers = self.reported.keys() - {partition.name for partition in self.partitions}
            unsettled[:] = [*strangers, *(one.name for one in self.partitions if not self._works(one, since))]
            unsettled.extend({"gateway"} - self.watch.services.keys())
            return not unsettled

        self.watch.wait(unsettled, has_settled, pause=0.2)
        for partition in self.partitions:
            partition.is_shaken = partition.may_be_suspended = False
            self.changes.has_survived(partition.name)
            self.watch.streams.model_down[partition.name].close(time.monotonic())

    def _has_gone(self, partition):
        has_keeper = partition.keeper and partition.keeper.poll() is None
        return not (has_keeper or partition.name in self.reported or self.watch.processes_of(partition.name))

    def _works(self, partition, since):
        processes = self.watch.processes_of(partition.name)
        if partition.is_leaving or len(processes) != 1 or not alive(processes[0].pid):
            return False
        (process,) = processes
        if process.aimed_at or process.revision != self.spec_of(partition).revision:
            return False
        return process.worked > since and (not partition.is_engine or self.watch.served.get(partition.name, 0) > since)
