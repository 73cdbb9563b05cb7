"""Memory that processes share through CUDA IPC moves once, whatever the orders and whoever dies.

The tests give the orders themselves, so that they can stop between any two steps.
"""

import contextlib
import os
import random
import resource
import signal
import time

import pytest

from guest.test_heap import close_handle, export, open_handle
from guest.test_suspension import is_waiting
from support import gpu, swap
from support.gpu import MiB
from support.pages import COUNT, DRAIN, MOVE_OUT, RUN, ZERO_ON_RELEASE, ZERO_ON_TAKING
from support.swap import filled, is_intact
from support.tranche import eventually, freeze

SIZE = 6 * MiB
NO_ROOM = 3


class Family:
    """An owner with one block, and importers that have it open."""

    def __init__(self, pages, start, importers):
        self.pages, self.slots = pages, {}
        self.start = lambda: self._enrol(start())
        self.owner = self.start()
        (self.block,) = self.owner.call(filled, SIZE)
        self.handle = self.owner.call(export, self.block[0])
        self.addresses = {self.owner: self.block[0]}
        self.importers = [self.open(self.start()) for _ in range(importers)]

    def _enrol(self, agent):
        agent.call(gpu.start)
        self.slots[agent] = len(self.slots)
        return agent

    def open(self, agent):
        code, self.addresses[agent] = agent.call(open_handle, self.handle)
        assert code == 0
        return agent

    def kill(self, agent):
        agent.process.kill(), agent.close()
        del self.slots[agent], self.addresses[agent]

    def answers(self, agents=None):
        slots = [self.slots[agent] for agent in agents or self.slots]
        eventually(lambda: None not in map(self.pages.failure_of, slots))
        return [self.pages.failure_of(slot) for slot in slots]

    def obey(self, *steps):
        for step in steps:
            self.pages.order(step)
            assert set(self.answers()) == {0}

    def moved(self):
        return sorted(self.pages.moved_bytes_of(slot) for slot in self.slots.values())

    def check(self):
        """All have the data, and what one writes the others read."""
        assert all(is_intact(agent, [[address, *self.block[1:]]]) for agent, address in self.addresses.items())
        writer, address = list(self.addresses.items())[-1]
        self.block = writer.call(swap.fill, address, SIZE, self.block[2])
        assert all(is_intact(agent, [[address, *self.block[1:]]]) for agent, address in self.addresses.items())


@pytest.fixture
def make_family(pages, driver_env, start_agent):
    yield lambda importers=1: Family(pages, lambda: start_agent(driver_env | pages.env), importers)
    pages.order(RUN)


def shared_host_bytes_of(pid):
    total = 0
    for path in [f"/proc/{pid}/fd/{name}" for name in os.listdir(f"/proc/{pid}/fd")]:
        with contextlib.suppress(FileNotFoundError):  # it has been closed meanwhile
            total += os.stat(path).st_blocks * 512 if "tranche-share" in os.readlink(path) else 0
    return total


@pytest.mark.contract
def test_a_shared_block_moves_once_and_is_shared_again(make_family, driver_env, start_agent):
    family, observer = make_family(2), start_agent(driver_env)
    latecomer = family.start()

    def on_card():
        return sum(size for pid, size in observer.call(gpu.nvml_processes) if pid in {a.pid for a in family.slots})

    for _ in range(2):
        before = on_card()
        family.obey(COUNT, DRAIN, MOVE_OUT)
        assert family.moved() == [0, 0, 0, SIZE]
        moved_out = before - on_card()
        family.obey(RUN)
        family.check()
    assert moved_out >= SIZE
    family.open(latecomer)
    family.check()
    eventually(lambda: shared_host_bytes_of(family.owner.pid) < SIZE // 2)


@pytest.mark.contract
@pytest.mark.parametrize("when", ["running", "about to move", "suspended"])
def test_importers_keep_the_block_and_go_on_sharing_it_when_the_owner_dies(make_family, when):
    family = make_family(2)
    if when == "suspended":
        family.obey(MOVE_OUT)
    if when == "about to move":
        freeze(family.owner.pid)
        family.pages.order(MOVE_OUT)
        assert family.answers(family.importers) == [0, 0]
    family.kill(family.owner)
    if when == "running":
        family.obey(MOVE_OUT)

    eventually(lambda: family.moved() == [0, SIZE])

    family.obey(RUN)
    family.check()
    family.obey(MOVE_OUT)
    family.kill(max(family.slots, key=lambda agent: family.pages.moved_bytes_of(family.slots[agent])))
    family.obey(RUN)
    assert family.moved() == [0]
    family.check()


@pytest.mark.parametrize("seed", range(2))
def test_members_that_are_killed_in_the_middle_of_a_move_take_nothing_with_them(make_family, pages, seed):
    pages.set_zeroing(ZERO_ON_RELEASE | ZERO_ON_TAKING)  # so that memory which is let go too early shows
    choices, family = random.Random(seed), make_family(2)
    for agent in family.slots:
        agent.call(gpu.inject, "alloc-delay-us=2000")
    moves = [(RUN, MOVE_OUT), (MOVE_OUT, RUN)][:: 1 if seed % 2 else -1]
    for victim, (before, during) in zip(list(family.slots)[:2], moves, strict=True):
        family.obey(before)
        pages.order(during)
        time.sleep(choices.random() * 0.015)
        family.kill(victim)
        family.obey(during, RUN)
        family.check()
        family.obey(MOVE_OUT)
        assert sum(family.moved()) == SIZE


def test_a_stopped_importer_holds_the_move_up_until_it_is_called_off_or_killed(make_family):
    family = make_family(2)
    stopped, running = family.importers
    for ending in ("called off", "killed"):
        freeze(stopped.pid)
        family.pages.order(MOVE_OUT)
        assert family.answers([running]) == [0]
        assert (family.pages.failure_of(0), family.moved()) == (None, [0, 0, 0])
        if ending == "called off":
            family.pages.order(RUN)
            assert family.answers([family.owner, running]) == [0, 0]
            os.kill(stopped.pid, signal.SIGCONT)
            family.check()
    family.kill(stopped)
    assert (family.answers(), family.moved()) == ([0, 0], [0, SIZE])
    family.obey(RUN)
    family.check()


def test_importers_wait_while_the_owner_has_no_room(make_family):
    family = make_family()
    (importer,) = family.importers
    own = importer.call(filled, 2 * MiB)
    family.owner.call(gpu.inject, "fail-alloc=1")
    family.obey(MOVE_OUT)
    importer.send(gpu.used)
    for _ in range(2):
        family.pages.order(RUN)
        assert family.answers([family.owner]) == [NO_ROOM]
        eventually(lambda: family.moved() == [0, SIZE])
        family.obey(COUNT, DRAIN, MOVE_OUT)
        assert family.moved() == [2 * MiB, SIZE]
    family.pages.order(RUN)
    assert is_waiting(importer)
    family.kill(family.owner)
    importer.receive()
    assert is_intact(importer, own)
    family.check()


@pytest.mark.contract
def test_orders_that_overtake_each_other_lose_and_leak_nothing(make_family):
    family = make_family()
    (importer,) = family.importers
    # Each keeps something that the other has open, so a wrong order of waits would be a deadlock.
    own = importer.call(filled, 4 * MiB, 1000, 10 * MiB)
    _, opened = family.owner.call(open_handle, importer.call(export, own[0][0]))

    def descriptors():
        return [len(os.listdir(f"/proc/{agent.pid}/fd")) for agent in family.slots]

    family.obey(MOVE_OUT, RUN)
    before = descriptors()
    swap.give_random_orders(family.pages, 150)
    family.obey(MOVE_OUT)
    assert family.moved() == [SIZE, 16 * MiB]
    family.obey(RUN)
    family.check()
    assert is_intact(importer, own)
    assert is_intact(family.owner, [[opened, *own[0][1:]]])
    eventually(lambda: descriptors() == before)


def test_an_open_that_meets_a_suspended_owner_lets_its_own_process_drain(make_family):
    family = make_family(0)
    opener = family.start()
    family.owner.call(gpu.inject, "alloc-delay-us=600000")
    family.obey(MOVE_OUT)
    opener.send(open_handle, family.handle)
    family.pages.order(RUN)
    assert family.answers([opener]) == [0]
    family.obey(MOVE_OUT, RUN)
    code, family.addresses[opener] = opener.receive()
    assert code == 0
    family.check()


@pytest.mark.contract
def test_a_block_stays_while_another_partition_has_it_open(make_family, make_pages, driver_env, start_agent):
    family = make_family()
    stranger = start_agent(driver_env | make_pages().env)
    stranger.call(gpu.start)
    family.obey(MOVE_OUT)
    stranger.send(open_handle, family.handle)
    eventually(lambda: family.pages.held_calls_of(0) == 1)
    family.obey(RUN)
    _, family.addresses[stranger] = stranger.receive()
    assert family.pages.held_calls_of(0) == 0

    family.obey(MOVE_OUT)
    assert family.moved() == [0, 0]
    assert is_intact(stranger, [[family.addresses[stranger], *family.block[1:]]])
    family.obey(RUN)
    family.check()

    assert stranger.call(close_handle, family.addresses.pop(stranger)) == 0
    family.obey(MOVE_OUT)
    assert family.moved() == [0, SIZE]


def limit_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 6,) * 2)


@pytest.mark.parametrize("why", ["registered", "short of descriptors"])
def test_a_block_stays_if_an_importer_cannot_let_go(make_family, why):
    family = make_family(0)
    importer = family.start()
    if why == "short of descriptors":
        importer.call(limit_descriptors)
    family.open(importer)
    if why == "registered":
        importer.call(swap.register_for_rdma, family.addresses[importer])
    family.obey(MOVE_OUT)
    assert family.moved() == [0, 0]
    family.obey(RUN)
    family.check()


def fork_an_idle_child():
    pid = os.fork()
    if pid == 0:
        os.closerange(0, 3)
        signal.alarm(60)
        signal.pause()
    return pid


def test_a_forked_child_does_not_stand_in_for_its_dead_parent(make_family):
    family = make_family()
    child = family.owner.call(fork_an_idle_child)
    try:
        family.obey(MOVE_OUT)
        family.kill(family.owner)
        family.obey(RUN)
        family.check()
    finally:
        os.kill(child, signal.SIGKILL)
