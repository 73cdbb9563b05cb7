"""Models that sleep wake for their requests, and take turns where they do not fit together."""

import pytest

from daemon.steps import configure, daemon_pid, kill, reasons
from support.engines import in_state
from support.gateway import ENDPOINTS, Engine, Gateway, declared
from support.swap import suspend
from support.tranche import eventually


def sleepers(gateway, models, memory="60Gi", after="1h", **serving):
    """Declares an engine for each name and its model, and returns them once all have been ready."""
    spec = {"suspendAfter": after}
    manifests = [declared(name, spec=spec, models=[model], **serving) for name, model in models.items()]
    for manifest in manifests:
        manifest["spec"]["memory"] = memory
    gateway.admin.applied(*manifests)
    eventually(lambda: reasons(gateway.tranche).count("EngineReady") == len(models))
    return [Engine(gateway.tranche.status(name)["engine"]["port"]) for name in models]


def wakes(tranche, name):
    return reasons(tranche, name).count("Resumed")


@pytest.mark.parametrize("overload", ["defer", "reject"])
def test_k18_many_requests_are_held_for_one_wake_and_looking_wakes_nothing(tranche, gateway, overload):
    sleepers(gateway, {"x": "m"}, overload=overload, slo={"ttft": "1ms"})
    suspend(tranche, "x")
    assert gateway.a.models() == ["m"]
    assert gateway.a.request("GET", "/healthz").response.status == 200
    assert wakes(tranche, "x") == 0
    calls = [gateway.a.send(path=ENDPOINTS[index % 4]) for index in range(20)]
    assert [call.response.status for call in calls] == [200] * 20
    assert wakes(tranche, "x") == 1


def test_k18_requests_are_grouped_by_model_and_no_stream_is_cut(tranche, stack):
    configure(tranche, "suspendTurn: 10m")
    gateway = Gateway(tranche, stack)
    b, a = sleepers(gateway, {"b": "B", "a": "A"}, maxQueued=3)
    stream = gateway.a.hold(model="A", after=1)
    assert stream.event()
    for_b = []
    for _ in range(2):
        for_b.append(gateway.a.send("B"))
        assert gateway.a.send("A").json()["engine"] == "a"
    left = gateway.a.send("B", tag="left")
    eventually(lambda: gateway.traffic(model="B").get("waiting") == 3)
    overflow = gateway.a.send("B")
    assert (overflow.error(), "Retry-After" in overflow.response.headers) == ((429, "queue_full"), True)
    left.close()
    eventually(lambda: gateway.traffic(model="B")["cancelled"] == 1)
    assert "short" in in_state(tranche, "b", "Suspended", lambda status: status["suspension"]["stranded"])["reason"]

    a.release("all")
    assert stream.events()[-1] == "[DONE]"
    assert [call.json()["engine"] for call in for_b] == ["b", "b"]
    assert (b.tags(), wakes(tranche, "b"), wakes(tranche, "a")) == ([None, None], 1, 0)


def test_a_model_that_is_never_idle_gives_way_after_a_turn_with_its_requests_whole(tranche, stack):
    configure(tranche, "suspendTurn: 300ms")
    gateway = Gateway(tranche, stack)
    _, a = sleepers(gateway, {"b": "B", "a": "A"})
    stream = gateway.a.hold(model="A")
    a.await_running(1)
    waiting = gateway.a.send("B")
    eventually(lambda: "the gateway's requests" in tranche.status("a")["reason"])
    gateway.client(tenant="a")  # a new token has reached the gateway when it is issued, and so has all before it
    later = gateway.a.send("A")
    eventually(lambda: gateway.traffic(model="A")["waiting"] == 1)
    a.release("all")
    assert stream.events()[-1] == "[DONE]"
    assert (waiting.json()["engine"], later.json()["engine"]) == ("b", "a")
    assert (wakes(tranche, "b"), wakes(tranche, "a")) == (1, 1)


def test_a_model_keeps_its_place_if_those_who_waited_for_it_leave(tranche, stack):
    configure(tranche, "suspendTurn: 100ms")
    gateway = Gateway(tranche, stack)
    _, a = sleepers(gateway, {"b": "B", "a": "A"})
    gateway.a.hold(model="A"), a.await_running(1)
    waiting = gateway.a.send("B")
    eventually(lambda: tranche.status("a")["suspension"])
    waiting.close()
    assert gateway.a.send("A").json()["engine"] == "a"
    assert "Suspended" not in reasons(tranche, "a")


def test_a_spare_replica_sleeps_and_wakes_with_the_load(tranche, gateway):
    first, second = sleepers(gateway, {"x": "m", "y": "m"}, "1Gi", after="1s", maxConcurrent=1)
    for name in "xy":
        in_state(tranche, name, "Suspended")
    held = gateway.a.hold()
    first.await_running(1)
    assert tranche.status("y")["state"] == "Suspended"
    assert gateway.a.send().json()["engine"] == "y"
    in_state(tranche, "y", "Suspended")
    assert (tranche.status("x")["state"], len(second.tags())) == ("Running", 1)
    first.release("all")
    assert held.events()[-1] == "[DONE]"


def test_a_request_waits_for_the_next_daemon_to_wake_its_model(tranche, gateway):
    sleepers(gateway, {"x": "m"}, after="1s")
    in_state(tranche, "x", "Suspended")
    kill(daemon_pid(tranche))
    call = gateway.a.send()
    tranche.get("gpus")
    assert call.json()["engine"] == "x"
