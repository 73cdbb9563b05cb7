"""Records this build as a release that all later ones must stay compatible with. As root, from the repository's root:

PYTHONPATH=tests .venv/bin/python -m compat.record
"""

import json
import shutil
import tempfile
from pathlib import Path

import yaml

from compat.releases import CARDS, FIXTURES, interface, shown
from daemon.steps import configure
from support import engines, gpu
from support.manifests import applied, partition, tenant
from support.tranche import Tranche, clean_env, eventually

CONFIG = "stopGrace: 1s\nsampleInterval: 200ms\nmig: {gpus: [1]}\ntenants:\n  ops: {quota: {partitions: 4}}\n"
LAYOUT = {
    "version": "v1",
    "mig-configs": {"two": [{"devices": [1], "mig-enabled": True, "mig-devices": {"3g.40gb": 2}}]},
}
ENGINE = {
    "command": ["/bin/sh", "-c", "echo $GREETING; exec sleep infinity"],
    "env": {"GREETING": "grüß"},
    "workingDir": "/",
}
SERVING = {"models": ["qwen3"], "url": "http://127.0.0.1:9", "tenants": ["search", "ops"], "slo": {"tpot": "15ms"}}
MANIFESTS = [
    tenant("search", quota={"memory": "70Gi", "compute": "150%"}, weight=2),
    partition("chat", "18Gi", "search", compute="60%", priority="latency", serving=SERVING, suspendAfter="1h"),
    partition("worker", {"request": "2Gi", "limit": "4Gi"}, "search", priority="batch", engine=ENGINE),
    partition("notebooks", "4Gi", "ops", isolation="timeslice", rightsize={"memory": {"min": "2Gi", "max": "8Gi"}}),
    partition("sealed", "30Gi", "ops", trust="untrusted"),
    partition("waiting", "78Gi"),
]


def ok(tranche, *words, **options):
    result = tranche.cli(*words, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def use(tranche):
    """Stores some of everything, and returns the tokens."""
    configure(tranche, CONFIG)
    ok(tranche, "mig", "-f", "-", input=yaml.safe_dump(LAYOUT))
    applied(tranche, *MANIFESTS)
    engines.ready(tranche, "worker")
    ok(tranche, "resize", "chat", "--memory", "20Gi")
    assert tranche.run("--memory", "1Ti", command=["true"]).returncode == 125
    tokens = {state: ok(tranche, "token", "create", "--tenant", "search") for state in ("valid", "revoked")}
    ok(tranche, "token", "revoke", tokens["revoked"])
    tranche.agent_in("chat").call(gpu.start)
    eventually(lambda: any(item["usedGibHours"] > 0.003 for item in usage(tranche)), 120)
    return tokens


def usage(tranche):
    return json.loads(ok(tranche, "usage", "--by", "partition", "-o", "json"))["items"]


def main():
    with tempfile.TemporaryDirectory(prefix="tranche-") as directory:
        tranche = Tranche(Path(directory, "state"), clean_env() | {"TRANCHE_SIMULATE": CARDS})
        release = FIXTURES / ok(tranche, "--version").split()[1]
        release.mkdir()
        try:
            tokens = use(tranche)
            facts = shown(tranche) | {"secrets": tokens, "usage": usage(tranche)}
        finally:
            assert tranche.shut_down() == []
        passing = shutil.ignore_patterns("*.sock", "*.lock", "*-shm", "daemon.log", "mps")
        shutil.copytree(tranche.state_dir, release / "state", ignore=passing)
    (release / "shown.json").write_text(json.dumps(facts, ensure_ascii=False) + "\n")
    (release / "interface.txt").write_text("".join(f"{line}\n" for line in sorted(interface())))


if __name__ == "__main__":
    main()
