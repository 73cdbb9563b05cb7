"""Declares the tests' engine, and calls it."""

import contextlib
import json
import urllib.request
from pathlib import Path

from support.manifests import partition
from support.tranche import eventually

PROGRAM = Path(__file__).parent / "programs" / "engine.py"
PYTHON = "/usr/bin/python3"  # which every account can run


def engine(name, memory="2Gi", program=PROGRAM, spec=None, **settings):
    command = [PYTHON, "-I", str(program), "${PORT}", "64"]
    return partition(name, memory, engine={"command": command, "ready": "/health"} | settings, **(spec or {}))


def in_state(tranche, name, state, condition=lambda _: True):
    return eventually(lambda: (now := tranche.status(name))["state"] == state and condition(now) and now)


def asleep(tranche, name):
    """A program runs on before the daemon hears that it is back, and until then its state is still Suspended."""
    return in_state(tranche, name, "Suspended", lambda status: status["suspension"]["phase"] == "Suspended")


def ready(tranche, name, restarts=0):
    """The engine's status, once it is ready after that many restarts."""
    return in_state(tranche, name, "Running", lambda status: status["engine"]["restarts"] >= restarts)["engine"]


def ask(status, path="/"):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{status['port']}{path}", timeout=60) as reply:
        return json.load(reply)


def make_exit(status, code):
    with contextlib.suppress(OSError):
        ask(status, f"/exit/{code}")


def log(tranche, name, *flags):
    result = tranche.cli("logs", name, *flags)
    assert result.returncode == 0, result.stderr
    return result.stdout
