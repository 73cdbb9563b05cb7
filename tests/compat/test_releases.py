"""What a release stored still opens whole, and what it offered is still there."""

import contextlib
import json
import os
import shutil
import sqlite3
import time

import pytest

from compat.releases import CARDS, FIXTURES, RELEASES, interface, shown
from daemon.steps import the_line
from support import engines, gpu
from support.http import needs_root, on_socket
from support.manifests import applied, apply, partition, states
from support.tranche import eventually

DAY = 86_400


def covers(now, then):
    """A later release may add keys, and records at the end of a list."""
    if isinstance(then, dict):
        return isinstance(now, dict) and all(key in now and covers(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return isinstance(now, list) and len(now) >= len(then) and all(map(covers, now, then))
    return now == then


def restore(release, state_dir):
    shutil.copytree(FIXTURES / release / "state", state_dir)
    state_dir.chmod(0o700)
    # History is kept for 32 days, so it is moved up to the last of them.
    with contextlib.closing(sqlite3.connect(state_dir / "history.db")) as history, history:
        (last,) = history.execute("SELECT max(last) FROM subjects").fetchone()
        later = (int(time.time()) - last) // DAY * DAY - DAY
        history.execute("UPDATE subjects SET last = last + ?", [later])
        history.execute("UPDATE tallies SET time = time + ?", [later])
        history.execute("DELETE FROM cuts")


@needs_root  # whose partitions they are
@pytest.mark.parametrize("release", RELEASES)
def test_state_directory_opens_whole(make_tranche, release):
    tranche = make_tranche(CARDS)
    then = json.loads((FIXTURES / release / "shown.json").read_text())
    restore(release, tranche.state_dir)

    now = shown(tranche)
    for kind in ("tenants", "partitions", "events", "audit", "tokens"):
        assert then[kind]
        assert covers(now[kind], then[kind]), kind
    assert tranche.cli("audit", "--verify").returncode == 0
    for state, status in [("valid", 200), ("revoked", 401)]:
        assert on_socket(tranche).bearing(then["secrets"][state]).call("GET", "/partitions")[0] == status

    running = dict.fromkeys(["chat", "worker", "notebooks", "sealed"], "Running")
    eventually(lambda: states(tranche) == running | {"waiting": "Pending"})
    assert tranche.cli("get", "instances").stdout.count("3g.40gb") == 2
    eventually(lambda: engines.log(tranche, "worker").count("grüß\n") == 2)

    # Nothing has used the card since, so this figure can only be the release's.
    usage = json.loads(tranche.cli("usage", "--by", "partition", "-o", "json").stdout)["items"]
    (used,), (recorded,) = (
        [row["usedGibHours"] for row in rows if row["usedGibHours"]] for rows in (usage, then["usage"])
    )
    assert recorded <= used < 1.5 * recorded

    agent = tranche.agent_in("chat")
    agent.call(gpu.start)
    assert agent.call(gpu.memory)["total"] == 20 * gpu.GiB
    manifests = [{"apiVersion": "tranche/v1", "kind": "Partition"} | item for item in then["partitions"]]
    assert applied(tranche, *manifests).count("unchanged") == len(manifests)


@pytest.mark.parametrize("release", RELEASES)
def test_no_flag_route_or_key_has_gone(release):
    assert set((FIXTURES / release / "interface.txt").read_text().splitlines()) - interface() == set()


def test_this_release_is_recorded(tranche):
    assert tranche.cli("--version").stdout.split()[1] in RELEASES, "see tests/compat/record.py"


def test_manifest_and_route_of_a_later_version_are_refused(tranche):
    assert "tranche/v1" in the_line(apply(tranche, partition("chat", "1Gi") | {"apiVersion": "tranche/v2"}), 2)
    assert tranche.get("partitions") == []
    assert on_socket(tranche).raw(b"GET /api/v2/partitions HTTP/1.1\r\n\r\n")[0] == 404


def test_databases_are_whole_without_their_logs_after_a_shutdown(tranche):
    applied(tranche, partition("chat", "1Gi"))
    eventually(lambda: json.loads(tranche.cli("usage", "-o", "json").stdout)["items"])
    assert tranche.cli("shutdown").returncode == 0
    assert [os.path.getsize(tranche.state_dir / f"{name}.db-wal") for name in ("state", "history")] == [0, 0]
