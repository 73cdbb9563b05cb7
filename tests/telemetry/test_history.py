"""Readings, their history and `tranche usage`, from real guests."""

import json
import re
import sqlite3
import subprocess
import sys

import pytest

from daemon.steps import configure, daemon_pid, get_busy, kill, reasons, the_line
from daemon.test_api import Api
from support import gpu
from support.gpu import MiB
from support.manifests import partition, tenant
from support.tranche import eventually

GiB = 1024 * MiB


@pytest.fixture
def api(tranche):
    configure(tranche, "sampleInterval: 200ms")
    return Api(tranche)


def figures(api, name, measure, which="peak"):
    items = api.items("/history", f"?name={name}&measures={measure}")
    return [x for item in items for x in item["measures"].get(measure, {}).get(which, []) if x is not None]


def test_the_idle_tenant_reads_zero_and_lends_to_the_busy_one(tranche, api):
    tranche.agent("--memory", "2Gi", "--name", "idle", "--compute", "25%").call(gpu.start)
    tranche.agent("--memory", "2Gi", "--name", "busy", "--compute", "25%").call(get_busy)
    eventually(lambda: max(figures(api, "busy", "computeUsedPercent"), default=0) > 90)
    assert max(figures(api, "idle", "computeUsedPercent")) < 2

    def loans():
        parts = {item["metadata"]["name"]: item["status"]["gpus"][0] for item in api.items("/partitions")}
        return parts["idle"]["lentSms"] and parts["busy"]["borrowedSms"] and (parts["idle"], parts["busy"])

    idle, busy = eventually(loans)
    assert (idle["lentSms"], idle["borrowedSms"]) == (idle["requestedSms"], 0)
    assert (busy["lentSms"], busy["borrowedSms"]) == (0, 132 - busy["requestedSms"])
    card = tranche.get("gpus")[0]["status"]
    assert 0 < card["powerWatts"] <= card["powerLimitWatts"]


def test_sms_that_were_taken_back_are_no_longer_shown_as_borrowed(tranche, api):
    def borrower():
        return api.call("GET", "/partitions/{name}", name="busy")[1]["status"]["gpus"][0]

    owner = tranche.agent("--memory", "2Gi", "--name", "owner", "--compute", "75%")
    owner.call(gpu.start)
    tranche.agent("--memory", "2Gi", "--name", "busy", "--priority", "batch").call(get_busy)
    eventually(lambda: borrower()["borrowedSms"] == 132)
    owner.call(get_busy)
    fenced = eventually(lambda: (part := borrower())["sms"] < 132 and part["borrowedSms"] and part)
    assert fenced["borrowedSms"] == fenced["sms"]


def test_a_card_without_counters_reads_null_and_has_no_such_series(make_tranche):
    tranche = make_tranche("a100-40")
    api = Api(tranche)
    (card,) = eventually(lambda: api.items("/history", "?kind=gpu"))
    assert set(card["measures"]) == {
        "memoryUsedBytes",
        "memoryReservedBytes",
        "busyPercent",
        "powerWatts",
        "temperatureCelsius",
    }
    assert tranche.get("gpus")[0]["status"]["smOccupancyPercent"] is None
    metrics = api.call("GET", "/metrics")[1]
    assert "tranche_gpu_busy_ratio" in metrics
    assert "bandwidth" not in metrics


def spike():
    gpu.free(gpu.alloc(3 * GiB))


def test_a_peak_between_samples_is_kept_and_outlasts_the_daemon_and_the_partition(tranche, api):
    agent = tranche.agent("--memory", "8Gi", "--name", "job")
    agent.call(gpu.start)
    base = tranche.status("job")["memoryUsedBytes"]
    agent.call(spike)
    eventually(lambda: max(figures(api, "job", "memoryUsedBytes"), default=0) == base + 3 * GiB)
    agent.close()
    kill(daemon_pid(tranche))
    assert max(figures(Api(tranche), "job", "memoryUsedBytes")) == base + 3 * GiB


def test_a_peak_from_while_there_was_no_daemon_is_kept(tranche, api):
    agent = tranche.agent("--memory", "8Gi", "--name", "job")
    agent.call(gpu.start)
    kill(daemon_pid(tranche))
    agent.call(spike)
    again = Api(tranche)
    eventually(lambda: max(figures(again, "job", "memoryUsedBytes"), default=0) > 3 * GiB)


def test_a_job_that_ends_between_two_samples_leaves_its_peak_and_its_refusal(tranche):
    configure(tranche, "sampleInterval: 2s")
    api = Api(tranche)
    agent = tranche.agent("--memory", "8Gi", "--name", "job")
    agent.call(gpu.start)
    agent.call(spike)
    agent.call(gpu.try_alloc, 9 * GiB)
    agent.close()
    eventually(lambda: any(figures(api, "job", "refusalsPerSecond")))
    assert max(figures(api, "job", "memoryUsedBytes")) > 3 * GiB


def test_usage_charges_the_larger_share_and_a_tenant_sees_only_its_own(tranche, api):
    api.applied(tenant("a"), tenant("b"), partition("wide", "2Gi", "a", compute="50%"), partition("deep", "40Gi", "b"))
    eventually(lambda: len(api.items("/usage")) == 2)
    report = json.loads(tranche.cli("usage", "--price", "$6.88", "-o", "json").stdout)
    a, b = report["items"]
    usable = tranche.get("gpus")[0]["spec"]["memoryUsableBytes"]
    assert report["simulated"]
    assert a["gpuHours"] / a["gibHours"] == pytest.approx(0.5 / 2)
    assert b["gpuHours"] / b["gibHours"] == pytest.approx(GiB / usable, rel=1e-4)
    assert (a["cost"], a["usedGpuHours"]) == (pytest.approx(6.88 * a["gpuHours"]), 0)
    rows = tranche.cli("usage", "--by", "partition", "-o", "csv").stdout.splitlines()
    assert [row.split(",")[:2] for row in rows] == [["TENANT", "PARTITION"], ["a", "wide"], ["b", "deep"]]
    assert tranche.cli("usage").stdout.endswith("(simulated GPU)\n")
    assert json.loads(tranche.cli("usage", "--until", "2020-01-01", "-o", "json").stdout)["items"] == []

    own = api.issue(tenant="a")
    for route in ("/usage", "/history", "/recommendations"):
        assert [item["tenant"] for item in own.items(route)] == ["a"]
    assert "deep" not in own.call("GET", "/metrics")[1]


def test_a_new_tenant_inherits_no_readings_by_its_name(tranche):
    configure(tranche, "sampleInterval: 2s")
    api = Api(tranche)
    api.applied(tenant("a"), partition("secret", "2Gi", "a"))
    eventually(lambda: api.items("/usage"))
    api.call("DELETE", "/partitions/{name}", name="secret")
    api.call("DELETE", "/tenants/{name}", name="a")
    api.applied(tenant("a"))
    heir = api.issue(tenant="a")
    assert "secret" not in heir.call("GET", "/metrics")[1]
    api.applied(partition("own", "2Gi", "a"))
    assert [item["name"] for item in eventually(lambda: heir.items("/history"))] == ["own"]
    assert api.items("/usage")[1]["tenant"].startswith("a (gone 20")


@pytest.mark.parametrize("damage", ["garbage", "newer"])
def test_an_unusable_history_stops_nothing_is_not_overwritten_and_heals(tranche, damage):
    configure(tranche, "sampleInterval: 200ms")
    path = tranche.state_dir / "history.db"
    if damage == "garbage":
        path.write_bytes(b"x" * 8192)
    else:
        sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    before = path.read_bytes()
    assert tranche.run("--memory", "1Gi", command=["true"]).returncode == 0
    assert "history.db" in the_line(tranche.cli("usage"), 1)
    assert eventually(lambda: reasons(tranche).count("HistoryFailed")) == 1
    assert path.read_bytes() == before
    path.rename(path.with_suffix(".aside"))
    eventually(lambda: Api(tranche).items("/history", "?kind=gpu"))


def test_on_a_full_disk_history_is_still_read_and_readings_wait_for_room(tranche, small_disk, api):
    agent = tranche.agent("--memory", "8Gi", "--name", "job")
    agent.call(gpu.start)
    eventually(lambda: figures(api, "job", "memoryUsedBytes"))
    filler = small_disk()
    agent.call(gpu.alloc, 3 * GiB)

    def sampled():
        used = re.search(r"^tranche_partition_memory_used_bytes\S+ (\d+)", api.call("GET", "/metrics")[1], re.M)
        return int(used[1]) > 3 * GiB

    eventually(sampled)
    # Another program takes every page that comes free, even for a moment.
    greedy = "import os\nwhile True:\n try: os.write(1, bytes(4096))\n except OSError: pass"
    with filler.open("ab") as file, subprocess.Popen([sys.executable, "-c", greedy], stdout=file) as writer:
        try:
            for _ in range(200):
                assert max(figures(api, "job", "memoryUsedBytes")) < 3 * GiB
        finally:
            writer.kill()
    filler.unlink()
    eventually(lambda: max(figures(api, "job", "memoryUsedBytes")) > 3 * GiB)


def test_bad_questions_name_their_cause(tranche, api):
    for query, cause in {
        "/history?window=33d": "32d",
        "/history?kind=gpu&measures=batchSize": "batchSize",
        "/history?after=x": "after",
        "/usage?price=nan": "price",
        "/usage?until=-1": "until",
        "/metrics?dcgm=yes": "partitions",
    }.items():
        route, _, parameters = query.partition("?")
        status, reply = api.call("GET", route, query=f"?{parameters}")
        assert status == 400
        assert cause in reply["error"]["message"]
    assert "not a day" in the_line(tranche.cli("usage", "--until", "2027-02-30"), 2)
