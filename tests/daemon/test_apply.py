"""Tenants and partitions that are declared in a file, and last."""

import json
import os
import re
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from daemon.steps import configure, daemon_pid, directory_of, hold, ignore_sigterm, kill, mps_pid, reasons, the_line
from support import gpu
from support.gpu import GiB
from support.manifests import applied, apply, partition, states, tenant
from support.tranche import eventually

EXAMPLE = re.search(
    r"```yaml\n# team.yaml\n(.*?)```", (Path(__file__).parents[2] / "docs/manifests.md").read_text(), re.DOTALL
)[1]
CREATED = "tenant/search created\npartition/chat created: Running on GPU 0\n"
UNCHANGED = CREATED.replace("created", "unchanged")


def apply_text(tranche, short_dir, content, *flags):
    (short_dir / "team.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return tranche.cli("apply", "-f", short_dir / "team.yaml", *flags)


def everything(tranche):
    return [[(item["metadata"], item["spec"]) for item in tranche.get(kind)] for kind in ("tenants", "partitions")]


def test_json_may_spell_a_character_as_a_surrogate_pair(tranche, short_dir):
    serving = {"models": ["chat-\N{ROCKET}"], "url": "http://127.0.0.1:9"}
    text = json.dumps(partition("chat", "1Gi", serving=serving))
    assert "\\ud83d" in text
    assert apply_text(tranche, short_dir, text).returncode == 0
    assert tranche.get("partitions")[0]["spec"]["serving"]["models"] == serving["models"]


def test_the_manuals_example_applies_once_and_caps_what_joins_it(tranche, short_dir):
    assert apply_text(tranche, short_dir, EXAMPLE).stdout == CREATED
    before = everything(tranche)
    assert apply_text(tranche, short_dir, EXAMPLE).stdout == UNCHANGED
    assert (everything(tranche), reasons(tranche, "chat")) == (before, ["Admitted"])

    agent = tranche.agent_in("chat")
    agent.call(gpu.start)
    assert agent.call(gpu.memory)["total"] == 18 * GiB
    assert agent.close() == 0
    assert states(tranche) == {"chat": "Running"}


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + EXAMPLE.encode(),
        EXAMPLE.replace("\n", "\r\n"),
        EXAMPLE.encode("utf-16"),
        f"# ours\n---\n---\n{EXAMPLE}---\n# nothing\n...\n",
        json.dumps({"items": list(yaml.safe_load_all(EXAMPLE))}, indent="\t"),
        "\n---\n".join(map(json.dumps, reversed(list(yaml.safe_load_all(EXAMPLE))))),
    ],
    ids=["BOM", "CRLF", "UTF-16", "empty documents", "JSON list", "JSON documents in another order"],
)
def test_files_as_people_save_them_read_the_same(tranche, short_dir, content):
    apply_text(tranche, short_dir, EXAMPLE)
    assert apply_text(tranche, short_dir, content).stdout == UNCHANGED


def test_what_get_prints_applies_as_unchanged(tranche, short_dir):
    apply_text(tranche, short_dir, EXAMPLE)
    printed = "---\n".join(tranche.cli("get", kind, "-o", "yaml").stdout for kind in ("tenants", "partitions"))
    assert tranche.cli("apply", "-f", "-", input=printed).stdout == "tenant/default unchanged\n" + UNCHANGED


BOMB = "a: &a [x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 8)}]\n" for old, new in zip("abcdefghi", "bcdefghij", strict=True)
)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (
            EXAMPLE.replace("priority", "priorty"),
            'team.yaml:14: spec.priorty: unknown key; the nearest valid one here is "priority"',
        ),
        (EXAMPLE.replace("kind: Tenant", "kind: Tennant"), "team.yaml:2: kind: "),
        (EXAMPLE.replace("  weight", "weight"), "team.yaml:6: weight: unknown key"),
        (EXAMPLE.replace("request: 18Gi", "request: 8Gx"), "team.yaml:12: spec.memory.request: "),
        (EXAMPLE.replace("name: chat", "name: ../chat"), "team.yaml:10: metadata.name: "),
        (EXAMPLE.replace("limit: 100%", "limit: 50%"), "team.yaml:11: spec: the compute request of 60% is above"),
        (EXAMPLE.replace("apiVersion: tranche/v1\n", "", 1), "apiVersion"),
        (f"{EXAMPLE}---\n{EXAMPLE}", '"search" is declared twice; the first is at'),
        ("# nothing\n", "declares no Tenant and no Partition"),
        ("#" * (2 << 20), "is over 1 MiB"),
        (BOMB, "check its aliases"),
        (f"a: &a {'x' * 500_000}\nb: [{'*a, ' * 50_000}]", "its aliases make it more than 16 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_file_is_refused_with_its_place_before_any_daemon_starts(tranche, short_dir, content, says):
    assert says in the_line(apply_text(tranche, short_dir, content), 2)
    assert not tranche.state_dir.exists()


def test_dry_run_says_what_the_apply_then_does(make_tranche):
    tranche = make_tranche("h100x2")
    applied(tranche, partition("a", "40Gi"))
    wanted = [tenant("team"), partition("a", "50Gi", compute="30%"), partition("b", "50Gi"), partition("c", "50Gi")]
    before = everything(tranche)
    foreseen = apply(tranche, *wanted, flags=["--dry-run"])
    assert "nothing has changed" in foreseen.stderr
    assert everything(tranche) == before
    assert foreseen.stdout.splitlines()[1:6] == [
        "partition/a changed: Running on GPU 0",
        "  memory.request: 40Gi -> 50Gi",
        "  memory.limit: 40Gi -> 50Gi",
        "  compute.request: 0% -> 30%",
        "partition/b created: Running on GPU 1",
    ]
    assert [line.partition(" (")[0] for line in applied(tranche, *wanted).splitlines()] == [
        line.partition(" (")[0] for line in foreseen.stdout.splitlines()
    ]
    assert states(tranche) == {"a": "Running", "b": "Running", "c": "Pending"}


@pytest.mark.parametrize(
    ("bad", "says"),
    [
        (partition("z", "100Gi"), "short"),
        (partition("z", "1Gi", gpus={"select": "L4"}), "there is no GPU matching"),
        (partition("z", "1Gi", tenant="nobody"), 'there is no tenant "nobody"'),
        (partition("z", "8Gi", tenant="new"), "quota"),
        (partition("old", "78Gi"), "short"),
        (partition("old", "2Gi", priority="batch"), "not its priority: standard -> batch; delete it first"),
        (partition("held", "4Gi"), "belongs to a `tranche run`"),
        (tenant("fixed", weight=5), "comes from the daemon's configuration"),
    ],
)
def test_one_bad_object_refuses_them_all(tranche, bad, says):
    configure(tranche, "tenants: {fixed: {}}")
    hold(tranche, "--name", "held", "--memory", "4Gi")
    applied(tranche, partition("old", "2Gi"), partition("other", "1Gi"))
    before = everything(tranche)
    good = [tenant("new", quota={"memory": "10Gi"}), partition("a", "8Gi", tenant="new"), partition("other", "3Gi")]
    assert says in the_line(apply(tranche, *good, bad), 1)
    assert everything(tranche) == before
    kill(daemon_pid(tranche))
    assert everything(tranche) == before


def test_one_partition_takes_the_room_that_a_later_one_gives_up(tranche):
    applied(tranche, partition("a", "10Gi", compute="20%"), partition("b", "60Gi", compute="80%"))
    agent = tranche.agent_in("a")
    agent.call(gpu.start)
    applied(tranche, partition("a", "60Gi", compute="80%"), partition("b", "10Gi", compute="20%"))
    assert agent.call(gpu.memory)["total"] == 60 * GiB


def reboot(tranche):
    """Ends the daemon, MPS and the simulated cards, and leaves the files of another boot."""
    for pid in (daemon_pid(tranche), mps_pid(tranche)):
        kill(pid)
    (tranche.state_dir / "tenure").write_text("another-boot\nh100\n")
    shutil.rmtree(tranche.state_dir / "sim")


@pytest.mark.parametrize(
    "end", [lambda t: kill(daemon_pid(t)), lambda t: t.cli("shutdown"), reboot], ids=["kill", "shutdown", "reboot"]
)
def test_declared_objects_outlast_the_daemon(tranche, end):
    applied(tranche, tenant("team", weight=3), partition("a", "50Gi", tenant="team"), partition("b", "50Gi"))
    assert tranche.cli("resize", "a", "--memory", "40Gi").returncode == 0
    before = everything(tranche)
    end(tranche)
    assert (everything(tranche), states(tranche)) == (before, {"a": "Running", "b": "Pending"})
    agent = tranche.agent_in("a")
    agent.call(gpu.start)
    assert agent.call(gpu.memory)["total"] == 40 * GiB


def test_partition_with_damaged_pages_is_made_anew(tranche):
    applied(tranche, partition("a", "2Gi"))
    os.truncate(directory_of(tranche, "a") / "ledger", 0)
    eventually(lambda: reasons(tranche, "a") == ["Admitted", "LedgerDamaged", "Admitted"])
    assert tranche.agent_in("a").call(gpu.try_start) == 0


def test_delete_stops_the_processes_and_lasts(tranche):
    applied(tranche, tenant("team"), partition("a", "2Gi", tenant="team"))
    agent = tranche.agent_in("a")
    assert "still has the partition a" in the_line(tranche.cli("delete", "tenant/team"), 1)
    assert tranche.cli("delete", "a").stdout == "partition/a deleted\n"
    assert agent.process.wait(30) != 0
    assert tranche.cli("delete", "tenant/team").stdout == "tenant/team deleted\n"
    kill(daemon_pid(tranche))
    assert (states(tranche), len(tranche.get("tenants"))) == ({}, 1)
    for name, status, says in [
        ("a", 1, "no partition"),
        ("tenant/default", 1, "always exists"),
        ("gpu/0", 2, "tenant"),
    ]:
        assert says in the_line(tranche.cli("delete", name), status)


def stubborn_process_in(tranche, name):
    agent = tranche.agent_in(name)
    agent.call(ignore_sigterm)
    return agent


def test_next_daemon_finishes_a_delete(tranche):
    configure(tranche, "stopGrace: 3s")
    applied(tranche, partition("a", "2Gi"))
    agent = stubborn_process_in(tranche, "a")
    with ThreadPoolExecutor() as pool:
        pool.submit(tranche.cli, "delete", "a")
        eventually(lambda: states(tranche) == {"a": "Stopping"})
        kill(daemon_pid(tranche))
    eventually(lambda: states(tranche) == {})
    assert agent.process.wait(30) != 0


def test_delete_that_cannot_be_stored_is_refused(tranche):
    applied(tranche, partition("a", "50Gi"), partition("b", "50Gi"))
    daemon = daemon_pid(tranche)
    before = resource.prlimit(daemon, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon, resource.RLIMIT_FSIZE, (1, before[1]))
    refusals = [tranche.cli("delete", name) for name in "ab"]
    resource.prlimit(daemon, resource.RLIMIT_FSIZE, before)
    assert all("database" in the_line(refusal, 1) for refusal in refusals)
    assert states(tranche) == {"a": "Running", "b": "Pending"}


def test_tenant_cannot_be_deleted_from_under_its_partitions_during_a_shutdown(tranche):
    configure(tranche, "stopGrace: 3s")
    applied(tranche, tenant("team"), partition("a", "1Gi", tenant="team"), partition("slow", "1Gi"))
    stubborn_process_in(tranche, "slow")
    with ThreadPoolExecutor() as pool:
        pool.submit(tranche.cli, "shutdown")
        eventually(lambda: states(tranche) == {"slow": "Stopping"})
        assert tranche.cli("delete", "tenant/team").returncode == 1
    assert states(tranche) == {"a": "Running", "slow": "Running"}


def test_growth_leaves_a_waiting_partition_its_quota(tranche):
    hold(tranche, "--memory", "50Gi")
    team = tenant("team", quota={"memory": "40Gi"})
    applied(tranche, team, partition("a", "10Gi", tenant="team"), partition("b", "30Gi", tenant="team"))
    assert "quota" in the_line(apply(tranche, partition("a", "20Gi", tenant="team")), 1)


def test_limit_that_is_dropped_leaves_no_trace(tranche):
    applied(tranche, partition("a", "1Gi", compute={"limit": "25%"}))
    applied(tranche, partition("a", "1Gi"))
    assert tranche.status("a")["gpus"][0].items() >= {"sms": 132, "fence": None}.items()


def test_apply_is_audited_and_a_dry_run_is_not(tranche):
    apply(tranche, partition("a", "1Gi"), flags=["--dry-run"])
    applied(tranche, tenant("team"), partition("a", "1Gi"))
    apply(tranche, partition("b", "900Gi"))
    records = eventually(lambda: (r := [e for e in audit(tranche) if e["action"] == "apply"])[1:] and r)
    assert [record["outcome"] for record in records] == ["done", "refused"]
    assert records[0]["detail"] == "created tenant team, created partition a"


def audit(tranche):
    return [item["status"] for item in json.loads(tranche.cli("audit", "-o", "json").stdout)["items"]]


def test_two_partitions_can_trade_memory_for_compute(tranche):
    applied(tranche, partition("a", "10Gi", compute="70%"), partition("b", "60Gi", compute="30%"))
    applied(tranche, partition("a", "60Gi", compute="30%"), partition("b", "10Gi", compute="70%"))
    specs = [item["spec"] for item in tranche.get("partitions")]
    assert [(spec["memory"]["limit"], spec["compute"]["request"]) for spec in specs] == [
        ("60Gi", "30%"),
        ("10Gi", "70%"),
    ]
