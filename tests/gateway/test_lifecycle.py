"""Clients that leave or stall, and engines, daemons and gateways that die."""

import os
import signal
import socket
from pathlib import Path

import pytest

from daemon.steps import alive, configure, daemon_pid, kill, reasons
from support.engines import ready
from support.gateway import CHAT, ENDPOINTS, Engine, Gateway, declared
from support.http import message, needs_root, on_port, serving
from support.tranche import eventually, free_port


@pytest.fixture
def gateway(tranche, stack):
    """Some of these tests leave its port closed for a while."""
    return Gateway(tranche, stack, port=free_port())


def status_of(pid):
    return dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())


def test_k18_a_client_that_leaves_cancels_its_work_on_every_route(gateway):
    engine = gateway.serve(maxConcurrent=1)
    cases = [(path, stream, 0) for path in ENDPOINTS for stream in (False, True)] + [(p, True, 2) for p in ENDPOINTS]
    for done, (path, stream, tokens) in enumerate(cases, 1):
        call = gateway.a.send(path=path, stream=stream, script={"hold": "never", "hold_after": tokens})
        engine.await_running(1)
        assert all(call.event() for _ in range(tokens))
        queued = gateway.a.send(path=path, tag="queued")
        gateway.await_traffic(waiting=1)
        queued.close()
        gateway.await_traffic(waiting=0)
        call.close()
        eventually(lambda done=done: engine.state()["cancelled"] == done)
    assert gateway.a.send().json()
    assert "queued" not in engine.tags()
    assert gateway.traffic()["cancelled"] == 2 * len(cases)


def test_a_client_that_does_not_read_holds_the_engine_back_and_loses_nothing(gateway):
    engine = gateway.serve()
    call = gateway.a.send(stream=True, max_tokens=2000, script={"pad": 64 << 10})
    sent = [0]

    def stalled():
        assert gateway.a.send().json()
        sent.append(engine.state()["sent_bytes"])
        return sent[-1] > 0 and sent[-10:] == sent[-1:] * 10

    eventually(stalled)
    assert sent[-1] < 64 << 20
    assert int(status_of(gateway.pid)["VmHWM"].split()[0]) < 32 << 10
    assert sum(1 for _ in iter(call.event, None)) == 2002


@pytest.mark.parametrize("path", [CHAT, "/v1/responses"])
def test_an_engine_that_breaks_off_gives_an_error_and_frees_its_slot(gateway, path):
    gateway.serve(maxConcurrent=1, slo={"ttft": "1m"})
    for script in ({"die": "close"}, {"die": "tear"}, {"die": "close", "unframed": True}):
        *tokens, last = gateway.a.send(path=path, stream=True, script=script | {"die_after": 2}).events()
        assert (len(tokens), last["error"]["code"]) == (2, "engine_failed")
    assert gateway.a.send(path=path, script={"die": "close"}).error() == (502, "engine_failed")
    assert "error" not in gateway.a.send(path=path, stream=True, script={"unframed": True}).events()[-1]
    (last,) = gateway.a.send(path=path, stream=True, script={"pad": 5 << 20}).events()
    assert "over 4 MiB" in last["error"]["message"]
    assert gateway.a.send(path=path, stream=True, script={"die": "exit"}).events()[0]["error"]
    assert [gateway.traffic()[key] for key in ("running", "failed", "metTarget", "missedTarget")] == [0, 6, 1, 6]
    gone = eventually(lambda: (call := gateway.a.send(path=path)).response.status != 502 and call)
    assert (gone.error(), gone.response.headers["Retry-After"]) == ((503, "model_unavailable"), "1")


def test_requests_go_round_a_replica_that_is_down(gateway):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        gateway.offer(f"http://127.0.0.1:{closed.getsockname()[1]}", "first")
        gateway.serve("second", maxConcurrent=2)
        calls = [gateway.a.send() for _ in range(12)]
        assert {call.json()["engine"] for call in calls} == {"second"}


def test_requests_go_round_a_replica_that_is_still_loading(gateway):
    first = gateway.serve("first")
    gateway.serve("second")
    first.state("/loading")
    assert {gateway.a.send().json()["engine"] for _ in range(10)} == {"second"}
    assert first.tags()


def test_a_request_that_an_engine_has_worked_on_is_never_repeated(gateway):
    engine = gateway.serve()
    gateway.a.send().json()
    assert gateway.a.send(tag="once", script={"ttft": 0.4, "die": "close", "die_after": 1}).error()[0] == 502
    assert engine.tags().count("once") == 1


def test_requests_wait_for_an_engine_that_is_starting_but_not_for_one_that_has_failed(gateway, short_dir):
    manifest = declared()
    engine = manifest["spec"]["engine"]
    engine["command"] = [
        "sh",
        "-c",
        f'until [ -e {short_dir}/go ]; do sleep 0.05; done; exec "$@"',
        "-",
        *engine["command"],
    ]
    engine["restart"] = "never"
    gateway.admin.applied(manifest)
    calls = [gateway.a.send() for _ in range(20)]
    gateway.await_traffic(waiting=20)
    (short_dir / "go").touch()
    assert all(call.json() for call in calls)
    kill(ready(gateway.tranche, "engine")["pid"])
    eventually(lambda: (call := gateway.a.send()).error()[0] == 503 and "has failed" in call.message)


def test_a_replaced_engine_finishes_its_streams_while_the_new_one_takes_the_rest(gateway):
    gateway.admin.applied(declared())
    old = ready(gateway.tranche, "engine")
    stream = gateway.a.hold(after=1)
    stream.event()
    gateway.admin.applied(declared(env={"CHANGED": "1"}))
    new = Engine(ready(gateway.tranche, "engine")["port"])
    eventually(lambda: gateway.a.send().json() and new.state()["requests"])
    for _ in range(20):
        assert gateway.a.send().json()
    Engine(old["port"]).release("all")
    assert stream.events()[-1] == "[DONE]"
    eventually(lambda: not alive(old["pid"]))


def test_streams_and_new_requests_outlive_the_daemon(gateway, tranche):
    gateway.admin.applied(declared(overload="reject"))
    engine, pid = Engine(ready(tranche, "engine")["port"]), gateway.pid
    eventually(lambda: gateway.a.send().response.status == 200)
    stream = gateway.a.hold(after=1)
    stream.event()
    kill(gateway.daemon.pid)
    assert gateway.a.send().json()
    control = on_port(gateway.port).bearing(gateway.a.token)
    assert "daemon is not running" in message(control.call("GET", "/host"))

    tranche.get("partitions")
    assert all(gateway.a.send().json() for _ in range(20))
    assert control.call("GET", "/host")[1]["pid"] == daemon_pid(tranche)
    kill(daemon_pid(tranche))
    with serving(tranche, listen=f"127.0.0.1:{gateway.port}"):
        assert gateway.pid == pid
        assert gateway.client(tenant="a").send().json()
    engine.release("all")
    assert stream.events()[-1] == "[DONE]"


def test_other_flags_bring_another_gateway_and_the_old_one_finishes_its_streams(gateway, tranche):
    engine, old = gateway.serve(), gateway.pid
    stream = gateway.a.hold(after=1)
    stream.event()
    kill(gateway.daemon.pid, signal.SIGTERM)
    assert tranche.cli("serve", "--listen", "0.0.0.0:0").returncode == 2
    assert gateway.a.send().json()
    configure(tranche, "gateway: {maxBody: 1Mi}")
    (tranche.state_dir / "tenure.yaml").unlink(missing_ok=True)
    with serving(tranche, listen=f"127.0.0.1:{gateway.port}"):
        assert gateway.pid != old
        assert gateway.a.send(prompt="p" * (1 << 20)).error() == (413, "request_too_large")
        engine.release("all")
        assert stream.events()[-1] == "[DONE]"
        eventually(lambda: not alive(old))


def test_a_gateway_that_dies_is_started_again_and_a_shutdown_through_it_ends_it(gateway, tranche):
    gateway.serve()
    kill(first := gateway.pid)
    eventually(lambda: "GatewayRestarted" in reasons(tranche))
    eventually(lambda: gateway.a.send().response.status == 200)
    second, stream = gateway.pid, gateway.a.hold(after=1)
    stream.event()
    assert on_port(gateway.port).bearing(gateway.client(admin=True).token).call("POST", "/shutdown")[0] == 204
    eventually(lambda: not alive(second))
    assert first != second


@needs_root
def test_the_gateway_of_a_root_daemon_has_no_privileges(gateway):
    status = status_of(gateway.pid)
    assert (status["Uid"].split(), int(status["CapPrm"], 16), status["NoNewPrivs"].strip()) == (["65534"] * 4, 0, "1")
    assert os.stat(gateway.tranche.state_dir / "gateway").st_mode & 0o077 == 0


def test_one_peer_cannot_take_every_connection(tranche, stack):
    configure(tranche, "gateway: {maxConnections: 16}")
    gateway = Gateway(tranche, stack)
    crowd = on_port(gateway.port, source="127.0.0.2")
    held = [stack.enter_context(crowd.connect()) for _ in range(12)]
    with crowd.connect() as extra:
        assert b"Retry-After: 1\r\n" in extra.recv(4096)
    assert gateway.a.models() == []
    held.pop().close()
    eventually(lambda: crowd.call("GET", "/healthz")[0] == 200)
