"""What goes through the gateway, what does not, and who may call."""

import json
import socket
import ssl

import pytest

from daemon.steps import reasons
from daemon.test_tcp import certify
from support.gateway import CHAT, ENDPOINTS, Client, Gateway
from support.http import on_port
from support.manifests import tenant
from support.tranche import eventually


def test_every_route_carries_the_body_untouched_and_keeps_the_token_from_the_engine(gateway):
    engine = gateway.serve()
    body = '{ "unknown": {"model": "x", "n": [1.50, 1e2]},"model":"m" , "é": "\\u00e9"}'
    headers = {"Cookie": "c", "Accept-Encoding": "gzip", "X-Request-Id": "42"}
    for path in ENDPOINTS:
        assert gateway.a.request("POST", f"{path}?api-version=1", body.encode(), headers).json()["usage"]
        seen = engine.state()["requests"][-1]
        assert (seen["path"], seen["body"], seen["headers"]["x-request-id"]) == (f"{path}?api-version=1", body, "42")
        assert not {"authorization", "cookie", "accept-encoding"} & set(seen["headers"])


def test_tokens_arrive_as_they_are_made_and_are_counted(gateway):
    engine = gateway.serve(slo={"ttft": "1m", "tpot": "1m"})
    for path in (CHAT, "/v1/completions", "/v1/responses"):
        call = gateway.a.hold(path[4:], after=1, path=path, max_tokens=5)
        assert "é " in json.dumps(call.event(), ensure_ascii=False)
        engine.release(path[4:])
        assert len(call.events()) == (5 if path == "/v1/responses" else 6)
    gateway.a.send(max_tokens=3).json()
    traffic = gateway.traffic()
    assert [traffic[key] for key in ("completed", "inputTokens", "outputTokens", "attainmentPercent")] == [
        4,
        28,
        18,
        100,
    ]
    assert [traffic[key]["count"] for key in ("ttftMs", "tpotMs", "queueMs")] == [3, 3, 4]
    assert gateway.tranche.get("traffic", "m") == [traffic]
    assert gateway.tranche.cli("get", "traffic").stdout.splitlines()[1].split()[:5] == ["a", "m", "0", "0", "4"]
    assert on_port(gateway.port).bearing(gateway.b.token).items("/traffic") == []


def test_connections_are_kept_on_both_sides(gateway):
    engine = gateway.serve()
    connection = gateway.connect()
    gateway.a.send(connection=connection).json()
    first = connection.sock
    assert gateway.a.send(connection=connection, stream=True).events()[-1] == "[DONE]"
    assert gateway.a.send("other", connection=connection).error()[0] == 404
    assert gateway.a.request("GET", "/api/v1/host", connection=connection).json()["pid"] == gateway.daemon.pid
    assert first.fileno() == -1
    assert engine.state()["connections"] < 3


def test_a_tenant_sees_and_calls_only_what_is_open_to_it(gateway):
    own, other = gateway.serve("own"), gateway.serve("other", "b", models=["m", "org/open"], tenants=["b"])
    assert (gateway.a.models(), gateway.b.models()) == (["m"], ["m", "org/open"])
    assert (gateway.a.send().json()["engine"], gateway.b.send().json()["engine"]) == ("own", "other")
    hidden, absent = gateway.a.send("org/open"), gateway.a.send("org/none")
    assert hidden.error() == absent.error() == (404, "model_not_found")
    assert hidden.message.replace("open", "none") == absent.message
    assert gateway.a.request("GET", "/v1/models/org/open").error() == (404, "model_not_found")
    # Either owner's m could be there to collect an admin's prompts.
    assert gateway.client(admin=True).models() == ["org/open"]

    gateway.offer(other.url, "other", "b", models=["org/open"], tenants=["*"])
    assert gateway.a.send("org/open").json()["engine"] == "other"
    for spelling in ("org/open", "org%2Fopen"):
        assert gateway.a.request("GET", f"/v1/models/{spelling}").json()["owned_by"] == "b"
    assert len(own.state()["requests"]) == 1


def test_strangers_are_refused_before_their_body(gateway):
    engine = gateway.serve()
    forged = gateway.a.token[:-1] + ("0" if gateway.a.token[-1] != "0" else "1")
    for token in (None, "sk-123", forged):
        for path in [*ENDPOINTS, "/v1/models", "/v1/other"]:
            call = Client(gateway, token).request("POST", path, headers={"Content-Length": "1000"})
            assert call.error() == (401, "invalid_api_key")
            assert call.response.headers["WWW-Authenticate"] == "Bearer"
    assert Client(gateway, None).request("GET", "/health").json() == {"status": "ok"}
    assert engine.state()["requests"] == []


@pytest.mark.parametrize("how", ["revoke", "delete the tenant"])
def test_a_token_that_ends_takes_its_requests_with_it(gateway, how):
    engine = gateway.serve(tenants=["*"], maxConcurrent=1)
    running = gateway.b.hold(after=1)
    running.event()
    waiting = gateway.b.hold()
    gateway.await_traffic("b", waiting=1)
    command = ("token", "revoke", gateway.b.token) if how == "revoke" else ("delete", "tenant/b")
    assert gateway.tranche.cli(*command).returncode == 0
    assert gateway.b.send().error() == waiting.error() == (401, "invalid_api_key")
    assert [event["error"]["code"] for event in running.events()] == ["invalid_api_key"]
    assert gateway.a.send().json()
    assert len(engine.state()["requests"]) == 2
    gateway.admin.applied(tenant("b"))
    assert bool(gateway.traffic("b")) == (how == "revoke")


def test_bad_requests_name_their_cause_and_reach_no_engine_or_log(gateway):
    engine = gateway.serve(maxConcurrent=1)
    for body, says in [
        (b"", "no body"),
        (b'{"model": "m", "prompt": "SECRET', "byte 33"),
        (b'{"model": "m", "prompt": "SECRET\xff"}', "UTF-8"),
        (b'{"model": "m"} SECRET', "not valid JSON"),
        (b'["SECRET"]', "JSON object"),
        (b'"SECRET"', "JSON object"),
        (b'{"prompt": "SECRET"}', "`model`"),
        (b'{"model": ["m"]}', "`model`"),
        (b'{"model": "m", "mod\\u0065l": "other"}', "twice"),
        (b'{"model": "m", "x": ' + b"[" * 100_000, "nested over 128"),
    ]:
        call = gateway.a.request("POST", CHAT, body)
        assert call.error() == (400, "invalid_body"), body[:40]
        assert says in call.message
        assert "SECRET" not in call.message
    for method, path, headers, expected in [
        ("POST", CHAT, {"Content-Length": str(17 << 20)}, (413, "request_too_large")),
        ("POST", CHAT, {"X-Pad": "x" * 9000}, (431, "request_too_large")),
        ("POST", CHAT, {"Content-Length": "many"}, (400, "invalid_http")),
        ("POST", CHAT, {"Content-Encoding": "gzip"}, (415, "unsupported_encoding")),
        ("GET", CHAT, {}, (405, "method_not_allowed")),
        ("POST", "/v1/models", {}, (405, "method_not_allowed")),
        ("GET", "/v1/models/%zz", {}, (400, "invalid_url")),
        ("POST", "/v1/../api/v1/shutdown", {}, (404, "unknown_url")),
    ]:
        assert gateway.a.request(method, path, headers=headers).error() == expected
    endless = gateway.a.request("POST", CHAT, (b" " * (1 << 20) for _ in range(17)))
    assert endless.error() == (413, "request_too_large")
    assert engine.state()["requests"] == []

    assert gateway.a.send(prompt="SECRET").json()
    assert gateway.a.send(prompt="SECRET", script={"die": "close"}).error()[0] == 502
    files = [path for path in gateway.tranche.state_dir.parent.rglob("*") if path.is_file() and "sim" not in path.parts]
    assert gateway.tranche.state_dir / "gateway.log" in files
    assert [path for path in files if b"SECRET" in path.read_bytes()] == []


def test_large_bodies_pass_both_ways(gateway):
    engine = gateway.serve()
    reply = gateway.a.send(prompt="p" * (12 << 20), max_tokens=8, script={"pad": 1 << 20}).json()
    assert len(reply["choices"][0]["delta"]["content"]) == 8 * ((1 << 20) + 2)
    assert engine.state()["requests"][0]["size"] > 12 << 20
    assert (gateway.traffic()["inputTokens"], gateway.traffic()["outputTokens"]) == (7, 8)


def test_slow_and_old_clients_are_understood(gateway):
    gateway.serve()
    body = json.dumps({"model": "m", "stream": True})
    head = f"Authorization: Bearer {gateway.a.token}\r\nContent-Length: {len(body)}\r\n"
    with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in f"POST {CHAT} HTTP/1.0\r\n{head}\r\n{body}".encode():
            connection.send(bytes([byte]))
        assert connection.makefile("rb").read().endswith(b"\n\ndata: [DONE]\n\n")
    with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
        connection.sendall(f"POST {CHAT} HTTP/1.1\r\n{head}Expect: 100-continue\r\n\r\n".encode())
        assert connection.recv(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body.encode())
        assert connection.recv(12) == b"HTTP/1.1 200"


def test_engines_errors_come_in_openais_shape(gateway):
    gateway.serve(maxConcurrent=1)
    own = {"error": {"message": "too long", "type": "t", "param": "prompt", "code": "context_length_exceeded"}}
    for status, body, expected, says in [
        (400, own, (400, "context_length_exceeded"), "too long"),
        (500, "<html>down</html>", (500, "engine_error"), "<html>down"),
        (422, {"detail": "no"}, (422, "engine_error"), "detail"),
        (101, "", (502, "engine_failed"), "101"),
        (302, "", (502, "engine_error"), "302"),
        (401, own, (502, "engine_failed"), "apiKeyFile"),
    ]:
        call = gateway.a.send(stream=True, script={"status": status, "body": body})
        assert call.error() == expected
        assert says in call.message
    assert (gateway.traffic()["invalid"], gateway.traffic()["failed"]) == (2, 4)


def test_engine_gets_its_own_key_at_a_named_host_with_a_prefix(gateway, short_dir):
    engine, key = gateway.start_engine(), short_dir / "key"
    gateway.offer(f"http://localhost:{engine.port}/prefix/v1/", apiKeyFile=str(key))
    assert gateway.a.send().error() == (503, "model_unavailable")
    assert "NoApiKey" in reasons(gateway.tranche, "engine")
    key.write_text("sk-engine\n")
    eventually(lambda: gateway.a.send().response.status == 200)
    (seen,) = engine.state()["requests"]
    assert (seen["path"], seen["headers"]["authorization"]) == (f"/prefix{CHAT}", "Bearer sk-engine")


@pytest.mark.parametrize("trusted", [True, False])
def test_tls_to_the_gateway_and_from_it(make_tranche, stack, short_dir, trusted):
    certificate, key = certify(short_dir, "inner")
    context = ssl.create_default_context(cafile=certificate)
    inner = Gateway(make_tranche(), stack, ("--tls-cert", certificate, "--tls-key", key), context)
    inner.serve()
    assert len(inner.a.send(stream=True, max_tokens=64, script={"pad": 100_000}).events()) == 66

    outer = Gateway(make_tranche(env={"SSL_CERT_FILE": str(certificate)} if trusted else {}), stack)
    (short_dir / "key").write_text(inner.a.token)
    outer.offer(f"https://localhost:{inner.port}", apiKeyFile=str(short_dir / "key"))
    outer.offer(f"https://127.0.0.1:{inner.port}", "misnamed", models=["misnamed"])
    for call in [outer.a.send("misnamed")] + ([] if trusted else [outer.a.send()]):
        assert call.error() == (503, "model_unavailable")
        assert "certificate is not trusted" in call.message
    if trusted:
        assert outer.a.send(stream=True, prompt="p" * (4 << 20)).events()[-1] == "[DONE]"
