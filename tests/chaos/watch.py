"""The threads that feed the invariants while the loop acts: NVML, the tenants' journal and the gateway's clients."""

import json
import random
import threading
import time

from chaos import workloads
from chaos.host import PATIENCE_S
from chaos.invariants import WAIT_FOR_DAEMON_S, Caps, Harm, Process, Spells, Streams, Violation, require
from daemon.steps import alive
from support import gpu

BETWEEN_READINGS_S = 0.05


class Watch:
    def __init__(self, host, gpu_index, slack):
        self.caps, self.harm, self.streams = Caps(slack), Harm(), Streams()
        self.daemon_down = Spells()
        self.journal = host.scratch / "journal"
        self.journal.touch()
        self.living = {}
        self.latest_reading = []
        # The PIDs of the daemon and the gateway, while nothing has been aimed at them.
        self.services = {}
        # For each model, when the latest request that it served whole was sent.
        self.served = {}
        # Clients do not pause until they have been served after this.
        self.wanted_since = 0
        self._host, self._gpu_index = host, gpu_index
        self._known = {}
        self._refusals = []  # which wait for the next reading
        self.token = host.output("token", "create", "--tenant", "default").strip()
        self._nvml = host.tranche.outsider()
        self._failures = []
        self._threads = []
        self._ended = threading.Event()
        self._start(self._measure)

    def check(self):
        if self._failures:
            raise self._failures[0]

    def wait(self, what, condition, pause=0.05):
        deadline = time.monotonic() + PATIENCE_S
        while not (value := condition()):
            self.check()
            require(time.monotonic() < deadline, f"gave up waiting for {what}")
            time.sleep(pause)
        return value

    def processes_of(self, name):
        return [process for process in list(self.living.values()) if process.name == name]

    def has_seen(self, name):
        return any(process.name == name for process in list(self._known.values()))

    def on_the_card(self):
        return self._nvml.call(gpu.nvml_processes, self._gpu_index)

    def tenants_on_the_card(self):
        return [pid for pid, _ in self.on_the_card() if pid in self._known]

    def keep_calling(self, partition, seed):
        self._start(self._call, partition, random.Random(seed))

    def stop(self):
        self._ended.set()

    def end(self):
        self.stop()
        for thread in self._threads:
            thread.join(PATIENCE_S)

    def _start(self, task, *arguments):
        def run():
            try:
                task(*arguments)
            except Exception as failure:
                self._failures.append(failure)

        self._threads = [thread for thread in self._threads if thread.is_alive()]
        self._threads.append(threading.Thread(target=run, daemon=True))
        self._threads[-1].start()

    def _call(self, partition, choices):
        due = 0
        while not self._ended.wait(0.1) and not partition.is_leaving:
            if time.monotonic() < due and self.served.get(partition.name, 0) > self.wanted_since:
                continue
            seed, length = choices.getrandbits(64), choices.randint(2, 8)
            stream = workloads.call(self._host.port, self.token, partition.name, seed, length)
            engine = self._known.get(stream.engine)
            self.streams.check(stream, engine is not None and self.harm.is_victim(engine, stream.ended))
            if stream.problem is None:
                self.served[partition.name] = stream.began
            naps = partition.sleeps and stream.problem is None
            due = stream.ended + choices.uniform(0, 2 * workloads.NAP_S if naps else 0.4)

    def _measure(self):
        with self.journal.open() as journal:
            unread = ""
            while not self._ended.wait(BETWEEN_READINGS_S):
                # In this order, so that a process's last words explain its end, and a limit is older than a reading.
                gone = [process for process in self.living.values() if not alive(process.pid)]
                *lines, unread = (unread + journal.read()).split("\n")
                for line in lines:
                    self._hear(**json.loads(line))
                for process in gone:
                    self.harm.check(process, "gone", time.monotonic())
                    del self.living[process.pid]
                holders = [(self.living.get(pid), held) for pid, held in self.on_the_card()]
                self.latest_reading = [(one and one.name, (held or 0) >> 20) for one, held in holders]
                self.caps.check([(one.name, one.revision, held) for one, held in holders if one and held])
                while self._refusals:
                    self.caps.check_refusal(*self._refusals.pop())
                for role, pid in list(self.services.items()):
                    if not alive(pid) and self.services.get(role) == pid:
                        raise Violation(f"the {role}, process {pid}, has ended by itself")

    def _hear(self, kind, pid, at, **facts):
        if kind == "began":
            self._known[pid] = self.living[pid] = Process(pid, facts["name"], facts["revision"], at)
            return
        process = self._known[pid]
        if kind != "churned":
            self.harm.check(process, kind, at, facts.get("what", ""))
            return
        if "granted" in facts:
            self.caps.fitted(process.name, process.revision, facts["granted"])
        if refusal := facts.get("refused"):
            unheard = refusal["waited"] >= WAIT_FOR_DAEMON_S and self.daemon_down.touch(refusal["asked"], at)
            if not unheard:
                self._refusals.append((process.name, process.revision, refusal["asked"], refusal["total"]))
            process.worked = refusal["asked"]
