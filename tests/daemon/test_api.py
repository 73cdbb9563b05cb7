"""The API keeps to api/openapi.yaml, and to its stated limits."""

import http.client
import json
import os
import signal
import socket
from pathlib import Path

import jsonschema
import pytest
import yaml

from daemon.steps import hold

DOCUMENT = yaml.safe_load((Path(__file__).parents[2] / "api" / "openapi.yaml").read_text())
MANIFEST = {"metadata": {"name": "job"}, "spec": {"memory": "1Gi", "compute": {"limit": "40%"}}}


def closed(schema):
    """The schema, but refusing keys that it does not describe, so that the document cannot fall behind."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    extra = {"additionalProperties": False} if "properties" in schema else {}
    return extra | {key: closed(value) for key, value in schema.items()}


def validate(value, described):
    schema = described["content"]["application/json"]["schema"] | {"components": DOCUMENT["components"]}
    jsonschema.Draft202012Validator(closed(schema)).validate(value)


class Api:
    def __init__(self, tranche):
        tranche.get("partitions")
        self.path = str(tranche.state_dir / "api.sock")
        self.succeeded = set()

    def connect(self):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(self.path)
        return connection

    def connect_as_nobody(self, directories):
        """Needs root. It opens the way to the socket through `directories` first."""
        for path in directories:
            path.chmod(0o755)
        os.chmod(self.path, 0o666)
        os.seteuid(65534)
        try:
            return self.connect()
        finally:
            os.seteuid(0)

    def raw(self, request, connection=None):
        with connection or self.connect() as peer:
            peer.sendall(request)
            response = http.client.HTTPResponse(peer)
            response.begin()
            body = json.loads(response.read() or "null")
        if response.status >= 400:
            validate(body, DOCUMENT["components"]["responses"]["Problem"])
        return response.status, body

    def call(self, method, route, body=b"", name="", query=""):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        head = f"{method} /api/v1{route.format(name=name)}{query} HTTP/1.1\r\nContent-Length: {len(data)}\r\n\r\n"
        status, reply = self.raw(head.encode() + data)
        if status < 400:
            operation = DOCUMENT["paths"][route][method.lower()]
            if data:
                validate(body, operation["requestBody"])
            described = operation["responses"][str(status)]
            if reply is not None or "content" in described:
                validate(reply, described)
            self.succeeded.add((route, method.lower()))
        return status, reply


@pytest.fixture
def api(tranche):
    return Api(tranche)


def process(pid):
    return {"pid": pid, "startTicks": int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19])}


def test_every_route_answers_as_described(tranche, api):
    run = hold(tranche, "--memory", "25%", "--name", "held")
    assert api.call("POST", "/partitions", MANIFEST)[1]["status"]["gpus"][0]["sms"] == 52
    for route in ("/host", "/gpus", "/tenants", "/partitions", "/events", "/audit"):
        api.call("GET", route)
    api.call("GET", "/tenants/{name}", name="default")
    api.call("GET", "/partitions/{name}", name="job")
    api.call("PATCH", "/partitions/{name}", {"spec": {"compute": {"request": "10%"}}}, name="job")
    assert "/dev/nvidia0" in api.call("GET", "/partitions/{name}/launch", name="job")[1]["devices"]
    api.call("POST", "/partitions/{name}/signal", process(run.command_pid) | {"signal": signal.SIGUSR1}, name="held")
    assert run.wait() == -signal.SIGUSR1
    api.call("DELETE", "/partitions/{name}", name="job")
    assert tranche.get("partitions") == []
    tenant = {"apiVersion": "tranche/v1", "kind": "Tenant", "metadata": {"name": "team"}}
    big = {"apiVersion": "tranche/v1", "kind": "Partition", "metadata": {"name": "big"}, "spec": {"memory": "70Gi"}}
    api.call("POST", "/apply", {"items": [tenant, big]})
    queued = api.call("POST", "/partitions", big | {"metadata": {"name": "next"}}, query="?wait=true")[1]
    assert queued["status"]["state"] == "Pending"
    api.call("DELETE", "/tenants/{name}", name="team")
    api.call("POST", "/checks")
    api.call("POST", "/shutdown")

    paths = DOCUMENT["paths"].items()
    assert api.succeeded == {(route, method) for route, item in paths for method in item if method != "parameters"}


def test_refusals_have_their_statuses(tranche, api):
    hold(tranche, "--memory", "1Gi", "--name", "job")
    misspelt = MANIFEST | {"spec": {"memory": "1Gi", "prority": "batch"}}
    status, reply = api.call("POST", "/partitions", misspelt)
    assert status == 400
    assert 'spec.prority: unknown key; the nearest valid one here is "priority"' in reply["error"]["message"]
    for body in (b"", b"{", b"[]", b"[" * 5000, b'{"metadata": {"name": "\xff"}}'):
        assert api.call("POST", "/partitions", body)[0] == 400
    assert api.call("POST", "/partitions", MANIFEST)[0] == 409
    assert api.call("DELETE", "/partitions/{name}", name="job", query="?uid=0")[0] == 404
    assert api.call("POST", "/partitions/{name}/signal", process(os.getpid()) | {"signal": 23}, name="job")[0] == 404
    assert api.call("GET", "/partitions/{name}", name="%ff%0a")[0] == 404
    assert api.call("GET", "/partitions/{name}", name="%f")[0] == 400
    assert api.call("GET", "/events", query="?since=1")[0] == 400
    assert api.call("GET", "/nothing")[0] == 404
    assert api.call("PUT", "/partitions")[0] == 405
    assert tranche.status("job")["state"] == "Running"


def test_resize_is_a_merge_patch(tranche, api):
    hold(tranche, "--memory", "1Gi", "--name", "chat", "--priority", "latency")
    for patch, result in [
        ({"request": "60%", "limit": "80%"}, {"request": "60%", "limit": "80%"}),
        ({"limit": "70%"}, {"request": "60%", "limit": "70%"}),
        ({}, {"request": "60%", "limit": "70%"}),
        ("20%", {"request": "20%", "limit": "70%"}),
        ({"limit": None}, {"request": "20%"}),
        ({"request": None}, {"request": "50%"}),
        ({"request": "0%", "limit": "30%"}, {"request": "0%", "limit": "30%"}),
        (None, {"request": "50%"}),
    ]:
        status, reply = api.call("PATCH", "/partitions/{name}", {"spec": {"compute": patch}}, name="chat")
        assert (status, reply["spec"]["compute"]) == (200, result)


def test_refused_resizes_have_their_statuses(tranche, api):
    hold(tranche, "--memory", "1Gi", "--name", "chat", "--compute", "60%")
    hold(tranche, "--memory", "1Gi", "--name", "job", "--compute", "10%")
    for body, expected, says in [
        ({"spec": {"compute": "41%"}}, 409, "1% short"),
        ({"spec": {"compute": {"limit": "5%"}}}, 400, "above the limit"),
        ({"spec": {"compute": {"request": 20}}}, 400, "spec.compute.request: "),
        ({"spec": {"compute": {"limt": None}}}, 400, 'nearest valid one here is "limit"'),
        ({"spec": {"compute": "20%", "memory": None}}, 400, "spec.memory: "),
        ({"spec": {"memory": {"limt": "2Gi"}}}, 400, 'the nearest valid one here is "limit"'),
        ({"spec": {"compute": "20%", "memory": "900Gi"}}, 409, "short"),
        ({"spec": {"priority": None}}, 400, "spec.priority: only the memory and compute"),
        ({"metadata": {"name": "other"}}, 400, "metadata: only the memory and compute"),
        ({"spec": None}, 400, "expected keys"),
        (b"null", 400, "expected keys"),
        (b"[]", 400, "expected keys"),
        (b"", 400, "not JSON"),
    ]:
        status, reply = api.call("PATCH", "/partitions/{name}", body, name="job")
        assert (status, says in reply["error"]["message"]) == (expected, True), reply
    assert api.call("PATCH", "/partitions/{name}", {}, name="nobody")[0] == 404
    assert api.call("PATCH", "/partitions/{name}", {}, name="job")[1]["spec"]["compute"] == {"request": "10%"}


def test_oversized_malformed_and_slow_requests_hold_up_nobody(api):
    slow = api.connect()
    slow.sendall(b"GET /api/v1/host HT")
    assert api.call("POST", "/partitions", b" " * (2 << 20))[0] == 413
    assert api.raw(b"GET /api/v1/host HTTP/1.1\r\nX: " + b"x" * 20000 + b"\r\n\r\n")[0] == 431
    assert api.raw(b"\x16\x03\x01 hello\r\n\r\n")[0] == 400
    assert api.call("GET", "/host")[0] == 200
    assert api.raw(b"", slow)[0] == 408


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be someone else")
def test_other_accounts_are_refused_even_if_they_reach_the_socket(tranche, api, short_dir):
    connection = api.connect_as_nobody([short_dir, tranche.state_dir])
    assert api.raw(b"GET /api/v1/partitions HTTP/1.1\r\n\r\n", connection)[0] == 403
