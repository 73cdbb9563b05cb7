"""What the chaos does. Few actions wait for their effects, so the next one meets them half done.

An action returns False if it found nothing to act on.
"""

import time
from collections import Counter
from dataclasses import replace

from chaos.host import parent_of
from chaos.invariants import MiB, Spec
from chaos.workloads import Partition

MOST_VISITORS = 6
TIERS = ("mps", "timeslice")
# What is left unreserved beside the partition that crowds the card, which is too little for any loan.
CROWDS_MARGIN = 16 * MiB


class Actions:
    def __init__(self, world):
        self.world, self.host, self.watch, self.random = world, world.host, world.watch, world.random
        # The names of those that may be done inside another.
        self.nested = []
        self.done = Counter()

    def do(self, name):
        self.world.note(name)
        done = getattr(self, name)() is not False
        self.done[name] += done
        self.watch.check()
        self.world.look()
        return done

    def _do_some(self, names, count):
        for name in self.random.choices([name for name in self.nested if name in names], k=count):
            self.do(name)

    def _pick(self, fits=lambda _: True, residents=False):
        present = [one for one in self.world.partitions if not one.is_leaving and one.name in self.world.reported]
        found = [one for one in present if fits(one) and (residents or not one.is_resident)]
        return self.random.choice(found) if found else None

    def _arrive(self, kind, tier=None, **traits):
        if sum(not (one.is_resident or one.is_leaving) for one in self.world.partitions) >= MOST_VISITORS:
            ambush, self.world.ambush = self.world.ambush, False
            self.delete()
            self.world.ambush = ambush
        priority = self.random.choice(["latency", "standard", "batch"])
        name = f"{kind}-{next(self.world.numbers)}"
        partition = Partition(name, tier or self.random.choice(TIERS), priority=priority, **traits)
        return self.world.arrive(partition, self.world.sizes(partition)) and partition

    def _is_undisturbed(self):
        return not (self.host.disk_is_full or self.world.is_crowded or self.watch.harm.mps_down.is_open)

    # Coming and going.

    def run_under_mps(self):
        return self._arrive("job", "mps")

    def run_by_turns(self):
        return self._arrive("job", "timeslice")

    def declare_under_mps(self):
        return self._arrive("engine", "mps", is_engine=True)

    def declare_by_turns(self):
        return self._arrive("engine", "timeslice", is_engine=True)

    def run_borrower(self):
        return self._arrive("borrower", borrows=True)

    def run_sleeper(self):
        return self._await_sleep(self._arrive("sleeper", sleeps=True))

    def declare_sleeper(self):
        return self._await_sleep(self._arrive("model", is_engine=True, sleeps=True))

    def _await_sleep(self, partition):
        def is_asleep():
            self.world.look()
            return self.world.reported[partition.name]["state"] == "Suspended"

        if partition and self._is_undisturbed():
            self.watch.wait(f"{partition.name} to sleep", is_asleep, pause=0.3)
        return partition

    def terminate(self):
        if not (job := self._pick(lambda one: not one.is_engine)):
            return False
        self.world.note(f"  SIGTERM to the keeper of {job.name}")
        self.world.let_go(job)
        job.keeper.terminate()

    def delete(self):
        return bool(partition := self._pick()) and self.world.delete(partition)

    # Changing.

    def resize(self):
        if not (partition := self._pick(residents=True)):
            return False
        return self.world.resize(partition, self.world.sizes(partition, self.world.spec_of(partition).revision))

    def apply_sizes(self):
        if not (engine := self._pick(lambda one: one.is_engine, residents=True)):
            return False
        return self.world.apply(engine, self.world.sizes(engine, self.world.spec_of(engine).revision))

    def replace_engine(self):
        if not (engine := self._pick(lambda one: one.is_engine)):
            return False
        spec = replace(self.world.spec_of(engine), revision=next(self.world.numbers))
        self.watch.harm.dismiss(engine.name, spec.revision)
        self.world.changes.expect_suspended(engine.name, None)
        # Its model stays available, though the new engine cannot be suspended until it is ready.
        engine.is_shaken = True
        if not self._is_undisturbed():
            self.world.shake(engine)
        return self.world.apply(engine, spec)

    def suspend(self):
        partition = self._pick(lambda one: not (one.is_resident and one.is_engine), residents=True)
        return bool(partition) and self.world.move(partition, "suspend")

    def resume(self):
        partition = self._pick(lambda one: one.may_be_suspended, residents=True)
        if not partition and self.suspend():
            partition = self._pick(lambda one: one.may_be_suspended, residents=True)
        return bool(partition) and self.world.move(partition, "resume")

    def crowd(self):
        """An owner takes all that is unreserved, and so calls the loans in and leaves no room for a wake."""
        world = self.world
        borrower = self._pick(lambda one: one.borrows and not one.may_be_suspended) or self.run_borrower()
        if not borrower:
            return False
        if not borrower.may_be_suspended and self._is_undisturbed():
            self._await_work(borrower)
        size = (self.host.get("gpus")[0]["status"]["memoryUnreservedBytes"] - CROWDS_MARGIN) // MiB * MiB
        # No action picks one that is leaving. A suspend would move the whole card to the host.
        owner = Partition(f"owner-{next(world.numbers)}", "timeslice", is_leaving=True)
        self.watch.caps.crowded.open(time.monotonic())
        for partition in world.partitions:
            if partition.sleeps or partition.borrows or partition.may_be_suspended:
                world.shake(partition)
        if admitted := world.arrive(owner, Spec(size, size)):
            self._await_work(owner)
            self._do_some(CHANGES + KILLS, 2)
            world.delete(owner)
        self.watch.caps.crowded.close(time.monotonic())
        return admitted

    def _await_work(self, job):
        def has_worked_or_ended():
            return job.keeper.poll() is not None or any(one.worked for one in self.watch.processes_of(job.name))

        self.watch.wait(f"{job.name} to take its memory", has_worked_or_ended)

    # Breaking.

    def kill_daemon(self):
        """It stays dead for a while, unless a tenant needs it, and something else may die meanwhile."""
        self.world.kill_daemon()
        others = [name for name in self.nested if name in KILLS and "daemon" not in name]
        if self.random.random() < 0.4:
            getattr(self, self.random.choice(others))()
        time.sleep(self.random.random() ** 2 * 1.5)

    def kill_daemon_during_change(self):
        self.world.ambush = True
        getattr(self, self.random.choice([name for name in self.nested if name in CHANGES]))()
        unsprung, self.world.ambush = self.world.ambush, False
        return not unsprung

    def kill_gateway(self):
        if not (pid := self.watch.services.pop("gateway", None)):
            return False
        self.watch.streams.gateway_down.open(time.monotonic())
        self.world.kill("gateway", pid)

    def kill_mps_control(self):
        return self._kill_mps("MPS control")

    def kill_mps_server(self):
        return self._kill_mps("MPS server")

    def _kill_mps(self, role):
        server, target = self.host.find("MPS server"), self.host.find(role)
        if not (server and target):
            return False
        self.watch.harm.mps_down.open(time.monotonic())
        for partition in [one for one in self.world.partitions if one.tier == "mps"]:
            self._fail(partition)
            if not partition.is_engine:
                self.world.changes.may_end(partition.name)
        self.world.kill(role, target)
        self.watch.wait("the MPS server to end", lambda: server not in self.host.processes())

    def _fail(self, partition):
        self.world.shake(partition)
        self.world.changes.expect_suspended(partition.name, None)
        partition.failures += 1

    def _kill_tenant(self, role):
        """A job or an engine, or the keeper or shim that is its parent."""
        is_engine = role in ("engine", "shim")
        partition = self._pick(lambda one: one.is_engine == is_engine and self.watch.processes_of(one.name))
        if not (processes := self.watch.processes_of(partition.name) if partition else []):
            return False
        process = self.random.choice(processes)
        target = process.pid if role in ("job", "engine") else parent_of(process.pid)
        if self.host.processes().get(target) not in (role, "tenant"):
            return False
        process.aimed_at = True
        self._fail(partition) if is_engine else self.world.let_go(partition)
        self.world.kill(role, target)

    def kill_job(self):
        return self._kill_tenant("job")

    def kill_keeper(self):
        return self._kill_tenant("keeper")

    def kill_engine(self):
        return self._kill_tenant("engine")

    def kill_shim(self):
        return self._kill_tenant("shim")

    def fill_disk(self):
        """What ends meanwhile frees a little, which is sometimes left for the next change to run out of."""
        self.host.fill_disk()
        self.do("resize")
        for _ in range(3):
            if self.random.random() < 0.7:
                self.host.fill_disk()
            self._do_some(CHANGES + KILLS, 1)
        time.sleep(self.random.random())
        self.host.free_disk()


CHANGES = [
    *("run_under_mps", "run_by_turns", "declare_under_mps", "declare_by_turns", "run_borrower"),
    *("terminate", "delete", "resize", "apply_sizes", "replace_engine", "suspend", "resume"),
]
SERVICE_KILLS = ["kill_daemon", "kill_daemon_during_change", "kill_gateway"]
MPS_KILLS = ["kill_mps_control", "kill_mps_server"]
TENANT_KILLS = ["kill_job", "kill_keeper", "kill_engine", "kill_shim"]
KILLS = SERVICE_KILLS + MPS_KILLS + TENANT_KILLS
# None of these can leave a real card with work in flight whose process is dead, or needs more than an ordinary account.
SAFE_ON_A_CARD = [*CHANGES, "run_sleeper", "declare_sleeper", "crowd", *SERVICE_KILLS]
EVERYTHING = [*SAFE_ON_A_CARD, *MPS_KILLS, *TENANT_KILLS, "fill_disk"]
