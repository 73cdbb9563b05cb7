"""What gets round the guest library is seen from outside, reported and stopped."""

import ctypes
import os
import re
import resource
import signal
import time
from pathlib import Path

import pytest

from daemon.steps import alive, daemon_pid, directory_of, hold, reasons
from support import gpu
from support.gpu import GiB
from support.tranche import eventually


def without_tranche(tranche):
    """A prefix that empties the environment of all but the simulated card."""
    keep = 'exec env -i LD_LIBRARY_PATH="$LD_LIBRARY_PATH" TRANCHE_SIMULATE="$TRANCHE_SIMULATE" "$@"'
    return ["sh", "-c", keep, "sh", f"TRANCHE_SIM_DIR={tranche.state_dir / 'sim'}"]


def allocate_unseen(size):
    """Looks the call up by version, which no preloaded dlsym sees."""
    libc = ctypes.CDLL("libc.so.6")
    libc.dlvsym.restype = ctypes.c_void_p
    libc.dlvsym.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p]
    versions = (b"GLIBC_2.34", b"GLIBC_2.17", b"GLIBC_2.2.5")
    real_dlsym = next(filter(None, (libc.dlvsym(libc._handle, b"dlsym", version) for version in versions)))
    lookup = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)(real_dlsym)
    address = lookup(ctypes.CDLL("libcuda.so.1")._handle, b"cuMemAlloc_v2")
    allocate = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)(address)
    return allocate(ctypes.byref(ctypes.c_uint64()), size)


def test_process_with_an_empty_environment_is_stopped_and_its_siblings_are_not(tranche):
    parent = tranche.agent("--memory", "2Gi", "--name", "job")
    stranger = tranche.outsider()
    for agent in (parent, stranger):
        agent.call(gpu.start)
    child = tranche.agent_in("job", prefix=without_tranche(tranche))
    child.send(gpu.start)

    assert child.process.wait() == -signal.SIGTERM
    assert f"stopping process {child.pid} " in child.stderr
    eventually(lambda: "without the guest library" in parent.stderr)
    assert reasons(tranche, "job") == ["Admitted", "Bypass"]
    assert [agent.call(gpu.try_alloc, GiB) for agent in (parent, stranger)] == [0, 0]


def test_daemon_that_ran_out_of_descriptors_harms_nobody_and_watches_again(tranche):
    parent = tranche.agent("--memory", "2Gi", "--name", "job")
    parent.call(gpu.start)
    child = tranche.agent_in("job", prefix=without_tranche(tranche))
    daemon = daemon_pid(tranche)
    usual = resource.prlimit(daemon, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon, resource.RLIMIT_NOFILE, (0, usual[1]))
    child.send(gpu.start)
    time.sleep(2)  # several of its rounds
    resource.prlimit(daemon, resource.RLIMIT_NOFILE, usual)

    assert child.process.wait(60) == -signal.SIGTERM
    assert (daemon_pid(tranche), reasons(tranche, "job")) == (daemon, ["Admitted", "Bypass"])
    assert parent.call(gpu.try_alloc, GiB) == 0


def test_run_gives_back_the_memory_in_which_it_read_a_long_history_for_a_warning(tranche):
    def own_kib():
        return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{job.process.pid}/status").read_text())[1])

    job = tranche.agent("--memory", "2Gi", "--name", "job")
    at_first = own_kib()
    for turn in range(600):
        assert tranche.cli("resize", "job", "--compute", f"{10 + turn % 2}%").returncode == 0
    tranche.agent_in("job", prefix=without_tranche(tranche)).send(gpu.start)
    eventually(lambda: "without the guest library" in job.stderr)
    eventually(lambda: own_kib() < at_first + 512)


def test_orphan_in_a_session_of_its_own_is_still_the_partitions(tranche):
    detach = ["sh", "-c", 'exec 3<&0; (setsid "$@" <&3 &); exec sleep 600', "sh"]
    orphan = tranche.agent("--memory", "2Gi", prefix=[*detach, *without_tranche(tranche)])
    orphan.send(gpu.start)
    eventually(lambda: not alive(orphan.pid))
    eventually(lambda: "without the guest library" in orphan.stderr)
    assert orphan.process.poll() is None
    orphan.process.terminate()


def test_partition_over_its_limit_loses_its_largest_process(tranche):
    modest = tranche.agent("--memory", "2Gi", "--name", "job")
    greedy = tranche.agent_in("job")
    for agent in (modest, greedy):
        agent.call(gpu.start)
    greedy.send(allocate_unseen, 2 * GiB)  # it may be stopped before it can answer
    assert greedy.process.wait(60) == -signal.SIGTERM
    assert "over its limit of 2 GiB" in greedy.stderr
    assert modest.call(gpu.try_alloc, GiB) == 0


@pytest.mark.parametrize("damage", [lambda file: file.truncate(0), lambda file: file.write(os.urandom(1 << 19))])
def test_damaged_ledger_ends_its_partition_and_nothing_else(tranche, damage):
    victim = hold(tranche, "--memory", "1Gi", "--name", "victim")
    hold(tranche, "--memory", "1Gi", "--name", "neighbour")
    daemon = daemon_pid(tranche)
    with (directory_of(tranche, "victim") / "ledger").open("r+b") as file:
        damage(file)

    assert victim.wait() == -signal.SIGTERM
    assert "cannot be enforced" in victim.stderr.read()
    assert [item["metadata"]["name"] for item in tranche.get("partitions")] == ["neighbour"]
    assert daemon_pid(tranche) == daemon
