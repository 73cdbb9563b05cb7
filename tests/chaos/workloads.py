"""The partitions of the chaos: how each is asked for, how a daemon reports it, and how its model is called."""

import contextlib
import http.client
import json
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from chaos.host import PATIENCE_S
from chaos.invariants import MiB, Spec, Stream

PROGRAMS = Path(__file__).parent / "programs"
SUSPEND_AFTER = "1s"
NAP_S = 2


@dataclass(eq=False)
class Partition:
    name: str
    tier: str
    is_engine: bool = False
    borrows: bool = False
    sleeps: bool = False
    priority: str = "standard"
    # One that is never asked to leave, so that it shows leaks.
    is_resident: bool = False
    # What has befallen it.
    keeper: subprocess.Popen | None = None
    is_leaving: bool = False
    is_shaken: bool = False
    may_be_suspended: bool = False
    failures: int = 0

    def _command(self, journal, revision, last):
        program = PROGRAMS / ("engine.py" if self.is_engine else "job.py")
        return [sys.executable, "-ESB", str(program), str(journal), self.name, str(revision), str(last)]

    def run_arguments(self, spec, gpu, journal):
        flags = ["--name", self.name, "--gpu", gpu, "--isolation", self.tier, "--priority", self.priority]
        flags += ["--suspend-after", SUSPEND_AFTER] * self.sleeps
        return ["run", *flags, *size_flags(spec), "--", *self._command(journal, 0, NAP_S * self.sleeps)]

    def manifest(self, spec, gpu, journal):
        settings = {
            "memory": {"request": f"{spec.request // MiB}Mi", "limit": f"{spec.limit // MiB}Mi"},
            "compute": {"request": f"{spec.compute}%", "limit": f"{spec.compute_limit}%"},
            "priority": self.priority,
            "isolation": self.tier,
            "gpus": {"select": gpu},
            "engine": {"command": self._command(journal, spec.revision, "${PORT}"), "ready": "/health"},
            "serving": {"models": [self.name], "maxWait": "10m"},
        }
        settings |= {"suspendAfter": SUSPEND_AFTER} if self.sleeps else {}
        return {"apiVersion": "tranche/v1", "kind": "Partition", "metadata": {"name": self.name}, "spec": settings}


def size_flags(spec):
    memory = ["--memory", f"{spec.request // MiB}Mi", "--memory-limit", f"{spec.limit // MiB}Mi"]
    return [*memory, "--compute", f"{spec.compute}%", "--compute-limit", f"{spec.compute_limit}%"]


def bytes_in(size):
    number, unit = re.fullmatch(r"([\d.]+)([MG])i", size).groups()
    return int(float(number) * {"M": MiB, "G": 1024 * MiB}[unit])


def spec_of(item):
    """Of a partition as `get` prints it."""
    memory, compute, engine = (item["spec"].get(key) for key in ("memory", "compute", "engine"))
    shares = [int((compute.get(key) or unset).rstrip("%")) for key, unset in (("request", "0"), ("limit", "100"))]
    revision = int(engine["command"][-2]) if engine else 0
    return Spec(bytes_in(memory["request"]), bytes_in(memory["limit"]), *shares, revision)


def connect(port):
    return contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S))


def lists_models(port, token):
    with contextlib.suppress(OSError, http.client.HTTPException), connect(port) as connection:
        connection.request("GET", "/v1/models", headers={"Authorization": f"Bearer {token}"})
        return connection.getresponse().status == 200
    return False


def call(port, token, model, seed, length):
    """Streams one completion through the gateway."""
    stream = Stream(model, seed, length, time.monotonic())
    body = json.dumps({"model": model, "prompt": str(seed), "max_tokens": length, "stream": True})
    try:
        with connect(port) as connection:
            connection.request("POST", "/v1/completions", body, {"Authorization": f"Bearer {token}"})
            with connection.getresponse() as reply:
                stream.problem = read(reply, stream) if reply.status == 200 else f"{reply.status} {reply.read()}"
    except (OSError, http.client.HTTPException) as error:
        stream.problem = repr(error)
    stream.ended = time.monotonic()
    return stream


def read(reply, stream):
    for line in reply:
        if line == b"data: [DONE]\n":
            return None
        if line.startswith(b"data: ") and line.endswith(b"\n"):
            event = json.loads(line[6:])
            if "error" in event:
                return str(event["error"])
            stream.tokens.append(int(event["choices"][0]["text"]))
            stream.engine = event["pid"]
    return "it ended early"
