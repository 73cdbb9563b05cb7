"""The audit log says who did what, and shows when it has been tampered with."""

import contextlib
import hashlib
import json
import os
import pwd
import re
import signal
import socket
import sqlite3

import pytest
import yaml

from daemon import steps
from daemon.steps import daemon_pid, hold, the_line
from daemon.test_api import MANIFEST, Api, process
from support import gpu
from support.http import as_account, needs_root
from support.tranche import eventually

ONE = ("--memory", "1Gi")


def records(tranche, *flags):
    result = tranche.cli("audit", "-o", "json", *flags)
    assert result.returncode == 0, result.stderr
    return [item["status"] | {"number": int(item["metadata"]["name"])} for item in json.loads(result.stdout)["items"]]


def of_peers(tranche):
    return [record for record in records(tranche) if record["actor"]["kind"] == "peer"]


def deeds(tranche):
    return [(record["action"], record["partition"], record["outcome"]) for record in of_peers(tranche)]


def verify(tranche, *anchors):
    return tranche.cli("audit", "--verify", *(f"--anchor={anchor}" for anchor in anchors))


@contextlib.contextmanager
def opened(tranche):
    """The database of a daemon that has been shut down, without its guards."""
    assert tranche.cli("shutdown").returncode == 0
    with contextlib.closing(sqlite3.connect(tranche.state_dir / "state.db")) as database, database:
        database.executescript("DROP TRIGGER IF EXISTS audit_is_not_edited; DROP TRIGGER IF EXISTS audit_is_not_cut")
        yield database


def rechain(database):
    """Computes every hash as docs/audit.md says."""
    previous = "0" * 64
    for *fields, _ in database.execute("SELECT * FROM audit ORDER BY number").fetchall():
        previous = hashlib.sha256("".join(f"{field}\n" for field in [previous, *fields]).encode()).hexdigest()
        database.execute("UPDATE audit SET hash = ? WHERE number = ?", (previous, fields[0]))


def lengthen(database, last):
    database.execute(
        """WITH RECURSIVE numbers(n) AS (SELECT max(number) + 1 FROM audit
        UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
        INSERT INTO audit SELECT n, time, actor, account, uid, pid, action, partition_name, partition_uid, tenant,
        outcome, detail, count, hash FROM numbers, audit WHERE number = 2""",
        (last,),
    )
    rechain(database)


@pytest.fixture
def system_log(short_dir):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(short_dir / "syslog"))
        listener.settimeout(30)
        yield listener


@pytest.fixture
def tranche(make_tranche, system_log):
    return make_tranche(env={"TRANCHE_SYSLOG": system_log.getsockname()})


def next_anchor(system_log):
    line = system_log.recv(4096).decode()
    return re.fullmatch(r'<85>tranche\[\d+\]: audit head (\d+:[0-9a-f]{64}) of ".*/state0"', line)[1]


def last_anchor(system_log):
    system_log.setblocking(False)
    anchors = []
    with contextlib.suppress(BlockingIOError):
        while True:
            anchors.append(next_anchor(system_log))
    return anchors[-1]


def test_changes_and_refusals_name_their_peer_and_outcome(tranche):
    run = hold(tranche, *ONE, "--name", "job")
    api = Api(tranche)
    assert tranche.cli("resize", "job", "--compute", "25%").returncode == 0
    assert tranche.cli("resize", "job", "--compute", "25%").returncode == 0
    the_line(tranche.run("--memory", "900Gi", "--name", "huge", command=["true"]), 125)
    api.call("POST", "/partitions/{name}/signal", process(run.command_pid) | {"signal": signal.SIGUSR1}, name="job")
    run.wait()
    api.call("POST", "/partitions", MANIFEST)
    api.call("DELETE", "/partitions/{name}", name="job")
    api.call("GET", "/partitions/{name}", name="nobody")
    tranche.cli("shutdown")

    done = deeds(tranche)
    assert done[:4] == [("create", "job", "done"), *[("resize", "job", "done")] * 2, ("create", "huge", "refused")]
    assert sorted(done[4:6]) == [("release", "job", "done"), ("signal", "job", "done")]
    assert done[6:] == [("create", "job", "done"), ("delete", "job", "done"), ("shutdown", None, "done")]
    created, resized, unchanged, refused, *_ = of_peers(tranche)
    account = pwd.getpwuid(os.geteuid()).pw_name
    assert created["actor"] == {"kind": "peer", "account": account, "uid": os.geteuid(), "pid": run.pid}
    assert "compute 25%" in resized["detail"]
    assert unchanged["detail"] == "nothing had to change"
    assert "900 GiB" in refused["detail"]
    assert verify(tranche).returncode == 0


def test_enforcement_is_the_daemons_doing(tranche):
    agent = tranche.agent(*ONE, "--name", "job", prefix=["env", "-u", "LD_PRELOAD"])
    agent.send(gpu.start)  # it may be stopped before it can answer
    (record,) = eventually(lambda: [record for record in records(tranche) if record["action"] == "Bypass"])
    assert (record["actor"]["kind"], record["actor"]["pid"]) == ("daemon", daemon_pid(tranche))
    assert (record["partition"], record["outcome"]) == ("job", "warning")


@needs_root
def test_another_account_is_recorded_even_if_it_only_reads(tranche):
    tranche.get("tenants")
    with as_account(tranche, 65534) as stranger:
        assert stranger.call("GET", "/audit")[0] == 403
    (record,) = of_peers(tranche)
    assert (record["actor"]["uid"], record["outcome"]) == (65534, "refused")


def test_bodies_and_environment_stay_out_and_text_stays_text(tranche):
    api = Api(tranche)
    the_line(tranche.run(*ONE, command=["true"], env={"CUDA_VISIBLE_DEVICES": 'a"SECRET'}), 125)
    assert api.call("POST", "/partitions", MANIFEST | {"spec": {"memory": "SECRET"}})[0] == 400
    assert api.call("POST", "/partitions", MANIFEST | {"SECRET": 1})[0] == 400
    assert api.call("DELETE", "/partitions/{name}", name="a%0a7%1b%5b2J%c2%9b%ff")[0] == 404
    assert api.raw(b"SECRET\x1b\r\n\r\n")[0] == 400
    assert [outcome for *_, outcome in deeds(tranche)] == ["refused"] * 5
    assert of_peers(tranche)[3]["partition"] == r"a\x0a7\x1b[2J\xc2\x9b\xff"
    assert verify(tranche).returncode == 0
    with opened(tranche) as database:
        database.execute("UPDATE audit SET detail = ? WHERE number = 1", ("\x1b[2J\n\x9b",))
    for output in ("table", "json", "yaml"):
        printed = tranche.cli("audit", "-o", output).stdout
        assert "SECRET" not in printed
        assert re.fullmatch(r"[ -~\n]*", printed)
    assert len(tranche.cli("audit").stdout.splitlines()) == len(records(tranche)) + 2


def test_flood_of_refusals_is_counted(tranche):
    api = Api(tranche)
    for _ in range(500):
        assert api.call("DELETE", "/partitions/{name}", name="nobody")[0] == 404
    eventually(lambda: sum(record["count"] for record in of_peers(tranche)) == 500)
    assert len(of_peers(tranche)) < 100
    assert of_peers(tranche)[10]["actor"]["pid"] == os.getpid()
    for _ in range(50):
        api.call("DELETE", "/partitions/{name}", name="nobody")
    tranche.cli("shutdown")
    assert sum(record["count"] for record in of_peers(tranche) if record["outcome"] == "refused") == 550


def test_long_log_is_paged_and_prints_as_one(tranche):
    tranche.run(*ONE, command=["true"])
    with opened(tranche) as database:
        lengthen(database, 2100)
    assert [record["number"] for record in records(tranche)] == list(range(1, 2102))
    assert [record["number"] for record in records(tranche, "--after", 2099)] == [2100, 2101]
    for after in (1000, 5000):
        as_json, as_yaml = (tranche.cli("audit", "--after", after, "-o", output).stdout for output in ("json", "yaml"))
        assert json.loads(as_json) == yaml.safe_load(as_yaml)
    assert tranche.cli("audit").stdout.count("NUMBER") == 1
    assert "whole up to 2101:" in verify(tranche).stdout

    api = Api(tranche)
    page = api.call("GET", "/audit", query="?after=5&limit=2")[1]
    assert ([item["metadata"]["name"] for item in page["items"]], page["last"]) == (["6", "7"], 2101)
    for query in ("?limit=0", "?limit=1001", "?after=x", "?after=99999999999999999999"):
        assert api.call("GET", "/audit", query=query)[0] == 400


COPY = "CREATE TEMP TABLE copy AS SELECT * FROM audit WHERE number = 2; UPDATE copy SET number = {};"
SHIFT = "UPDATE audit SET number = -number - 1 WHERE number > 2; UPDATE audit SET number = -number WHERE number < 0;"
INSERT = "INSERT INTO audit SELECT * FROM copy"


@pytest.mark.parametrize(
    ("sql", "first"),
    [
        ("UPDATE audit SET account = 'bob' WHERE number IN (2, 5)", 2),
        ("UPDATE audit SET uid = -7 WHERE number = 3", 3),
        ("UPDATE audit SET detail = detail || char(0) || 'x' WHERE number = 3", 3),
        ("UPDATE audit SET hash = '' WHERE number = 4", 4),
        ("DELETE FROM audit WHERE number = 1", 1),
        ("DELETE FROM audit WHERE number = 3", 3),
        ("UPDATE audit SET number = number - 7 WHERE number IN (3, 4); UPDATE audit SET number = abs(number)", 3),
        (COPY.format(3) + SHIFT + INSERT, 3),
        (COPY.format(7) + INSERT, 7),
        (COPY.format(-1) + INSERT, -1),
    ],
)
def test_verify_names_the_first_record_that_was_tampered_with(tranche, sql, first):
    tranche.run(*ONE, command=["true"])
    with opened(tranche) as database:
        database.executescript(sql)
    assert f"broken at record {first}:" in the_line(verify(tranche), 1)


@pytest.mark.parametrize(
    "sql", ["DELETE FROM audit WHERE number > 3", "DELETE FROM audit WHERE number > 5", "UPDATE audit SET uid = 7"]
)
def test_only_an_anchor_shows_a_cut_end_or_a_rewritten_chain(tranche, system_log, sql):
    tranche.run(*ONE, command=["true"])
    tranche.cli("shutdown")
    anchor = last_anchor(system_log)
    assert anchor == f"6:{records(tranche)[5]['hash']}"
    assert verify(tranche, anchor).returncode == 0
    with opened(tranche) as database:
        database.execute(sql)
        rechain(database)
    assert verify(tranche).returncode == 0
    assert "anchor" in the_line(verify(tranche, anchor), 1)


def test_head_is_anchored_while_the_daemon_runs_and_the_chain_outlasts_it(tranche, system_log):
    hold(tranche, *ONE)
    while not (anchor := next_anchor(system_log)).startswith("3:"):
        pass
    steps.kill(daemon_pid(tranche))
    assert verify(tranche, anchor).returncode == 0
    assert [record["action"] for record in records(tranche)[3:]] == ["Adopted", "start"]


def test_database_refuses_edits_by_mistake(tranche):
    records(tranche)
    with contextlib.closing(sqlite3.connect(tranche.state_dir / "state.db")) as database:
        for sql in ("UPDATE audit SET uid = 7", "DELETE FROM audit"):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                database.execute(sql)


def test_bad_usage(tranche):
    for anchor in ("", "7", "7:abc", "0:" + "0" * 64, "x:" + "0" * 64, "7:" + "g" * 64):
        the_line(verify(tranche, anchor), 2)
    for flags in (["--anchor", "1:" + "0" * 64], ["--verify", "-o", "json"], ["--after", "x"], ["-o", "xml"]):
        the_line(tranche.cli("audit", *flags), 2)
