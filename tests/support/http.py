"""Speaks HTTP to a daemon, as any account or bearer, and holds every reply against api/openapi.yaml."""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from support.tranche import eventually

OPENAPI = Path(__file__).parents[2] / "api" / "openapi.yaml"
DOCUMENT = yaml.safe_load(OPENAPI.read_text())
ROUTES = [(key.upper(), route) for route, item in DOCUMENT["paths"].items() for key in item if "responses" in item[key]]
PATIENCE = 60  # only keeps a failing test from hanging

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be someone else")


def closed(schema):
    """The schema, but refusing keys that it does not describe, so that the document cannot fall behind."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    extra = {"additionalProperties": False} if "properties" in schema else {}
    return extra | {key: closed(value) for key, value in schema.items()}


COMPONENTS = {"components": closed(DOCUMENT["components"])}


def validate_as(value, schema):
    jsonschema.Draft202012Validator(closed(schema) | COMPONENTS).validate(value)


def validate(value, described):
    validate_as(value, described["content"]["application/json"]["schema"])


def validate_problem(value):
    validate(value, DOCUMENT["components"]["responses"]["Problem"])


def message(reply):
    return reply[1]["error"]["message"]


def respond(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


class Events:
    """An open stream of Server-Sent Events."""

    def __init__(self, connection, response):
        assert (response.status, response.headers["Content-Type"]) == (200, "text/event-stream")
        self._connection, self._response = connection, response
        assert self.frame() == {"retry": "1000"}

    def frame(self):
        """The next one's fields, of which a comment's has no name. It is empty at the end."""
        lines = iter(lambda: self._response.readline().decode().rstrip("\n"), "")
        return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}

    def next(self):
        """The next type and data, past any heartbeats, or None at the end."""
        while (frame := self.frame()) == {"": ""}:
            pass
        if not frame:
            return None
        data = json.loads(frame["data"])
        if "event" in frame:
            validate_problem(data)
        else:
            validate_as(data, {"$ref": "#/components/schemas/Event"})
            assert frame["id"] == data["metadata"]["name"]
        return frame.get("event", "message"), data

    def deed(self):
        kind, event = self.next()
        assert kind == "message", event
        return event["status"]["reason"], event["status"]["partition"]

    def rest(self):
        return self._response.read()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._response.close()
        self._connection.close()


class Caller:
    """`connect` makes a new connection."""

    def __init__(self, connect, token=None):
        self.connect = connect
        self.token = token
        self.succeeded = set()
        self.headers = None  # of the last reply

    def bearing(self, token):
        return Caller(self.connect, token)

    def raw(self, request, connection=None):
        with connection or self.connect() as peer:
            # A refusal may come before all of the request has gone.
            with contextlib.suppress(BrokenPipeError):
                peer.sendall(request)
            with respond(peer) as response:
                self.headers = response.headers
                kind = response.headers["Content-Type"] or ""
                if kind.startswith("text/"):
                    body = None if kind == "text/event-stream" else response.read().decode()
                else:
                    body = json.loads(response.read() or "null")
        if response.status >= 400:
            validate_problem(body)
        return response.status, body

    def head(self, method, target, headers=None):
        fields = ({"Authorization": f"Bearer {self.token}"} if self.token else {}) | (headers or {})
        lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
        return "".join(f"{line}\r\n" for line in [*lines, ""]).encode()

    def call(self, method, route, body=b"", name="", query="", headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        prefix = DOCUMENT["paths"].get(route, {}).get("servers", DOCUMENT["servers"])[0]["url"].rstrip("/")
        fields = {"Content-Length": len(data)} | (headers or {})
        status, reply = self.raw(self.head(method, prefix + route.format(name=name) + query, fields) + data)
        if status < 400:
            operation = DOCUMENT["paths"][route][method.lower()]
            if data:
                validate(body, operation["requestBody"])
            described = operation["responses"][str(status)]
            assert self.headers["Content-Type"] in described.get("content", [None])
            assert ("ETag" in self.headers) == ("ETag" in described.get("headers", {}))
            if isinstance(reply, dict):
                validate(reply, described)
            self.succeeded.add((method, route))
        return status, reply

    def apply(self, *manifests, query=""):
        return self.call("POST", "/apply", {"items": list(manifests)}, query=query)

    def applied(self, *manifests, query=""):
        status, reply = self.apply(*manifests, query=query)
        assert status == 200, reply
        return reply["items"]

    def items(self, route, query=""):
        status, reply = self.call("GET", route, query=query)
        assert status == 200, reply
        return reply["items"]

    def names(self, route):
        return [item["metadata"]["name"] for item in self.items(route)]

    def partition(self, name):
        status, reply = self.call("GET", "/partitions/{name}", name=name)
        assert status == 200, reply
        return reply

    def issue(self, **spec):
        """A bearer of a new token, on the same transport."""
        status, reply = self.call("POST", "/tokens", spec)
        assert status == 201, reply
        return self.bearing(reply["status"]["token"])

    @property
    def token_id(self):
        return self.token.split("_")[1]

    def events(self, query="", headers=None):
        connection = self.connect()
        connection.sendall(self.head("GET", f"/api/v1/events/stream{query}", headers))
        return Events(connection, respond(connection))


def on_socket(tranche):
    def connect():
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(tranche.state_dir / "api.sock"))
        connection.settimeout(PATIENCE)
        return connection

    return Caller(connect)


def on_port(port, tls=None, source="127.0.0.1"):
    def connect():
        connection = socket.create_connection(("127.0.0.1", port), PATIENCE, (source, 0))
        return tls.wrap_socket(connection, server_hostname="localhost") if tls else connection

    return Caller(connect)


# The kernel credits a connection to the process that connects it, whoever speaks on it afterwards.
CONNECTOR = """
import array, os, socket, sys
uid, line = int(sys.argv[1]), socket.socket(fileno=0)
os.setgroups([]), os.setgid(uid), os.setuid(uid)
while fds := socket.recv_fds(line, 1, 1)[1]:
    with socket.socket(fileno=fds[0]) as connection:
        line.send(bytes([connection.connect_ex(sys.argv[2])]))
"""


@contextlib.contextmanager
def as_account(tranche, uid):
    """A caller whose peer is a child of that uid. It opens the way to the socket, and needs root."""
    for directory in (tranche.state_dir.parent, tranche.state_dir):
        directory.chmod(0o711)
    ours, theirs = socket.socketpair()
    argv = [sys.executable, "-c", CONNECTOR, str(uid), tranche.state_dir / "api.sock"]

    def connect():
        connection = socket.socket(socket.AF_UNIX)
        socket.send_fds(ours, [b"c"], [connection.fileno()])
        assert ours.recv(1) == b"\0"
        connection.settimeout(PATIENCE)
        return connection

    with subprocess.Popen(argv, stdin=theirs), ours:
        theirs.close()
        yield Caller(connect)


@contextlib.contextmanager
def serving(tranche, *flags, listen="127.0.0.1:0", **options):
    """A daemon in the foreground, with its TCP port as `port`."""
    log = tranche.state_dir.with_suffix(".log")
    with log.open("w") as output:
        argv = [tranche.binary, "serve", "--listen", listen, *flags]
        daemon = subprocess.Popen(argv, env=tranche.env, stderr=output, **options)

    def port():
        assert daemon.poll() is None, log.read_text()
        return re.search(r"listening at https?://\S+:(\d+)\n", log.read_text())

    try:
        daemon.port = int(eventually(port)[1])
        yield daemon
    finally:
        daemon.terminate()
        daemon.wait(PATIENCE)
