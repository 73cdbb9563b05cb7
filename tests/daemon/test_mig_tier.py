"""Partitions in MIG instances, which are made and removed on demand."""

import os
import shutil

import pytest

from daemon.divided import Divided
from daemon.steps import daemon_pid, kill, reasons, the_line
from support import faults, gpu, marks, mig
from support.gpu import GiB
from support.manifests import applied, apply, partition, states, tenant
from support.tranche import eventually, processes_of

MIG = ("--isolation", "mig")


@pytest.fixture
def card(tranche):
    return Divided(tranche)


def test_a_run_gets_an_instance_and_leaves_the_card_as_found(tranche, card):
    job = card.busy("job", "--memory", "12Gi", *MIG)
    assert card.layout() == [("1g.20gb", 6)]
    assert (job.call(gpu.memory)["total"], job.call(marks.sms_now)) == (12 * GiB, 26)
    assert job.call(gpu.try_alloc, 12 * GiB) == gpu.OUT_OF_MEMORY
    assert job.call(gpu.nvml_uuids) == [card.instance("job")["uuid"]]
    assert "0/1g.20gb" in tranche.cli("get", "partitions").stdout
    assert tranche.cli("get", "instances").stdout.splitlines()[1].split()[-3:-1] == ["on-demand", "job"]
    assert "in MIG mode; use the mig-mps" in the_line(
        tranche.run("--memory", "1Gi", "--isolation", "mps", command=["true"]), 125
    )
    job.close()
    eventually(lambda: card.layout() is None)
    assert "Bypass" not in reasons(tranche)
    card.busy("whole", "--memory", "70Gi")
    assert tranche.status("whole")["isolation"] == "mps"


@pytest.mark.parametrize(
    ("model", "choices"),
    [
        (
            "a100-40",
            [("4Gi", "0%", "1g.5gb"), ("5Gi", "0%", "1g.10gb"), ("1Gi", "50%", "4g.20gb"), ("100%", "0%", "7g.40gb")],
        ),
        (
            "h100",
            [("10Gi", "0%", "1g.20gb"), ("1Gi", "25%", "2g.20gb"), ("1Gi", "50%", "4g.40gb"), ("50%", "0%", "3g.40gb")],
        ),
        ("h200", [("17Gi", "0%", "1g.35gb"), ("33Gi", "0%", "3g.71gb"), ("70Gi", "0%", "7g.141gb")]),
    ],
)
def test_the_profile_is_the_smallest_that_fits_usable_memory_and_compute(make_tranche, model, choices):
    card = Divided(make_tranche(model))
    for memory, compute, profile in choices:
        applied(card.tranche, partition("job", memory, compute=compute, isolation="mig"))
        assert card.instance("job")["profile"] == profile
        card.tranche.cli("delete", "job")


def test_small_instances_leave_room_for_a_large_one_and_a_full_card_names_its_holders(tranche, card):
    applied(tranche, *(partition(name, "1Gi", isolation="mig") for name in "abc"))
    applied(tranche, partition("large", "1Gi", compute="50%", isolation="mig"))
    assert card.layout() == [("4g.40gb", 0), ("1g.10gb", 4), ("1g.10gb", 5), ("1g.10gb", 6)]
    line = the_line(tranche.run("--memory", "1Gi", *MIG, command=["true"]), 125)
    assert '4g.40gb at slice 0 is held by "large"' in line and "without a drain" in line
    before = card.instance("large")
    applied(tranche, partition("waits", "15Gi", isolation="mig"))
    assert states(tranche)["waits"] == "Pending"
    for name in "abc":
        tranche.cli("delete", name)
    eventually(lambda: states(tranche)["waits"] == "Running")
    assert card.instance("large") == before


def test_a_card_that_is_not_handed_over_or_has_no_mig_is_left_alone(tranche, make_tranche):
    assert "list it under mig.gpus" in the_line(tranche.run("--memory", "1Gi", *MIG, command=["true"]), 125)
    assert "list it under mig.gpus" in the_line(apply(tranche, partition("job", "1Gi", isolation="mig")), 1)
    assert tranche.outsider().call(mig.mode) == [False, False]
    assert "has no MIG" in the_line(make_tranche("l4").run("--memory", "1Gi", *MIG, command=["true"]), 125)


def test_turning_the_mode_on_is_refused_beforehand_and_names_the_holders(tranche, card):
    card.busy("trainer", "--memory", "1Gi")
    card.admin.call(gpu.start)
    line = the_line(tranche.run("--memory", "1Gi", *MIG, command=["true"]), 125)
    assert 'takes a drain of "trainer" and programs outside Tranche (process ' in line
    assert card.admin.call(mig.mode) == [False, False]


def test_mps_on_other_cards_does_not_keep_a_card_from_being_divided(make_tranche):
    card = Divided(make_tranche("h100x2"), handed_over="[1]")
    trainer = card.busy("trainer", "--memory", "1Gi")
    card.busy("earlier", "--memory", "1Gi", "--gpu", "1").close()
    card.busy("job", "--memory", "1Gi", *MIG)
    assert (card.layout(0), card.layout(1)) == (None, [("1g.10gb", 6)])
    assert (card.tranche.status("trainer")["isolation"], trainer.call(marks.sms_now)) == ("mps", 132)


def test_instances_that_someone_else_made_are_used_as_they_are_without_root(make_tranche):
    tranche = make_tranche("a100-40")
    tranche.state_dir.mkdir(mode=0o700)
    admin = tranche.outsider()
    large, small = admin.call(mig.divide, ["3g.20gb", "1g.5gb"])
    tranche.env["TRANCHE_SIM_WITHOUT"] = "mig-rights"
    before = admin.call(mig.layout)
    job = tranche.agent("--memory", "1Gi", *MIG)
    assert job.call(gpu.nvml_uuids) == [small]
    job.close()
    slurms = tranche.agent("--memory", "1Gi", "--name", "given", env={"CUDA_VISIBLE_DEVICES": large})
    slurms.call(gpu.start)
    assert (slurms.call(marks.sms_now), tranche.status("given")["isolation"]) == (42, "mig-mps")
    assert "not handed over" in the_line(tranche.run("--memory", "30Gi", *MIG, command=["true"]), 125)
    assert admin.call(mig.layout) == before


def test_anothers_instance_is_neither_removed_nor_shared_with_its_user(tranche, card):
    (theirs,) = card.admin.call(mig.divide, ["1g.10gb"])
    tranche.outsider({"CUDA_VISIBLE_DEVICES": theirs}).call(gpu.start)
    before = card.layout()
    job = card.busy("job", "--memory", "1Gi", *MIG)
    assert card.instance("job")["uuid"] != theirs
    job.close()
    eventually(lambda: card.layout() == before)


def test_compute_instances_divide_one_tenants_instance(tranche, card):
    one_slice = {"gpus": {"profile": "1c.3g.40gb"}}
    applied(tranche, tenant("ads"), *(partition(name, "15Gi", **one_slice) for name in "ab"))
    applied(tranche, partition("theirs", "1Gi", "ads", **one_slice))
    a, b, theirs = (card.instance(name) for name in ("a", "b", "theirs"))
    assert a["id"] == b["id"] != theirs["id"] and a["uuid"] != b["uuid"]
    assert "is held by" in the_line(tranche.run("--memory", "15Gi", "--profile", "1c.3g.40gb", command=["true"]), 125)
    job = tranche.agent_in("b")
    job.call(gpu.start)
    assert job.call(marks.sms_now) == b["sms"] < 30


def test_mig_mps_shares_an_instance_within_a_tenant_with_caps_and_fences(tranche, card):
    applied(tranche, tenant("ads"))
    flags = ("--isolation", "mig-mps", "--profile", "3g.40gb", "--memory", "10Gi")
    first = card.busy("first", *flags, "--compute-limit", "13%")
    second = card.busy("second", *flags)
    theirs = card.busy("theirs", *flags, "--tenant", "ads")
    assert card.instance("first") == card.instance("second") != card.instance("theirs")
    assert (first.call(marks.sms_now), second.call(marks.sms_now)) == (16, 60)
    assert first.call(gpu.try_alloc, 10 * GiB) == gpu.OUT_OF_MEMORY
    assert "3g.40gb instance on GPU 0 has" in the_line(tranche.cli("resize", "first", "--memory", "35Gi"), 1)
    assert tranche.cli("resize", "first", "--memory", "20Gi").returncode == 0
    assert first.call(gpu.try_alloc, 10 * GiB) == 0

    faults.application_xid(card.sim, first.call(own_pid))
    eventually(lambda: "second" not in states(tranche))
    assert theirs.call(marks.sms_now) == 60
    assert not {"MpsFault", "MpsNotAttached"} & set(reasons(tranche, "theirs"))


def test_an_owner_takes_memory_back_from_a_borrower_in_its_instance(tranche, card):
    flags = ("--isolation", "mig-mps", "--profile", "1g.10gb")
    borrower = card.busy("borrower", *flags, "--memory", "1Gi", "--memory-limit", "9Gi")
    owner = card.busy("owner", *flags, "--memory", "8Gi")
    borrower.call(gpu.alloc, 2 * GiB)
    assert owner.call(gpu.try_alloc, 7 * GiB) == 0
    eventually(lambda: states(tranche)["borrower"] == "Suspended")


def test_seven_instances_of_four_take_28_workloads_by_turns(make_tranche):
    card = Divided(make_tranche("a100-40"))
    applied(card.tranche, *(partition(f"job{n}", "1100Mi", isolation="timeslice") for n in range(29)))
    assert list(states(card.tranche).values()) == ["Running"] * 28 + ["Pending"]
    assert card.layout() == [("1g.5gb", start) for start in range(7)]


@pytest.mark.parametrize("fault", [faults.fail_mig_create, faults.fail_mig_part])
def test_an_instance_that_cannot_be_made_leaves_nothing_behind(tranche, card, fault):
    fault(card.sim)
    assert "the card is as it was" in the_line(tranche.run("--memory", "1Gi", *MIG, command=["true"]), 125)
    assert card.layout() is None
    fault(card.sim)
    assert "the driver has no room" in applied(tranche, partition("job", "1Gi", isolation="mig"))
    eventually(lambda: states(tranche)["job"] == "Running")


@pytest.mark.parametrize("way", ["change", "declare again", "run"])
def test_the_pause_after_a_failure_ends_with_the_partition_that_failed(tranche, card, way):
    faults.fail_mig_create(card.sim)
    assert "the driver has no room" in applied(tranche, partition("job", "1Gi", isolation="mig"))
    if way != "change":
        assert tranche.cli("delete", "job").returncode == 0
    if way == "run":
        result = tranche.run("--name", "job", "--memory", "2Gi", "--wait", *MIG, command=["true"])
        assert result.returncode == 0
        said = result.stderr
    else:
        said = applied(tranche, partition("job", "2Gi", isolation="mig"))
        assert states(tranche)["job"] == "Running"
    assert "the driver has no room" not in said


def test_a_partition_that_cannot_have_mps_in_its_instance_leaves_the_card_in_peace(make_tranche):
    card = Divided(make_tranche(env={"TRANCHE_SIM_WITHOUT": "mps"}))
    assert "asks for MPS" in applied(card.tranche, partition("job", "2Gi", isolation="mig-mps"))
    for n in range(5):  # each of these serves the queue
        applied(card.tranche, tenant(f"t{n}"))
    assert reasons(card.tranche).count("MigChanged") <= 6


def test_an_idle_mps_server_does_not_keep_anothers_instance(tranche):
    card = Divided(tranche, handed_over=None)
    card.admin.call(mig.divide, ["1g.10gb"])
    job = card.busy("job", "--memory", "1Gi")
    assert "1g.10gb instance with 16 of 132 SMs" in tranche.status("job")["warnings"][0]
    job.close()
    eventually(lambda: not list((tranche.state_dir / "mps").glob("*MIG*")))
    card.admin.call(mig.destroy, card.admin.call(mig.layout)[0]["id"])
    assert card.layout() == []


@pytest.mark.parametrize("handed_over", ["all", None])
def test_an_mps_daemon_whose_pipes_were_deleted_does_not_keep_its_instance(tranche, handed_over):
    card = Divided(tranche, handed_over)
    if not handed_over:
        card.admin.call(mig.divide, ["1g.10gb"])
    job = card.busy("job", "--memory", "1Gi", "--isolation", "mig-mps")
    (pipes,) = tranche.state_dir.glob("mps-pipes-*")
    shutil.rmtree(pipes)
    job.close()
    eventually(lambda: not any("nvidia-cuda-mps" in command for command in processes_of(tranche.state_dir).values()))
    if handed_over:
        eventually(lambda: card.layout() is None)


def test_a_quota_counts_what_a_partition_keeps_from_others(tranche, card):
    applied(tranche, tenant("ads", quota={"memory": "15Gi", "compute": "20%"}))
    for spec in ({"gpus": {"profile": "7g.80gb"}}, {"gpus": {"profile": "7g.80gb"}, "isolation": "mig-mps"}):
        assert "of its quota" in the_line(apply(tranche, partition("greedy", "1Gi", "ads", **spec)), 1)
    whole_card = partition("greedy", "1Gi", "ads", trust="untrusted", isolation="timeslice")
    assert "of its quota" in the_line(apply(tranche, whole_card), 1)
    applied(tranche, partition("first", "1Gi", "ads", isolation="mig"))
    assert tranche.cli("resize", "first", "--memory", "9Gi", "--compute", "10%").returncode == 0
    assert tranche.get("tenants", "ads")[0]["status"]["memoryReservedBytes"] == 9984 * gpu.MiB
    assert "of its quota" in the_line(apply(tranche, partition("second", "1Gi", "ads", isolation="mig")), 1)


def test_a_removal_that_fails_is_tried_again(tranche, card):
    faults.fail_mig_destroy(card.sim)
    assert tranche.run("--memory", "1Gi", *MIG, command=["true"]).returncode == 0
    eventually(lambda: card.layout() is None)
    assert "MigFailed" in reasons(tranche)


def test_the_next_daemon_keeps_busy_instances_and_knows_which_are_its_own(tranche, card):
    job = card.busy("job", "--memory", "2Gi", "--isolation", "mig-mps", "--compute-limit", "6%")
    before = card.instance("job")
    kill(daemon_pid(tranche))
    assert (card.instance("job"), job.call(marks.sms_now)) == (before, 8)
    card.busy("second", "--memory", "2Gi", "--isolation", "mig-mps").close()
    job.close()
    eventually(lambda: card.layout() is None)


def test_a_declared_partition_gets_its_instance_again_when_the_card_has_forgotten_it(tranche, card):
    applied(tranche, partition("job", "30Gi", isolation="mig"))
    before = card.layout()
    kill(daemon_pid(tranche))
    faults.reboot(card.sim)
    card.admin = tranche.outsider()
    assert card.layout() is None
    tranche.get("tenants")
    eventually(lambda: card.layout() == before and states(tranche)["job"] == "Running")
    assert tranche.agent_in("job").call(gpu.try_start) == 0


@pytest.mark.parametrize("model", ["a100-40", "h100", "h200"])
def test_profiles_are_the_drivers(make_tranche, model):
    tranche = make_tranche(model)
    (report,) = tranche.get("gpus")
    ours = {one["name"]: [one["id"], one["sms"], one["starts"]] for one in report["status"]["mig"]["profiles"]}
    assert ours == tranche.outsider().call(drivers_profiles)
    assert len(tranche.cli("get", "profiles").stdout.splitlines()) > len(ours) >= 7


def own_pid():
    return os.getpid()


def drivers_profiles():
    with mig.card() as device:
        return {
            name: [one.id, one.multiprocessorCount, [start for start, _ in mig.placements_of(device, one)]]
            for name, one in mig.profiles_of(device).items()
        }
