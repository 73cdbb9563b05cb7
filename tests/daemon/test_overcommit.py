"""Memory that is lent, or given up in sleep, comes back to whoever was promised it, and nobody loses any data."""

import contextlib
import os
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cuda.bindings import driver as cu

from daemon.steps import alive, configure, daemon_pid, directory_of, kill, pass_for_an_older_guest, reasons, the_line
from daemon.test_audit import records
from support import engines, gpu, swap
from support.gpu import OUT_OF_MEMORY, MiB
from support.manifests import applied, apply, partition, states
from support.swap import filled, is_intact, resume, suspend
from support.tranche import eventually, freeze, processes_of

USABLE = 81079  # MiB of the simulated H100, like the sizes below
CONTEXT = 528
OVERHEAD = 66 + 6 * 4


def leave_room(tranche, mib, settings=""):
    """The daemon gets `mib` of the card, and an outsider fills the rest, so that the driver gives no more."""
    reserve = USABLE - OVERHEAD - mib
    configure(tranche, f"reserve: {reserve}Mi\n{settings}")
    assert tranche.get("gpus")[0]["spec"]["memoryUsableBytes"] == USABLE * MiB
    outsider = tranche.outsider()
    outsider.call(gpu.start)
    outsider.call(gpu.alloc, (reserve - CONTEXT - 8) * MiB)


def start(tranche, name, request, limit=None, *flags):
    """Its sizes are on top of its context."""
    sizes = ["--memory", f"{CONTEXT + request}Mi", "--memory-limit", f"{CONTEXT + (limit or request)}Mi"]
    agent = tranche.agent("--name", name, *sizes, *flags)
    agent.call(gpu.start)
    return agent


def take(mib):
    """Only its first MiB is filled, which is quick."""
    return [swap.fill(gpu.alloc(mib * MiB), MiB)]


def try_managed(mib):
    return int(cu.cuMemAllocManaged(mib * MiB, 1)[0])


def lent(tranche, settings=""):
    """An owner of 256 MiB, and a borrower that has 200 of them."""
    leave_room(tranche, 2 * CONTEXT + 256 + 8, settings)
    owner, borrower = start(tranche, "owner", 256), start(tranche, "borrower", 8, 400)
    return owner, borrower, borrower.call(take, 208)


def test_a_borrower_is_suspended_when_the_owner_needs_its_memory_and_returns_after_it(tranche):
    owner, borrower, blocks = lent(tranche)
    part = tranche.status("borrower")["gpus"][0]
    assert part["memoryBorrowedBytes"] == part["memoryUsedBytes"] - (CONTEXT + 8) * MiB > 128 * MiB
    assert borrower.call(gpu.try_alloc, 128 * MiB) == OUT_OF_MEMORY
    small = owner.call(take, 32)
    assert states(tranche)["borrower"] == "Running"

    large = owner.call(take, 200)
    eventually(lambda: reasons(tranche, "borrower") == ["Admitted", "Repaying", "Suspended"])
    borrower.send(swap.digests, blocks)
    engines.in_state(tranche, "borrower", "Suspended", lambda status: "MiB short" in status["reason"])
    assert is_intact(owner, small + large)
    owner.call(gpu.free, large[0][0])
    assert borrower.receive() == blocks
    eventually(lambda: '"owner" needs memory that it has borrowed' in borrower.stderr)


def ask_forever():
    while True:
        gpu.try_alloc(128 * MiB)


def test_a_borrower_that_never_stops_asking_repays_and_stays_away_from_an_owner_that_keeps_coming_back(tranche):
    owner, borrower, _ = lent(tranche)
    borrower.send(ask_forever)

    def is_told_to_stay_away():
        engines.in_state(tranche, "borrower", "Running")
        block = owner.call(gpu.alloc, 200 * MiB)
        owner.call(gpu.free, block)
        return any("stays away" in event["status"]["message"] for event in tranche.get("events", "borrower"))

    try:
        eventually(is_told_to_stay_away)
        resume(tranche, "borrower")
    finally:
        kill(borrower.pid)


def test_admission_counts_requests_and_a_newcomer_gets_what_was_lent(tranche):
    leave_room(tranche, 2 * CONTEXT + 256 + 8)
    borrower = start(tranche, "borrower", 8, 700)
    blocks = borrower.call(take, 300)
    assert "short" in the_line(tranche.run("--memory", "8Mi", "--memory-limit", "2Gi", command=["true"]), 125)
    owner = start(tranche, "owner", 256)
    assert owner.call(gpu.try_alloc, 256 * MiB) == 0
    eventually(lambda: states(tranche) == {"borrower": "Suspended", "owner": "Running"})
    owner.close()
    assert is_intact(borrower, blocks)


def test_what_could_not_be_taken_back_is_not_lent_out_of_a_request(tranche):
    leave_room(tranche, 2 * CONTEXT + 1024 + 8, "suspendBudget: 100Mi")
    start(tranche, "owner", 1024)
    borrower = start(tranche, "borrower", 8, 1024)
    assert borrower.call(gpu.try_alloc, 600 * MiB) == OUT_OF_MEMORY
    assert borrower.call(gpu.try_alloc, 64 * MiB) == 0
    assert borrower.call(try_managed, 600) == OUT_OF_MEMORY


def try_start():
    gpu.init()
    return int(cu.cuDevicePrimaryCtxRetain(0)[0])


def test_a_context_is_not_lent_out_of_a_request(tranche):
    leave_room(tranche, 2 * CONTEXT + 1024 + 64)
    owner = start(tranche, "owner", 1024)
    first = tranche.agent("--name", "borrower", "--memory", "8Mi", "--memory-limit", "1500Mi")
    assert [agent.call(try_start) for agent in (first, tranche.agent_in("borrower"))] == [0, OUT_OF_MEMORY]
    assert owner.call(gpu.try_alloc, 1024 * MiB) == 0


def try_another_context():
    return int(cu.cuCtxCreate(None, 0, 0)[0])


def test_nor_is_a_process_s_second_context(tranche):
    leave_room(tranche, 2 * CONTEXT + 1024 + 64)
    start(tranche, "owner", 1024)
    borrower = tranche.agent("--name", "borrower", "--memory", "8Mi", "--memory-limit", "1500Mi")
    assert [borrower.call(try_start), borrower.call(try_another_context)] == [0, OUT_OF_MEMORY]


def test_a_loan_that_the_host_cannot_back_counts_as_reserved(tranche):
    leave_room(tranche, 2 * CONTEXT + 256 + 8, "suspendBudget: 100Mi")
    start(tranche, "borrower", 8, 700).call(take, 300)
    assert tranche.get("gpus")[0]["status"]["memoryReservedBytes"] == tranche.status("borrower")["memoryUsedBytes"]


def test_a_process_with_an_older_guest_library_keeps_its_whole_limit(tranche):
    start(tranche, "old", 8, 700)
    pass_for_an_older_guest(tranche, "old")
    assert tranche.get("gpus")[0]["status"]["memoryReservedBytes"] == (CONTEXT + 700) * MiB


@pytest.mark.parametrize("victim", ["daemon", "borrower", "owner"])
def test_a_kill_during_a_repayment_harms_nobody_else(tranche, victim):
    owner, borrower, blocks = lent(tranche)
    grant = directory_of(tranche, "borrower") / "grant"
    freeze(borrower.pid)
    owner.send(gpu.try_alloc, 200 * MiB)
    eventually(lambda: grant.read_bytes()[112] != 0)
    kill({"daemon": daemon_pid(tranche), "borrower": borrower.pid, "owner": owner.pid}[victim])
    if victim != "borrower":
        os.kill(borrower.pid, signal.SIGCONT)
    if victim != "owner":
        assert owner.receive() == 0
    owner.close()
    assert victim == "borrower" or is_intact(borrower, blocks)


def test_an_idle_program_sleeps_and_its_next_call_wakes_it_even_after_the_daemon_has_died(tranche):
    agent = start(tranche, "job", 64, 64, "--suspend-after", "1s")
    blocks = agent.call(filled, 16 * MiB)
    for _ in range(2):
        status = engines.asleep(tranche, "job")
        assert (status["suspension"]["hostBytes"], status["suspension"]["wakesOnDemand"]) == (16 * MiB, True)
        assert is_intact(agent, blocks)
    engines.asleep(tranche, "job")
    kill(daemon_pid(tranche))
    assert is_intact(agent, blocks)
    assert alive(daemon_pid(tranche))


def poll_forever():
    while True:
        gpu.memory()
        signal.sigtimedwait([], 0.2)


def spin_for(seconds):
    gpu.launch("spin", gpu.new_stream(), seconds * 10**9)


def test_calls_and_running_work_keep_a_program_awake_and_a_command_keeps_it_suspended(tranche):
    # Two of the idle one's spells outlast the others' time, and a pause of a second does not.
    times = {"calls": "2s", "works": "2s", "idle": "1s"}
    calling, working, idle = (start(tranche, name, 64, 64, "--suspend-after", after) for name, after in times.items())

    def suspends():
        return [reasons(tranche, name).count("Suspended") for name in ("calls", "works")]

    # Either may have fallen asleep while the others started, or while it imported this file at its first call.
    working.call(spin_for, 3600), calling.call(spin_for, 0), calling.send(poll_forever)
    try:
        before = suspends()
        for _ in range(2):
            idle.call(gpu.memory)
            engines.asleep(tranche, "idle")
        assert suspends() == before

        assert not suspend(tranche, "calls")["wakesOnDemand"]
        idle.call(gpu.memory)
        engines.asleep(tranche, "idle")
        assert states(tranche)["calls"] == "Suspended"
        resume(tranche, "calls")
    finally:
        kill(calling.pid), kill(working.pid)


def test_k17_a_resume_waits_for_a_neighbour_that_was_admitted_into_its_room(tranche):
    leave_room(tranche, 2 * CONTEXT + 256)
    agent = start(tranche, "job", 256)
    blocks = agent.call(take, 64)
    for _ in range(2):
        suspend(tranche)
    neighbour = start(tranche, "neighbour", 256)
    for _ in range(2):
        assert "MiB short" in the_line(tranche.cli("resume", "job"), 1)
    assert tranche.status("job")["suspension"]["stranded"]
    assert neighbour.call(gpu.try_alloc, 256 * MiB) == 0
    neighbour.close()
    for _ in range(2):
        resume(tranche)
    assert is_intact(agent, blocks)


@pytest.mark.parametrize("verb", ["resize", "apply"])
def test_a_wake_does_not_take_the_room_of_a_resize_that_is_being_committed(tranche, verb):
    applied(tranche, partition("job", "60Gi", suspendAfter="1h"), partition("owner", "1Gi"))
    suspend(tranche)
    grow = {
        "resize": lambda: tranche.cli("resize", "owner", "--memory", "60Gi"),
        "apply": lambda: apply(tranche, partition("owner", "60Gi")),
    }[verb]
    with ThreadPoolExecutor() as pool, contextlib.closing(sqlite3.connect(tranche.state_dir / "state.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        results = [pool.submit(grow)]
        time.sleep(0.2)  # if the two come in another order, one must lose all the same
        results.append(pool.submit(tranche.cli, "resume", "job"))
        time.sleep(0.2)
        database.rollback()
        assert sorted(result.result().returncode for result in results) == [0, 1]


def test_a_sleeper_wakes_once_it_no_longer_has_suspend_after(tranche):
    applied(tranche, partition("job", "60Gi", suspendAfter="1h"), partition("next", "60Gi"))
    engines.in_state(tranche, "next", "Running")
    applied(tranche, partition("job", "60Gi"))
    engines.in_state(tranche, "job", "Suspended", lambda status: status["suspension"]["stranded"])
    assert tranche.cli("delete", "next").returncode == 0
    engines.in_state(tranche, "job", "Running")


def test_a_card_that_cannot_swap_lends_only_unreserved_memory_and_says_that_nothing_sleeps(make_tranche):
    tranche = make_tranche(env={"TRANCHE_SIM_WITHOUT": "vmm"})
    leave_room(tranche, 2 * CONTEXT + 256 + 64)
    owner, borrower = start(tranche, "owner", 256, 256, "--suspend-after", "1s"), start(tranche, "borrower", 8, 400)
    assert "suspendAfter has no effect on GPU 0" in owner.stderr
    assert [borrower.call(gpu.try_alloc, mib * MiB) for mib in (200, 48)] == [OUT_OF_MEMORY, 0]
    assert "cannot move to the host" in the_line(tranche.cli("suspend", "borrower"), 1)
    warned = apply(tranche, partition("next", "256Mi", suspendAfter="1s")).stderr
    assert "partition next: suspendAfter has no effect" in warned
    assert "no partition is suspended" in tranche.cli("doctor").stdout
    time.sleep(1.2)
    kill(daemon_pid(tranche))  # the next goes by this one's probe
    assert (states(tranche)["next"], reasons(tranche, "owner")) == ("Pending", ["Admitted", "Adopted"])
    assert owner.call(gpu.try_alloc, 256 * MiB) == 0
    assert "no partition is suspended" in tranche.cli("doctor").stdout


@pytest.mark.parametrize("zeroes", [False, True])
def test_the_audit_log_has_each_zeroed_byte_once_whenever_the_daemon_dies(tranche, zeroes):
    def amounts():
        found = [record for record in records(tranche) if record["action"] == "MemoryZeroed"]
        return [(record["partition"], record["detail"].split(" that ")[0]) for record in found]

    configure(tranche, f"zeroMemory: {str(zeroes).lower()}")
    applied(tranche, partition("job", "2Gi"))
    expected = []
    for kept in (4, 8):
        agent = tranche.agent_in("job")
        (freed, _, _), _ = agent.call(filled, 16 * MiB, kept * MiB)
        agent.call(gpu.free, freed)
        kill(daemon_pid(tranche))
        assert (states(tranche), amounts()) == ({"job": "Running"}, expected)
        agent.close()
        expected += [("job", f"{16 + kept} MiB")] * zeroes
        assert tranche.status("job")["processes"] == 0
        assert amounts() == expected


def test_more_engines_than_fit_start_in_turn_also_after_the_machine_has_lost_them(tranche):
    names = ["a", "b", "c"]
    applied(tranche, *(engines.engine(name, "60Gi", spec={"suspendAfter": "1h"}) for name in names))

    def all_have_started(times):
        events = [event["status"]["reason"] for event in tranche.get("events")]
        promised = 0
        for reason in events[seen:]:
            promised += {"EngineStarted": 1, "Suspended": -1 if promised else 0}.get(reason, 0)
            assert promised <= 1, events
        return events.count("EngineReady") == times * len(names) and len(events)

    seen = 0
    seen = eventually(lambda: all_have_started(1))
    assert sorted(states(tranche).values()) == ["Running", "Suspended", "Suspended"]

    directories = [directory_of(tranche, name) for name in names]
    kill(daemon_pid(tranche))
    for pid in processes_of(tranche.state_dir):
        with contextlib.suppress(ProcessLookupError):
            kill(pid)
    for directory in directories:
        with (directory / "grant").open("r+b") as grant:
            os.pwrite(grant.fileno(), bytes(8), 112)  # the order had not reached the disk
    eventually(lambda: all_have_started(2))


def test_health_checks_that_use_the_gpu_neither_keep_an_engine_awake_nor_wake_it(tranche):
    applied(tranche, engines.engine("chat", spec={"suspendAfter": "5500ms"}, ready="/allocate/2"))
    status = engines.in_state(tranche, "chat", "Suspended")
    assert status["suspension"]["hostBytes"] >= (64 + 2 * 2) * MiB
    assert engines.ask(status["engine"], "/allocate/2")["allocated"] == 0
    eventually(lambda: reasons(tranche, "chat")[-3:] == ["EngineReady", "Suspended", "Resumed"])
