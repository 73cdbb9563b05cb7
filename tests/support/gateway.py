"""Calls a gateway as its users do, with scripted engines behind it."""

import contextlib
import http.client
import json
import subprocess
import sys
from pathlib import Path

from support.http import PATIENCE, on_socket, serving
from support.manifests import partition, tenant
from support.tranche import eventually

PROGRAM = Path(__file__).parent / "programs" / "openai_engine.py"
CHAT = "/v1/chat/completions"
ENDPOINTS = [CHAT, "/v1/completions", "/v1/embeddings", "/v1/responses"]


class Engine:
    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"

    def state(self, path="/state"):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request("GET", path)
            return json.load(connection.getresponse())

    def release(self, name):
        self.state(f"/release/{name}")

    def tags(self):
        return [request["tag"] for request in self.state()["requests"]]

    def await_running(self, count):
        eventually(lambda: self.state()["running"] == count)


class Call:
    """A request that has been sent. Its reply is read only when asked for."""

    def __init__(self, connection):
        self.connection = connection
        self._response = None

    @property
    def response(self):
        self._response = self._response or self.connection.getresponse()
        return self._response

    def json(self):
        assert self.response.status == 200, self.response.read()
        return json.load(self.response)

    def error(self):
        """The status and the code of a refusal, whose shape is checked. Its text is kept as `message`."""
        assert self.response.headers["Content-Type"] == "application/json"
        error = json.load(self.response)["error"]
        assert set(error) == {"message", "type", "param", "code"}
        self.message = error["message"]
        return self.response.status, error["code"]

    def event(self):
        """The next one's data, or None at the end."""
        assert self.response.headers["Content-Type"] == "text/event-stream", self.response.read()
        while line := self.response.readline():
            if line.startswith(b"data: "):
                return "[DONE]" if line.strip() == b"data: [DONE]" else json.loads(line[6:])
        return None

    def events(self):
        return list(iter(self.event, None))

    def close(self):
        if self._response:
            self._response.close()
        self.connection.close()


class Client:
    def __init__(self, gateway, token):
        self.gateway, self.token = gateway, token

    def request(self, method, path, body=None, headers=None, connection=None):
        connection = connection or self.gateway.connect()
        bearer = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        with contextlib.suppress(BrokenPipeError):
            connection.request(method, path, body, bearer | (headers or {}))
        return self.gateway.stack.enter_context(contextlib.closing(Call(connection)))

    def send(self, model="m", path=CHAT, connection=None, **fields):
        return self.request("POST", path, json.dumps({"model": model} | fields), connection=connection)

    def hold(self, name="all", after=0, **fields):
        """A stream that the engine holds until it is released."""
        return self.send(stream=True, script={"hold": name, "hold_after": after}, **fields)

    def models(self):
        return [model["id"] for model in self.request("GET", "/v1/models").json()["data"]]


class Gateway:
    """Its daemon has the tenants a and b."""

    def __init__(self, tranche, stack, flags=(), tls=None, port=0):
        self.tranche, self.stack, self.tls = tranche, stack, tls
        self.daemon = stack.enter_context(serving(tranche, *flags, listen=f"127.0.0.1:{port}"))
        self.port = self.daemon.port
        self.admin = on_socket(tranche)
        self.admin.applied(tenant("a"), tenant("b"))
        self.a, self.b = self.client(tenant="a"), self.client(tenant="b")

    def client(self, **spec):
        return Client(self, self.admin.issue(**spec).token)

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection("localhost", self.port, timeout=PATIENCE, context=self.tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    @property
    def pid(self):
        return int((self.tranche.state_dir / "gateway" / "processes").read_text().split()[1])

    def start_engine(self, name="engine"):
        process = self.stack.enter_context(
            subprocess.Popen([sys.executable, "-I", PROGRAM, "0", name], stdout=subprocess.PIPE)
        )
        self.stack.callback(process.kill)
        return Engine(int(process.stdout.readline()))

    def offer(self, url, name="engine", owner="a", **serving):
        spec = {"models": ["m"], "url": url} | serving
        self.admin.applied(partition(name, "64Mi", owner, isolation="timeslice", serving=spec))

    def serve(self, name="engine", owner="a", **serving):
        engine = self.start_engine(name)
        self.offer(engine.url, name, owner, **serving)
        return engine

    def traffic(self, tenant="a", model="m"):
        found = [item for item in self.admin.items("/traffic") if (item["tenant"], item["model"]) == (tenant, model)]
        return found[0] if found else {}

    def await_traffic(self, tenant="a", **counts):
        eventually(lambda: counts.items() <= self.traffic(tenant).items())


def declared(name="engine", owner="a", env=None, spec=None, **serving):
    """A partition whose engine the daemon runs."""
    engine = {"command": [sys.executable, "-I", str(PROGRAM), "${PORT}", name], "ready": "/health", "env": env or {}}
    return partition(name, "1Gi", owner, engine=engine, serving={"models": ["m"]} | serving, **(spec or {}))
