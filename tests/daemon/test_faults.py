"""One tenant's failure, and a card's, on the simulated GPU."""

import pytest

from daemon.steps import alive, daemon_pid, kill, reasons, the_line
from support import faults, gpu
from support.engines import PROGRAM, PYTHON, ask, engine, in_state, ready
from support.manifests import applied, partition
from support.tranche import eventually


def messages(tranche, reason):
    events = [event["status"] for event in tranche.get("events")]
    return {event["partition"]: event["message"] for event in events if event["reason"] == reason}


def card_states(tranche):
    return [card["status"]["state"] for card in tranche.get("gpus")]


def on_gpu(index):
    return {"gpus": {"select": str(index)}}


@pytest.mark.parametrize("unheard", [None, "old driver", "dead daemon"])
def test_fault_under_mps_ends_its_clients_and_restarts_the_engines(make_tranche, unheard):
    tranche = make_tranche(env={"TRANCHE_SIM_WITHOUT": "xids"} if unheard == "old driver" else {})
    applied(tranche, engine("chat"), engine("apart", spec={"isolation": "timeslice"}), partition("empty", "1Gi"))
    hit, apart = ready(tranche, "chat"), ready(tranche, "apart")
    culprit = tranche.agent("--name", "culprit", "--memory", "2Gi")
    culprit.call(gpu.start)
    if unheard == "dead daemon":
        kill(daemon_pid(tranche))
    faults.application_xid(tranche.state_dir / "sim", culprit.pid)

    again = ready(tranche, "chat", 1)
    assert (alive(hit["pid"]), alive(culprit.pid)) == (False, False)
    assert (again["restarts"], ask(again, "/allocate/1")["allocated"]) == (1, 0)
    assert (ready(tranche, "apart"), ask(apart, "/allocate/1")["allocated"]) == (apart, 0)
    told = messages(tranche, "MpsFault")
    assert set(told) == {"chat", "culprit", None}
    assert 'it hit "chat", "culprit"' in told[None]
    eventually(lambda: "has spread through their MPS server" in culprit.stderr)
    assert card_states(tranche) == ["Ready"]
    assert tranche.status("chat")["isolation"] == "mps"


def test_engine_is_restarted_when_only_a_worker_without_its_variables_was_a_client(tranche):
    script = f"env -u TRANCHE_ENGINE_OF {PYTHON} -I {PROGRAM} $PORT 64; exit 0"
    applied(tranche, engine("chat", command=["sh", "-c", script]))
    faults.application_xid(tranche.state_dir / "sim", ask(ready(tranche, "chat"))["pid"])
    assert "GPU fault" in ready(tranche, "chat", 1)["lastExit"]


def test_application_xid_outside_mps_touches_nobody_else(tranche):
    applied(tranche, engine("chat"))
    before = ready(tranche, "chat")
    culprit = tranche.agent("--memory", "2Gi", "--isolation", "timeslice")
    culprit.call(gpu.start)
    faults.application_xid(tranche.state_dir / "sim", culprit.pid)
    assert "GPU 0 had Xid 31" in eventually(lambda: messages(tranche, "Xid"))[None]
    assert (ready(tranche, "chat"), ask(before, "/allocate/1")["allocated"]) == (before, 0)
    assert card_states(tranche) == ["Ready"]


@pytest.mark.parametrize("xid", [48, faults.OFF_THE_BUS])
def test_fatal_xid_withdraws_the_card_and_recovery_returns_it(make_tranche, xid):
    tranche = make_tranche("h100x2")
    spared = engine("spared", spec=on_gpu(1) | {"isolation": "timeslice"})
    applied(tranche, engine("pinned", "8Gi", spec=on_gpu(0)), engine("movable"), spared)
    before = {name: ready(tranche, name) for name in ("pinned", "movable", "spared")}
    assert tranche.status("movable")["gpus"][0]["index"] == 0
    faults.fatal_xid(tranche.state_dir / "sim", 0, xid)

    assert "cannot use GPU 0" in in_state(tranche, "pinned", "Pending", lambda status: status["reason"])["reason"]
    moved = in_state(tranche, "movable", "Running", lambda status: status["gpus"][0]["index"] == 1)
    assert ask(moved["engine"], "/allocate/1")["allocated"] == 0
    assert card_states(tranche) == ["Unavailable", "Ready"]
    assert "cannot use GPU 0" in the_line(tranche.run("--memory", "1Gi", "--gpu", "0", command=["true"]), 125)
    assert set(messages(tranche, "GpuFailed")) == {"pinned", "movable"}

    faults.recover(tranche.state_dir / "sim", 0)
    assert ask(ready(tranche, "pinned"), "/allocate/1")["allocated"] == 0
    assert card_states(tranche) == ["Ready", "Ready"]
    assert ready(tranche, "spared") == before["spared"]
    assert [reason for reason in reasons(tranche) if reason in ("GpuWithdrawn", "GpuRecovered")] == [
        "GpuWithdrawn",
        "GpuRecovered",
    ]


def test_card_that_failed_while_no_daemon_ran_is_withdrawn(make_tranche):
    tranche = make_tranche("h100x2")
    applied(tranche, engine("chat"))
    ready(tranche, "chat")
    kill(daemon_pid(tranche))
    faults.fatal_xid(tranche.state_dir / "sim", 0)
    assert card_states(tranche) == ["Unavailable", "Ready"]
    in_state(tranche, "chat", "Running", lambda status: status["gpus"][0]["index"] == 1)
