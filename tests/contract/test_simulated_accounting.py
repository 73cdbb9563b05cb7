"""The card's own figures, which only a card that nobody else uses can show, and their survival of killed processes."""

import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cuda.bindings import driver as cu

from contract.card import GIB, MIB, POSIX_FD, error, map_handle, ok, read, vmm_properties, write
from contract.process import Process

CONTEXT, UNATTRIBUTED = 518 * MIB, 6 * MIB
NEW_NAMESPACES = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]


def hold(card, size):
    card.start()
    return error(cu.cuMemAlloc(size))


def figures(card):
    return card.used(), card.processes()


def test_the_h100s_measured_sizes(card):
    assert figures(card) == (CONTEXT + UNATTRIBUTED, {os.getpid(): CONTEXT})
    card.green(card.groups()[0][:1])
    assert card.held() == CONTEXT + 6 * MIB
    ok(cu.cuCtxSetLimit(cu.CUlimit.CU_LIMIT_STACK_SIZE, 4096))
    assert card.held() == CONTEXT + (6 + 794) * MIB
    shape = cu.CUDA_ARRAY_DESCRIPTOR()
    shape.Width, shape.Height, shape.NumChannels, shape.Format = 4100, 4100, 1, cu.CUarray_format.CU_AD_FORMAT_FLOAT
    ok(cu.cuArrayCreate(shape))
    assert card.held() == CONTEXT + (6 + 794 + 68) * MIB


def test_the_whole_card_can_be_allocated_and_no_more(card):
    free = ok(cu.cuMemGetInfo())[0] // (2 * MIB) * (2 * MIB)
    last = int(ok(cu.cuMemAlloc(free))) + free - 4
    write(last, b"edge")
    assert read(last, 4) == b"edge"
    assert error(cu.cuMemAlloc(1)) == "OUT_OF_MEMORY"


def test_managed_memory_is_on_the_card_once_it_is_touched(card):
    before = card.used()
    address = ok(cu.cuMemAllocManaged(GIB, 1))
    assert card.used() == before
    ok(cu.cuMemsetD8(address, 1, 32 * MIB))
    assert card.used() - before == (32 + 64) * MIB
    ok(cu.cuMemFree(address))
    assert card.used() - before == 64 * MIB


def import_and_close(card, fd):
    ok(cu.cuInit(0))
    map_handle(ok(cu.cuMemImportFromShareableHandle(fd, POSIX_FD)), GIB)
    os.close(fd)


def test_a_descriptor_or_an_importer_without_a_context_keeps_memory_on_the_card_as_nobodys(card):
    used, processes = figures(card)
    handle = ok(cu.cuMemCreate(GIB, vmm_properties(), 0))
    fd = int(ok(cu.cuMemExportToShareableHandle(handle, POSIX_FD, 0)))
    assert card.used() == used + GIB
    ok(cu.cuMemRelease(handle))
    assert figures(card) == (used + GIB, processes)
    with Process(os.environ, pass_fds=[fd]) as importer:
        os.close(fd)
        importer.call(import_and_close, fd)
        assert figures(card) == (used + GIB, processes)
        importer.kill()
    assert figures(card) == (used, processes)


def test_a_killed_process_frees_its_memory_at_once(spawn):
    first, second = spawn(), spawn()
    assert (first.call(hold, 70 * GIB), second.call(hold, 70 * GIB)) == ("SUCCESS", "OUT_OF_MEMORY")
    first.kill()
    assert second.call(hold, 70 * GIB) == "SUCCESS"
    assert second.call(figures)[1] == {second.pid: CONTEXT + 70 * GIB}


def own_pid(card):
    return os.getpid()


def test_pids_are_those_of_the_askers_namespace(spawn):
    if subprocess.run([*NEW_NAMESPACES, "true"], capture_output=True).returncode != 0:
        pytest.skip("this host does not allow user namespaces")
    inside, outside = spawn(prefix=NEW_NAMESPACES), spawn()
    inside.call(hold, GIB)
    outside.call(hold, 2 * GIB)
    used = 3 * GIB + 2 * (CONTEXT + UNATTRIBUTED)
    assert inside.call(figures) == (used, {inside.call(own_pid): CONTEXT + GIB})
    with open(f"/proc/{inside.pid}/task/{inside.pid}/children") as children:
        host_pid = int(children.read())
    assert outside.call(figures) == (used, {host_pid: CONTEXT + GIB, outside.pid: CONTEXT + 2 * GIB})


def fork(run):
    pid = os.fork()
    if pid == 0:
        try:
            run()
        finally:
            os._exit(1)
    return pid


def kill(pids):
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    return [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids]


def race_for_memory(card, processes, size):
    cu.cuDriverGetVersion()
    (go, start), (results, report) = os.pipe(), os.pipe()

    def compete():
        os.read(go, 1)
        os.write(report, bytes([int(cu.cuInit(0)[0] or cu.cuMemCreate(size, vmm_properties(), 0)[0]) % 256]))
        signal.pause()

    pids = [fork(compete) for _ in range(processes)]
    try:
        os.write(start, bytes(processes))
        return [os.read(results, 1)[0] for _ in pids], card.used()
    finally:
        kill(pids)


def test_300_processes_that_start_at_once_get_exactly_what_fits(spawn):
    results, used = spawn().call(race_for_memory, 300, GIB)
    assert sorted(results) == [0] * 79 + [cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY] * 221
    assert used == 79 * GIB


def kill_at_random_moments(card, rounds):
    def churn():
        card.start()
        while True:
            address = ok(cu.cuMemAlloc(60 * GIB))
            ok(cu.cuIpcGetMemHandle(address))
            ok(cu.cuMemFree(address))

    cu.cuDriverGetVersion()
    moments = random.Random(1)
    for _ in range(rounds):
        pid = fork(churn)
        time.sleep(moments.uniform(0, 0.01))
        assert kill([pid]) == [-signal.SIGKILL], "it failed, so its predecessor's memory was still counted"
    return figures(card)


def test_a_kill_at_any_moment_leaves_nothing_behind(spawn):
    assert spawn().call(kill_at_random_moments, 200) == (0, {})


def test_100000_allocations_and_frees_on_8_threads_leave_nothing_behind(card):
    def churn(seed):
        ok(cu.cuCtxSetCurrent(card.context))
        choices, held = random.Random(seed), []
        for _ in range(100_000 // 16):
            held.append(ok(cu.cuMemAlloc(1 + choices.getrandbits(choices.randrange(8, 25)))))
            if len(held) > 100:
                ok(cu.cuMemFree(held.pop(choices.randrange(len(held)))))
        for address in held:
            ok(cu.cuMemFree(address))

    before = figures(card)
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(churn, range(8)))
    assert figures(card) == before
