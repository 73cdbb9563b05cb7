"""What the tests ask of a Machine on which Alice has the engine "chat"."""

import json
import shutil

import yaml

from support.engines import PROGRAM, PYTHON, engine
from support.tranche import eventually
from systemd.machine import ALICE

GET = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())"


def declare_engine(machine):
    shutil.copy(PROGRAM, machine.root)
    manifest = yaml.safe_dump(engine("chat", program=f"/{PROGRAM.name}"))
    machine.ok("tranche", "apply", "-f", "-", uid=ALICE, input=manifest)


def unit(machine, name):
    return machine.ok("systemctl", "show", "--value", "--property", name, "tranche").strip()


def running(machine):
    def status():
        listing = machine.ok("tranche", "get", "partitions", "chat", "-o", "json", uid=ALICE)
        return json.loads(listing)["items"][0]["status"]

    return eventually(lambda: (now := status())["state"] == "Running" and now)


def ask(machine, status, path):
    return json.loads(machine.ok(PYTHON, "-I", "-c", GET, f"http://127.0.0.1:{status['engine']['port']}{path}"))


def alive(machine, pid):
    return machine.run("ps", "-o", "state=", pid).stdout.strip() not in ("", "Z")


def mps_pid(machine):
    return int((machine.root / f"var/lib/tranche/mps/{ALICE}/child").read_text().split()[0])
