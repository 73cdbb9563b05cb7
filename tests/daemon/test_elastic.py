"""The scheduler from end to end: real guests, the daemon, and the command line."""

import ctypes
import mmap
import os
import signal
import socket
import struct
import threading

import pytest
from cuda.bindings import driver as cu

from daemon.steps import configure, daemon_pid, directory_of, kill, the_line
from support import gpu
from support.gpu import ok
from support.tranche import eventually, freeze

MS = 1_000_000
TIMESLICE = ("--isolation", "timeslice")
state = {}


def tenant(tranche, name, *flags):
    agent = tranche.agent("--memory", "2Gi", "--name", name, *flags)
    agent.call(gpu.start)
    return agent


def on_gpu(tranche, name, index=0):
    return tranche.status(name)["gpus"][index]


def occupy():
    """Leaves work in flight until `release`."""
    stream = gpu.new_stream()
    gpu.launch("nothing", stream)
    state["flag"] = gpu.Flag(rescue_s=120)
    state["flag"].block(stream)
    gpu.launch("nothing", stream)


def release():
    state["flag"].set()


def sms():
    marks = gpu.alloc(256)
    ok(cu.cuMemsetD8(marks, 0, 256))
    gpu.launch("mark_sms", 0, marks, blocks=4096)
    seen = [sm for sm, mark in enumerate(gpu.read(marks, 256)) if mark != "\0"]
    gpu.free(marks)
    return seen


def keep_working(kernel_ns=2 * MS):
    context, state["done"], state["stop"] = ok(cu.cuCtxGetCurrent()), 0, threading.Event()

    def work():
        ok(cu.cuCtxSetCurrent(context))
        stream, events = gpu.new_stream(), [ok(cu.cuEventCreate(2)) for _ in range(8)]
        while not state["stop"].is_set():
            event = events[state["done"] % len(events)]
            ok(cu.cuEventSynchronize(event))
            gpu.launch("spin", stream, kernel_ns)
            ok(cu.cuEventRecord(event, stream))
            state["done"] += 1
        ok(cu.cuStreamSynchronize(stream))

    state["thread"] = threading.Thread(target=work, daemon=True)
    state["thread"].start()


def done():
    return state["done"]


def stop_working():
    state["stop"].set()
    state["thread"].join()


def wait_for_progress(agent, launches=20):
    before = agent.call(done)
    eventually(lambda: agent.call(done) >= before + launches)


@pytest.fixture
def owner_and_borrower(tranche):
    owner = tenant(tranche, "owner", "--priority", "latency", "--compute", "60%")
    return owner, tenant(tranche, "borrower", "--priority", "batch")


def test_idle_sms_are_lent_and_taken_back(tranche, owner_and_borrower):
    owner, borrower = owner_and_borrower
    for _ in range(2):
        eventually(lambda: len(borrower.call(sms)) == 132)
        eventually(lambda: not tranche.status("owner")["active"])
        owner.call(occupy)
        eventually(lambda: on_gpu(tranche, "borrower")["sms"] == 52)
        eventually(lambda: len(borrower.call(sms)) == 52 and tranche.status("owner")["active"])
        owner.call(release)
    assert tranche.status("borrower")["unfencedLaunches"] == 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_owner_that_is_killed_or_stopped_holds_nothing(tranche, number):
    owner = tenant(tranche, "owner", "--compute", "60%", "--priority", "latency")
    borrower, process = tenant(tranche, "borrower", "--priority", "batch"), tranche.agent_in("owner")
    process.call(gpu.start)
    process.call(occupy)
    eventually(lambda: len(borrower.call(sms)) == 52)
    os.kill(process.pid, number)
    eventually(lambda: len(borrower.call(sms)) == 132)
    if number == signal.SIGSTOP:
        os.kill(process.pid, signal.SIGKILL)
    assert len(owner.call(sms)) == 132


def test_busy_owners_have_disjoint_sms(tranche):
    small, large = tenant(tranche, "small", "--compute", "25%"), tenant(tranche, "large", "--compute", "75%")
    for agent in (small, large):
        agent.call(keep_working)
    eventually(lambda: [len(agent.call(sms)) for agent in (small, large)] == [32, 100])
    assert eventually(lambda: not set(small.call(sms)) & set(large.call(sms)))
    large.call(stop_working)
    eventually(lambda: len(small.call(sms)) == 132)
    small.call(stop_working)


def test_spare_sms_follow_the_tenants_weights(tranche):
    configure(tranche, "tenants: {heavy: {weight: 2}}")
    agents = [tenant(tranche, "heavy", "--tenant", "heavy"), tenant(tranche, "light")]
    for agent in agents:
        agent.call(occupy)
    eventually(lambda: [on_gpu(tranche, name)["sms"] for name in ("heavy", "light")] == [92, 40])
    for agent in agents:
        agent.call(release)


def test_operator_sets_the_borrowers_window(tranche):
    configure(tranche, "borrowersWindow: 0ms")
    assert "borrowersWindow: a window is from 1ms to 1s" in the_line(tranche.cli("get", "partitions"), 1)
    configure(tranche, "borrowersWindow: 20ms")
    tenant(tranche, "owner", "--priority", "latency")
    tenant(tranche, "borrower")
    assert struct.unpack_from("<I", (directory_of(tranche, "borrower") / "grant").read_bytes(), 104) == (20 * MS,)


def test_equals_are_never_fenced_or_held(tranche):
    agents = [tenant(tranche, name) for name in "ab"]
    for agent in agents:
        agent.call(keep_working)
    for agent, name in zip(agents, "ab", strict=True):
        wait_for_progress(agent)
        assert struct.unpack_from("<I", (directory_of(tranche, name) / "grant").read_bytes(), 12) == (0,)
    for agent in agents:
        agent.call(stop_working)


def test_activity_on_one_gpu_claims_the_request_on_all(make_tranche):
    tranche = make_tranche("h100x2")
    owner = tenant(tranche, "owner", "--gpus", "2", "--priority", "latency")
    tenant(tranche, "borrower", "--gpu", "1", "--priority", "batch")
    owner.call(occupy)
    eventually(lambda: on_gpu(tranche, "borrower")["sms"] == 68)
    eventually(lambda: on_gpu(tranche, "owner", 0)["busyPercent"])
    assert on_gpu(tranche, "owner", 1)["busyPercent"] == 0
    owner.call(release)


def test_resize_moves_a_running_program(tranche):
    agent = tenant(tranche, "job")
    for limit, count in (("40%", 52), ("25%", 32), ("100%", 132)):
        assert tranche.cli("resize", "job", "--compute-limit", limit).returncode == 0
        assert len(agent.call(sms)) == count


def use_a_context_of_its_own():
    ok(cu.cuInit(0))
    ok(cu.cuCtxCreate(None, 0, 0))


def test_work_that_no_fence_can_hold_is_held_by_time(tranche):
    stray = tranche.agent("--memory", "2Gi", "--name", "stray", "--priority", "batch")
    stray.call(use_a_context_of_its_own)
    stray.call(keep_working)
    owner = tenant(tranche, "owner", "--priority", "latency", "--compute", "60%")
    owner.call(occupy)
    eventually(lambda: on_gpu(tranche, "stray")["timeShare"] == "6.3%")
    assert tranche.status("stray")["unfencedLaunches"] > 0
    owner.call(release)
    assert tranche.cli("resize", "stray", "--compute-limit", "25%").returncode == 0
    eventually(lambda: on_gpu(tranche, "stray")["timeShare"] is None)
    before_s = tranche.status("stray")["throttledSeconds"]
    eventually(lambda: tranche.status("stray")["throttledSeconds"] > before_s + 1)
    eventually(lambda: on_gpu(tranche, "stray")["busyPercent"] < 35)
    stray.call(stop_working)


def test_use_is_busy_time_weighted_by_the_fence(tranche):
    agent = tenant(tranche, "job", "--compute-limit", "40%")
    eventually(lambda: tranche.status("job")["computeUsedPercent"] == 0)
    agent.call(occupy)
    used = eventually(lambda: (now := on_gpu(tranche, "job"))["busyPercent"] > 90 and now)
    assert used["computeUsedPercent"] == pytest.approx(used["busyPercent"] * 52 / 132, abs=0.2)
    agent.call(release)
    eventually(lambda: tranche.status("job")["computeUsedPercent"] == 0)


@pytest.mark.parametrize(("without", "flags"), [("", TIMESLICE), ("green", ()), ("mps", ())])
def test_partitions_that_cannot_be_fenced_take_turns(make_tranche, without, flags):
    tranche = make_tranche(env={"TRANCHE_SIM_WITHOUT": without})
    agents = [tenant(tranche, f"p{share}", "--compute", f"{share}%", *flags) for share in (25, 75)]
    for agent in agents:
        agent.call(keep_working)
    eventually(lambda: [on_gpu(tranche, name)["timeShare"] for name in ("p25", "p75")] == ["25%", "75%"])
    for agent in agents:
        wait_for_progress(agent)
    eventually(
        lambda: tranche.status("p25")["throttledSeconds"] > 1.3 * tranche.status("p75")["throttledSeconds"] > 0.2
    )
    agents[1].call(stop_working)
    eventually(lambda: on_gpu(tranche, "p25")["timeShare"] is None)
    agents[0].call(stop_working)


def test_batch_makes_progress_beside_a_request_of_the_whole_card(tranche):
    owner = tenant(tranche, "owner", "--compute", "100%", "--priority", "latency", *TIMESLICE)
    batch = tenant(tranche, "batch", "--priority", "batch", *TIMESLICE)
    owner.call(occupy)
    batch.call(keep_working)
    eventually(lambda: tranche.status("batch")["throttledSeconds"] > 0.1)
    wait_for_progress(batch)
    owner.call(release)
    batch.call(stop_working)


def test_raising_a_time_limit_ends_the_pause(tranche):
    agent = tenant(tranche, "job", "--compute-limit", "1%", *TIMESLICE)
    agent.call(keep_working, 200 * MS)
    eventually(lambda: tranche.status("job")["throttledSeconds"] > 0.1)
    assert tranche.cli("resize", "job", "--compute-limit", "100%").returncode == 0
    wait_for_progress(agent, 2)
    assert tranche.status("job")["throttledSeconds"] < 8
    agent.call(stop_working)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_without_the_daemon_loans_fall_back_and_limits_stay(tranche, owner_and_borrower, number):
    owner, borrower = owner_and_borrower
    limited = tenant(tranche, "limited", "--compute-limit", "25%")
    eventually(lambda: len(borrower.call(sms)) == 132)
    daemon = daemon_pid(tranche)
    kill(daemon) if number == signal.SIGKILL else freeze(daemon)
    try:
        eventually(lambda: len(borrower.call(sms)) == 52)
        assert [len(agent.call(sms)) for agent in (owner, limited)] == [132, 32]
    finally:
        if number == signal.SIGSTOP:
            os.kill(daemon, signal.SIGCONT)
    tranche.get("partitions")
    eventually(lambda: len(borrower.call(sms)) == 132)
    owner.call(occupy)
    eventually(lambda: on_gpu(tranche, "borrower")["sms"] == 52)
    owner.call(release)


def test_without_the_daemon_nobody_stays_waiting_for_a_turn(tranche):
    agents = [tenant(tranche, name, "--compute", "50%", *TIMESLICE) for name in "ab"]
    for agent in agents:
        agent.call(keep_working)
    eventually(lambda: tranche.status("a")["throttledSeconds"] > 0.1)
    kill(daemon_pid(tranche))
    for agent in agents:
        # At one launch for each time-out, this would take far longer than the test allows.
        wait_for_progress(agent, 200)
        agent.call(stop_working)
    tranche.get("partitions")


def test_fence_of_an_earlier_release_on_the_timeslice_tier_is_kept(tranche):
    """That release's guest library knows no time limit."""
    agent = tenant(tranche, "old", "--compute-limit", "25%", *TIMESLICE)
    grant = directory_of(tranche, "old") / "grant"
    kill(daemon_pid(tranche))
    grant.chmod(0o600)
    with grant.open("r+b") as page:
        for offset, content in ((12, struct.pack("<I", 1)), (96, bytes(16)), (256 + 56, struct.pack("<Q", 0b1111))):
            os.pwrite(page.fileno(), content, offset)
    assert tranche.cli("resize", "old", "--compute-limit", "40%").returncode == 0
    assert len(agent.call(sms)) == 52


def run_rank(rank, path, steps, capture):
    """Each step folds a number into the rank's cell, and then meets the other rank on the device."""
    shared = os.open(path, os.O_RDWR)
    words = ctypes.c_uint32 * 2
    state["map"] = mapping = mmap.mmap(shared, 4096)
    host = ctypes.addressof(words.from_buffer(mapping))
    ok(cu.cuMemHostRegister(host, 4096, cu.CU_MEMHOSTREGISTER_DEVICEMAP))
    flags = int(ok(cu.cuMemHostGetDevicePointer(host, 0)))
    stream, side, cell = gpu.new_stream(), gpu.new_stream(), gpu.alloc(8)
    ok(cu.cuMemsetD8(cell, 0, 8))
    ok(cu.cuCtxSynchronize())
    gpu.kernel("step")
    for step in range(1, steps + 1):
        if capture and step % 10 == 0:
            graph = gpu.capture(side, lambda step=step: gpu.launch("step", side, cell, step, MS))
            ok(cu.cuGraphLaunch(ok(cu.cuGraphInstantiate(graph, 0)), stream))
        else:
            gpu.launch("step", stream, cell, step, MS)
        ok(cu.cuStreamWriteValue32(stream, flags + 4 * rank, step, 0))
        ok(cu.cuStreamWaitValue32(stream, flags + 4 * (1 - rank), step, 0))
    ok(cu.cuStreamSynchronize(stream))
    value = bytearray(8)
    ok(cu.cuMemcpyDtoH(value, cell, 8))
    return int.from_bytes(value, "little")


@pytest.mark.parametrize("tier", ["mps", "timeslice"])
def test_throttled_ranks_that_meet_after_every_step_finish(tranche, short_dir, tier):
    neighbour = tenant(tranche, "neighbour", "--compute", "50%", "--isolation", tier)
    ranks = [tenant(tranche, "ranks", "--compute-limit", "40%", "--isolation", tier), tranche.agent_in("ranks")]
    ranks[1].call(gpu.start)
    neighbour.call(keep_working)
    (short_dir / "meeting").write_bytes(bytes(4096))
    for rank, agent in enumerate(ranks):
        agent.send(run_rank, rank, str(short_dir / "meeting"), 300, rank == 0)
    expected = 0
    for step in range(1, 301):
        expected = (expected * 31 + step) % 2**64
    assert [agent.receive() for agent in ranks] == [expected, expected]
    if tier == "timeslice":
        assert tranche.status("ranks")["throttledSeconds"] > 0.2
    else:
        assert on_gpu(tranche, "ranks")["sms"] <= 52
    neighbour.call(stop_working)


def test_flood_of_notices_and_garbage_in_the_time_account_harm_no_neighbour(tranche, owner_and_borrower):
    owner, borrower = owner_and_borrower
    tenant(tranche, "noisy", "--priority", "batch")
    directory, stop = directory_of(tranche, "noisy"), threading.Event()
    with (directory / "ledger").open("r+b") as ledger:
        os.pwrite(ledger.fileno(), b"\xff" * 304, 40)

    def flood():
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.settimeout(5)
            while not stop.is_set():
                sender.sendto(struct.pack("<II", 1, 1), str(directory / "guest.sock"))

    thread = threading.Thread(target=flood)
    thread.start()
    try:
        owner.call(occupy)
        eventually(lambda: len(borrower.call(sms)) == 52)
        owner.call(release)
        eventually(lambda: len(borrower.call(sms)) == 132)
        assert eventually(lambda: tranche.status("noisy")["computeUsedPercent"] == 0)
    finally:
        stop.set()
        thread.join()
