"""Partitions that wait for room."""

import pytest

from daemon.steps import daemon_pid, hold, kill, the_line
from support import gpu
from support.gpu import GiB
from support.manifests import applied, partition, states, tenant
from support.tranche import eventually


def running(tranche):
    return {name for name, state in states(tranche).items() if state == "Running"}


def wait_in_queue(tranche, name, *flags):
    process = tranche.start("--name", name, "--wait", *flags, command=["sh", "-c", "echo started; exec cat"])
    assert process.stderr.readline().startswith("tranche: waiting, since ")
    return process


def test_queue_is_served_by_priority_and_then_age_across_a_daemons_death(tranche):
    applied(tranche, partition("first", "50Gi"))
    applied(tranche, partition("batch", "50Gi", priority="batch"), partition("old", "50Gi"))
    run = wait_in_queue(tranche, "young", "--memory", "50Gi")
    applied(tranche, partition("urgent", "50Gi", priority="latency"))
    kill(daemon_pid(tranche))
    order = ["first", "urgent", "old", "young", "batch"]
    for name in order:
        eventually(lambda name=name: running(tranche) == {name})
        if name == "young":
            assert run.stdout.readline() == "started\n"
        assert tranche.cli("delete", name).returncode == 0


def test_small_partitions_do_not_pass_a_large_one_on_its_card(make_tranche):
    tranche = make_tranche("h100x2")
    applied(tranche, partition("a", "40Gi"), partition("b", "70Gi"), partition("large", "60Gi"))
    applied(tranche, partition("medium", "20Gi"), partition("small", "5Gi"))
    assert running(tranche) == {"a", "b", "small"}
    assert '"large" is ahead of it in the queue' in tranche.status("medium")["reason"]
    assert "is still waiting to start" in the_line(tranche.cli("exec", "large", "--", "true"), 125)
    assert tranche.cli("delete", "large").returncode == 0
    eventually(lambda: "medium" in running(tranche))


def test_one_that_waits_for_its_quota_holds_nobody_up(tranche):
    applied(tranche, tenant("team", quota={"partitions": 1}))
    first = hold(tranche, "--tenant", "team", "--memory", "1Gi")
    second = wait_in_queue(tranche, "second", "--tenant", "team", "--memory", "1Gi")
    assert tranche.run("--wait", "--memory", "1Gi", command=["true"]).returncode == 0
    first.terminate()
    assert second.stdout.readline() == "started\n"


def test_room_that_an_outsider_frees_is_noticed(tranche):
    tranche.get("gpus")
    outsider = tranche.outsider()
    outsider.call(gpu.start)
    block = outsider.call(gpu.alloc, 50 * GiB)
    assert "programs outside Tranche hold" in applied(tranche, partition("a", "50Gi"))
    outsider.call(gpu.free, block)
    eventually(lambda: running(tranche) == {"a"})


def test_waiting_partition_can_be_changed_to_fit(tranche):
    applied(tranche, partition("a", "50Gi"), partition("b", "50Gi"))
    assert "partition/b changed: Running" in applied(tranche, partition("b", "10Gi", priority="batch"))


def test_what_could_never_start_does_not_wait(tranche):
    assert "short" in the_line(tranche.run("--wait", "--memory", "100Gi", command=["true"]), 125)
    assert states(tranche) == {}


def test_run_that_gives_up_leaves_the_queue(tranche):
    applied(tranche, partition("a", "50Gi"))
    run = wait_in_queue(tranche, "b", "--memory", "50Gi")
    run.kill()
    run.wait()
    eventually(lambda: states(tranche) == {"a": "Running"})


@pytest.mark.parametrize("verb", [("delete", "b"), ("shutdown",)])
def test_run_is_told_when_its_wait_is_ended(tranche, verb):
    applied(tranche, partition("a", "50Gi"))
    run = wait_in_queue(tranche, "b", "--memory", "50Gi")
    assert tranche.cli(*verb).returncode == 0
    assert run.wait(30) == 125
    assert "b was removed while it waited" in run.stderr.read()


def test_card_that_is_kept_is_the_nearest_in_compute_too(make_tranche):
    tranche = make_tranche("h100x2")
    applied(tranche, partition("a", "1Gi", compute="90%"), partition("b", "9Gi", compute="40%"))
    applied(tranche, partition("urgent", "1Gi", compute="70%"), partition("later", "1Gi", compute="50%"))
    assert running(tranche) == {"a", "b"}
    assert tranche.cli("delete", "b").returncode == 0
    eventually(lambda: "urgent" in running(tranche))
