"""A running partition's memory grows and shrinks, and nothing is stopped for it."""

import os
import struct
import time

import pytest

from daemon.steps import configure, daemon_pid, directory_of, hold, kill, reasons, the_line
from support import gpu
from support.gpu import OUT_OF_MEMORY, GiB, MiB
from support.tranche import eventually

# Longer than the watchdog tolerates a partition over its limit.
WATCHED_S = 2


@pytest.fixture
def job(tranche):
    agent = tranche.agent("--name", "job", "--memory", "4Gi")
    agent.call(gpu.start)
    return agent


def resize(tranche, *flags, name="job"):
    result = tranche.cli("resize", name, *flags)
    assert result.returncode == 0, result.stderr
    return result.stdout


def excess(tranche):
    return tranche.status("job")["gpus"][0]["memoryExcessBytes"]


def unreserved(tranche):
    return tranche.get("gpus")[0]["status"]["memoryUnreservedBytes"]


def test_growth_is_usable_at_once(tranche, job):
    assert job.call(gpu.try_alloc, 6 * GiB) == OUT_OF_MEMORY
    assert resize(tranche, "--memory", "8Gi") == "job now has a memory limit of 8Gi (simulated GPU)\n"
    assert job.call(gpu.memory)["total"] == 8 * GiB
    assert job.call(gpu.try_alloc, 6 * GiB) == 0
    assert "memory request 8Gi, limit 8Gi; it was request 4Gi" in tranche.cli("get", "events", "job").stdout
    time.sleep(WATCHED_S)
    assert reasons(tranche, "job") == ["Admitted", "Resized"]


def test_shrink_below_use_is_pending_and_can_be_undone(tranche, job):
    job.call(gpu.alloc, 2 * GiB)
    assert "is pending: it gets no more until it has freed 1.5 GiB" in resize(tranche, "--memory", "1Gi")
    assert job.call(gpu.memory) == {"free": 0, "total": GiB}
    assert job.call(gpu.try_alloc, 2 * MiB) == OUT_OF_MEMORY
    assert "a shrink is pending" in tranche.status("job")["reason"]
    assert "1 GiB (pending)" in tranche.cli("get", "partitions").stdout

    resize(tranche, "--memory", "4Gi")
    assert (excess(tranche), tranche.status("job")["reason"]) == (0, "")
    assert job.call(gpu.try_alloc, GiB) == 0


def launch_a_kernel():
    gpu.launch("nothing", 0)


@pytest.mark.parametrize("restart", [False, True])
def test_pending_shrink_stops_nothing_and_keeps_its_room_until_it_is_freed(tranche, job, restart):
    job.call(launch_a_kernel)
    block = job.call(gpu.alloc, 3 * GiB)
    before = unreserved(tranche)
    resize(tranche, "--memory", "1Gi")
    if restart:
        kill(daemon_pid(tranche))
    held = tranche.status("job")["memoryUsedBytes"]
    assert (excess(tranche), unreserved(tranche)) == (held - GiB, before + 4 * GiB - held)
    time.sleep(WATCHED_S)
    job.call(launch_a_kernel)
    assert "OverLimit" not in reasons(tranche, "job")

    job.call(gpu.free, block)
    assert (excess(tranche), unreserved(tranche)) == (0, before + 3 * GiB)
    assert job.call(gpu.try_alloc, GiB) == OUT_OF_MEMORY
    assert job.call(gpu.try_alloc, 256 * MiB) == 0
    grant = directory_of(tranche, "job") / "grant"
    eventually(lambda: struct.unpack_from("<Q", grant.read_bytes(), 256 + 88) == (0,))


def test_growth_takes_exactly_what_is_left_and_a_refusal_names_the_holders(tranche, job):
    hold(tranche, "--name", "big", "--memory", "70Gi")
    most = 4 * GiB + unreserved(tranche) + 6 * MiB
    line = the_line(tranche.cli("resize", "job", "--memory", most + 512 * MiB), 1)
    assert "512 MiB short" in line
    assert '"big" has 70 GiB' in line
    assert job.call(gpu.memory)["total"] == 4 * GiB
    resize(tranche, "--memory", most)
    assert unreserved(tranche) == 0


def test_growth_counts_against_the_quota_on_every_gpu(make_tranche):
    tranche = make_tranche("h100x2")
    configure(tranche, "tenants: {default: {quota: {memory: 10Gi}}}")
    hold(tranche, "--name", "job", "--memory", "4Gi", "--gpus", "2")
    assert "needs 12 GiB" in the_line(tranche.cli("resize", "job", "--memory", "6Gi"), 1)
    resize(tranche, "--memory", "5Gi")
    assert [each["memoryLimitBytes"] for each in tranche.status("job")["gpus"]] == [5 * GiB] * 2


def test_request_and_limit_change_apart_and_together_with_compute(tranche, job):
    resize(tranche, "--memory-limit", "6Gi", "--compute", "30%")
    spec = tranche.get("partitions", "job")[0]["spec"]
    assert (spec["memory"], spec["compute"]) == ({"request": "4Gi", "limit": "6Gi"}, {"request": "30%"})
    assert "above the limit" in the_line(tranche.cli("resize", "job", "--memory-limit", "2Gi", "--compute", "50%"), 2)
    assert tranche.get("partitions", "job")[0]["spec"] == spec


def test_grant_that_was_never_committed_is_taken_back_by_the_next_daemon(tranche, job):
    grant = directory_of(tranche, "job") / "grant"
    kill(daemon_pid(tranche))
    grant.chmod(0o600)
    with grant.open("r+b") as page:
        os.pwrite(page.fileno(), struct.pack("<Q", 8 * GiB), 256 + 48)
    job.call(gpu.alloc, 6 * GiB)
    assert excess(tranche) > 2 * GiB
    assert job.call(gpu.memory)["total"] == 4 * GiB


def test_full_card_has_no_room_for_many_small_steps(tranche, job):
    most = 4 * GiB + unreserved(tranche) + 6 * MiB
    resize(tranche, "--memory", most)
    assert "short" in the_line(tranche.cli("resize", "job", "--memory", most + 2 * MiB), 1)


def test_pending_shrink_still_counts_against_the_quota(tranche):
    configure(tranche, "tenants: {default: {quota: {memory: 20Gi}}}")
    agent = tranche.agent("--name", "job", "--memory", "16Gi")
    agent.call(gpu.start)
    agent.call(gpu.alloc, 15 * GiB)
    resize(tranche, "--memory", "1Gi")
    assert "quota" in the_line(tranche.run("--memory", "16Gi", command=["true"]), 125)
    resize(tranche, "--memory", "20Gi")
