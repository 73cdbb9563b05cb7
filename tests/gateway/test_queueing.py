"""The queue, end to end. tests/gateway/scheduler_test.cpp has its policy under load."""

from daemon.steps import hold, reasons
from support.gateway import declared
from support.manifests import apply, tenant
from support.tranche import eventually


def test_a_contended_model_is_shared_by_weight_and_by_tokens(gateway):
    gateway.admin.applied(tenant("a", weight=2))
    engine = gateway.serve(tenants=["a", "b"], maxConcurrent=1)
    gateway.client(admin=True).hold()
    engine.await_running(1)
    calls = [gateway.a.send(tag="a", max_tokens=393) for _ in range(20)]
    calls += [gateway.b.send(tag="b", max_tokens=93) for _ in range(40)]
    gateway.await_traffic("a", waiting=20)
    gateway.await_traffic("b", waiting=40)
    engine.release("all")
    assert all(call.json() for call in calls)
    assert 9 <= engine.tags()[1:31].count("a") <= 11
    assert engine.state()["peak"] == 1


def test_defer_serves_the_timely_first_and_the_late_after(gateway):
    engine = gateway.serve(maxConcurrent=1, slo={"ttft": "1ms"})
    gateway.a.hold()
    engine.await_running(1)
    late = gateway.a.send(tag="late")
    gateway.await_traffic(waiting=1)
    gateway.offer(engine.url, maxConcurrent=1, slo={"ttft": "1m"})
    timely = gateway.a.send(tag="timely")
    gateway.await_traffic(waiting=2)
    engine.release("all")
    assert late.json() == timely.json()
    assert engine.tags()[1:] == ["timely", "late"]


def test_k18_a_refusal_for_want_of_room_says_when_to_try_again(gateway):
    engine = gateway.serve()
    gateway.a.hold()
    engine.await_running(1)
    for terms, expected in [
        ({"overload": "reject"}, (429, "overloaded")),
        ({"overload": "reject", "slo": {"ttft": "20ms"}}, (429, "overloaded")),
        ({"maxWait": "20ms"}, (503, "overloaded")),
        ({"maxQueued": 0}, (429, "queue_full")),
    ]:
        gateway.offer(engine.url, maxConcurrent=1, **terms)
        call = gateway.a.send()
        assert call.error() == expected
        assert int(call.response.headers["Retry-After"]) >= 1
    assert (gateway.traffic()["refused"], len(engine.tags())) == (4, 1)


def test_replicas_are_filled_one_at_a_time(gateway):
    first, second = gateway.serve("first", maxConcurrent=3), gateway.serve("second", maxConcurrent=3)
    for count in range(1, 8):
        gateway.a.hold()
        first.await_running(min(count, 3))
        second.await_running(min(max(count - 3, 0), 3))
    gateway.await_traffic(running=6, waiting=1)


def test_a_model_that_is_deleted_answers_those_who_wait(gateway):
    engine = gateway.serve(maxConcurrent=1)
    running = gateway.a.hold()
    engine.await_running(1)
    waiting = gateway.a.send()
    gateway.await_traffic(waiting=1)
    gateway.offer(engine.url, models=["renamed"], maxConcurrent=1)
    assert waiting.error() == (404, "model_not_found")
    assert gateway.tranche.cli("delete", "engine").returncode == 0
    engine.release("all")
    assert running.events()[-1] == "[DONE]"
    eventually(lambda: gateway.a.models() == [])


def test_a_missed_tpot_target_takes_sms_back_and_room_lends_them_again(gateway, tranche):
    def boost():
        return tranche.status("engine")["gpus"][0].get("boostSms", 0)

    gateway.admin.applied(declared(slo={"tpot": "1ms"}, spec={"priority": "latency", "compute": "60%"}))
    hold(tranche, "--memory", "1Gi", "--priority", "batch")
    slow = gateway.a.send(stream=True, max_tokens=100_000, script={"tpot": 0.01})
    eventually(lambda: boost() and "Boosted" in reasons(tranche, "engine"))
    slow.close()
    eventually(lambda: boost() == 0)


def test_apply_warns_where_no_gateway_would_serve_the_model(tranche):
    assert "serve --listen" in apply(tranche, declared(owner="default")).stderr
