"""A guest attaches by itself, from anywhere, and turns CUDA off where it cannot read its limits."""

import select
import shutil
import struct
import subprocess

import pynvml
import pytest
from cuda.bindings import driver as cu

from support import gpu
from support.gpu import OUT_OF_MEMORY, GiB, MiB
from support.pages import MPS
from support.tranche import eventually

NOT_PERMITTED = cu.CUresult.CUDA_ERROR_NOT_PERMITTED

DAMAGE = {
    "No such file or directory": lambda pages: (pages.directory / "grant").unlink(),
    "/: No such file": lambda pages: shutil.rmtree(pages.directory),
    "the file is too short": lambda pages: (pages.directory / "ledger").write_bytes(b"TRCLEDGR"),
    "the file is damaged": lambda pages: struct.pack_into("<I", pages.grant, 28, 17),
    "a newer Tranche": lambda pages: struct.pack_into("<I", pages.grant, 8, 2),
}


def nvml_code():
    try:
        gpu.nvml_used()
    except pynvml.NVMLError as error:
        return error.value
    return 0


@pytest.mark.parametrize("cause", DAMAGE)
def test_unreadable_limits_turn_cuda_off_with_one_line(pages, driver_env, start_agent, cause):
    DAMAGE[cause](pages)
    agent = start_agent(driver_env | pages.env)
    assert [agent.call(gpu.init), agent.call(gpu.init)] == [NOT_PERMITTED] * 2
    assert agent.call(gpu.try_alloc, MiB) != 0
    assert agent.call(nvml_code) == pynvml.NVML_ERROR_NO_PERMISSION
    (line,) = agent.stderr.splitlines()
    assert cause in line
    assert str(pages.directory) in line


def test_outside_any_partition_the_library_changes_nothing(pages, driver_env, start_agent):
    seen = []
    for env in (driver_env | {"LD_PRELOAD": pages.env["LD_PRELOAD"]}, driver_env):
        agent = start_agent(env)
        agent.call(gpu.start)
        seen.append((agent.call(gpu.try_alloc, 40 * GiB), agent.call(gpu.memory), agent.stderr))
        agent.close()
    assert seen[0] == seen[1]


@pytest.mark.contract
def test_client_that_missed_its_mps_server_is_stopped(make_pages, driver_env, start_agent, short_dir):
    env = driver_env | make_pages(tier=MPS).env | {"CUDA_MPS_PIPE_DIRECTORY": str(short_dir)}
    agent = start_agent(env)
    assert agent.call(gpu.init) == cu.CUresult.CUDA_ERROR_MPS_CONNECTION_FAILED
    assert agent.call(gpu.try_start) != 0
    assert "did not reach the MPS server" in agent.stderr


def test_held_gate_stops_new_work_until_it_opens(pages, guest):
    pages.hold(seconds=3600)
    guest.send(gpu.launch, "nothing", 0)
    assert select.select([guest.process.stdout], [], [], 0.3)[0] == []
    pages.release()
    guest.receive()


def test_hold_that_nobody_lifts_runs_out(pages, guest):
    pages.hold(seconds=0.2)
    assert guest.call(gpu.try_alloc, MiB) == 0


def test_garbage_in_the_ledger_cannot_lift_the_cap(pages, guest):
    pages.ledger[12:] = b"\xff" * (len(pages.ledger) - 12)
    assert guest.call(gpu.try_alloc, 5 * GiB) == OUT_OF_MEMORY
    assert 0 <= guest.call(gpu.memory)["free"] <= 4 * GiB


# As in a container: new PID and mount namespaces, no variable, and the directory at its fixed path.
UNSHARE = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount", "--mount-proc"]
CONTAINER = """
mount -t tmpfs none /run && mkdir -p /run/tranche/partition &&
mount --bind "$TRANCHE_PARTITION_DIR" /run/tranche/partition && unset TRANCHE_PARTITION_DIR && exec "$@"
"""


def test_guest_attaches_from_other_pid_and_mount_namespaces(tranche):
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine does not allow new namespaces")
    host = tranche.agent("--memory", "2Gi", "--name", "boxed", "--isolation", "timeslice")
    boxed = tranche.agent_in("boxed", prefix=[*UNSHARE, "sh", "-c", CONTAINER, "sh"])
    assert boxed.pid == 1

    boxed.call(gpu.start)
    boxed.call(gpu.alloc, GiB)

    assert boxed.call(gpu.try_alloc, GiB) == OUT_OF_MEMORY
    used = boxed.call(gpu.used)
    assert used == sum(size for _, size in tranche.outsider().call(gpu.nvml_processes))
    assert host.call(gpu.nvml_used) == tranche.status("boxed")["memoryUsedBytes"] == used
    boxed.close()
    eventually(lambda: tranche.status("boxed")["memoryUsedBytes"] == 0)
