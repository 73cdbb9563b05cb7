"""The driver takes a little memory unasked. On a card that is full to the last MiB, nobody is harmed by that."""

import os
import select
import signal

import pytest

from daemon.steps import daemon_pid, reasons
from support import gpu, marks, swap
from support.gpu import MiB
from support.tranche import eventually, freeze


def test_owner_whose_allowance_predates_its_context_gets_all_of_its_request(tranche):
    borrower = tranche.agent("--name", "borrower", "--memory", "640Mi", "--memory-limit", "704Mi")
    assert borrower.call(gpu.fill_up) == 0
    unreserved = tranche.get("gpus")[0]["status"]["memoryUnreservedBytes"]
    owner = tranche.agent("--name", "owner", "--memory", f"{unreserved // MiB - 16}Mi")
    assert tranche.status("owner")["state"] == "Running"

    # The daemon's next round would count the context by itself.
    daemon = daemon_pid(tranche)
    freeze(daemon)
    owner.send(gpu.fill_up)
    select.select([owner.process.stdout], [], [], 2)
    os.kill(daemon, signal.SIGCONT)
    assert owner.receive() == 0
    assert "Repaying" in reasons(tranche, "borrower")


@pytest.mark.parametrize(("short", "wakes"), [(0, True), (2, False)])
def test_wake_leaves_the_room_that_admission_kept_for_contexts(tranche, short, wakes):
    sleeper = tranche.agent("--name", "sleeper", "--memory", "640Mi")
    sleeper.call(gpu.start)
    unreserved = tranche.get("gpus")[0]["status"]["memoryUnreservedBytes"]
    swap.suspend(tranche, "sleeper")
    owner = tranche.agent("--memory", f"{unreserved // MiB + short}Mi")
    owner.call(gpu.start)
    assert (tranche.cli("resume", "sleeper").returncode == 0) == wakes
    assert owner.call(gpu.fill_up) == 0
    if wakes:
        assert sleeper.call(gpu.fill_up) == 0
    owner.close()
    swap.resume(tranche, "sleeper")


def test_pending_shrink_is_no_loan_that_a_wake_could_call_in(tranche):
    job, sleeper = (tranche.agent("--name", name, "--memory", "704Mi") for name in ("job", "sleeper"))
    assert (job.call(gpu.fill_up), sleeper.call(gpu.fill_up)) == (0, 0)
    swap.suspend(tranche, "sleeper")
    unreserved = tranche.get("gpus")[0]["status"]["memoryUnreservedBytes"]
    owner = tranche.agent("--memory", f"{unreserved // MiB - 128}Mi")
    assert owner.call(gpu.fill_up) == 0
    assert "pending" in tranche.cli("resize", "job", "--memory", "576Mi").stdout

    assert "resumes by itself" in tranche.cli("resume", "sleeper").stderr
    assert reasons(tranche, "job") == ["Admitted", "Resized"]
    owner.close()
    swap.resume(tranche, "sleeper")


def spin():
    for _ in range(20):
        gpu.launch("spin", 0, 5_000_000)
    gpu.ok(gpu.cu.cuCtxSynchronize())


def test_fence_that_the_card_has_no_room_for_fails_no_launch(tranche):
    agent = tranche.agent("--name", "job", "--memory", "2Gi")
    agent.call(gpu.start)
    whole_card = agent.call(marks.sms_now)
    outsider = tranche.outsider()
    outsider.call(gpu.fill_up)
    assert tranche.cli("resize", "job", "--compute-limit", "25%").returncode == 0
    assert agent.call(marks.sms_now) == whole_card
    # The limit is kept by time instead.
    eventually(lambda: agent.call(spin) or tranche.status("job")["throttledSeconds"] > 0)
    outsider.close()
    eventually(lambda: agent.call(marks.sms_now) <= whole_card / 4)
