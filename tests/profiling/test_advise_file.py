"""`tranche advise -f`: its input, and that `apply` takes its output. search_test.cpp checks the search."""

import json
import subprocess

import pytest

from daemon.divided import Divided
from daemon.steps import configure
from support.tranche import BINARY, clean_env


def workload(name, useful_sms=132, dram=None, **more):
    points = [{"sms": useful_sms, "speedPercent": 100, "dramPercent": dram}]
    return {"name": name, "profile": {"points": points}, "memory": "4Gi"} | more


def advise(workloads, *flags, **gpus):
    request = json.dumps({"gpus": {"model": "h100"} | gpus, "workloads": workloads}, indent=1)
    command = [BINARY, "advise", "-f", "-", *flags]
    return subprocess.run(command, input=request, env=clean_env(), capture_output=True, text=True, timeout=60)


def specs(workloads, *flags, **gpus):
    result = advise(workloads, "-o", "json", *flags, **gpus)
    assert result.returncode == 0, result.stderr
    return {item["metadata"]["name"]: item["spec"] for item in json.loads(result.stdout)["items"]}


def test_apply_gives_each_workload_the_sms_that_it_was_advised(make_tranche):
    tranche = make_tranche("h100x2")
    advice = advise([workload("small", 16), workload("medium", 40), workload("large")], select=1)
    applied = tranche.cli("apply", "-f", "-", input=advice.stdout)
    assert applied.returncode == 0, applied.stderr
    placements = {item["metadata"]["name"]: item["status"]["gpus"][0] for item in tranche.get("partitions")}
    assert {name: (each["index"], each["requestedSms"]) for name, each in placements.items()} == {
        "small": (1, 16),
        "medium": (1, 40),
        "large": (1, 76),
    }
    assert "add up to 2.58" in advice.stdout and "DRAM use is unknown" in advice.stdout


def test_an_untrusted_workload_gets_an_instance_and_one_tenant_shares_another():
    advised = specs([workload("guest", 64, trust="untrusted", memory="30Gi")] + [workload(n, 8) for n in "abcde"])
    assert advised.pop("guest") == {
        "memory": "30Gi",
        "compute": "48.49%",
        "trust": "untrusted",
        "isolation": "mig",
        "gpus": {"select": "0", "profile": "4g.40gb", "start": 0},
    }
    assert "mig-mps" in {spec["isolation"] for spec in advised.values()}
    assert all(spec["gpus"]["start"] >= 4 for spec in advised.values())


def test_apply_makes_the_advised_instances(tranche):
    card = Divided(tranche)
    workloads = [workload("guest", 64, trust="untrusted", memory="30Gi")] + [workload(n, 8) for n in "abcde"]
    assert tranche.cli("apply", "-f", "-", input=advise(workloads).stdout).returncode == 0
    for name, spec in specs(workloads).items():
        instance = card.instance(name)
        assert (instance["profile"], instance["start"]) == (spec["gpus"]["profile"], spec["gpus"]["start"])
    assert tranche.status("guest")["gpus"][0]["requestedSms"] == 64


def test_it_says_which_cards_to_hand_over(make_tranche):
    workloads = [workload(name, 28, trust="untrusted") for name in "ab"]
    workloads += [workload("c", 48, memory="30Gi"), workload("d", 56)]
    advice = advise(workloads, model="a100-40", count=2).stdout
    divided = int(advice.partition("`mig: {gpus: [")[2].partition("]}`")[0])
    assert f"Keep GPU {1 - divided} out of MIG mode" in advice
    assert "Keep GPU" not in advise(workloads, count=2).stdout

    tranche = make_tranche("a100-40x2")
    configure(tranche, f"mig: {{gpus: [{divided}]}}")
    result = tranche.cli("apply", "-f", "-", input=advice)
    assert result.returncode == 0, result.stderr
    assert all(item["status"]["gpus"] for item in tranche.get("partitions"))


@pytest.mark.parametrize("stream", ["-", "/dev/stdin", "/dev/fd/0"])
def test_a_streams_profiles_are_in_the_current_directory(tranche, short_dir, stream):
    (short_dir / "job.json").write_text(json.dumps(workload("a")["profile"]))
    request = "{gpus: {model: h100}, workloads: [{name: a, memory: 4Gi, profile: job.json}]}"
    result = tranche.cli("advise", "-f", stream, input=request, cwd=short_dir)
    assert result.returncode == 0, result.stderr


def test_floors_keep_a_slow_workload_from_being_starved():
    assert specs([workload("a", 124), workload("b")])["b"]["compute"] == "6.06%"
    assert specs([workload("a", 124), workload("b", keep="30%")])["b"]["compute"] == "30.3%"
    assert specs([workload("a", 124), workload("b", compute="24%")])["b"]["compute"] == "24.24%"


def test_workloads_that_both_need_the_bandwidth_go_to_different_cards():
    advised = specs([workload(name, 32, dram) for name, dram in zip("abcd", (80, 80, 5, 5), strict=True)], count=2)
    assert advised["a"]["gpus"] != advised["b"]["gpus"]


def test_what_does_not_fit_is_named_and_nothing_is_printed():
    result = advise([workload("a"), workload("b", trust="regulated"), workload("huge", memory="100Gi")], "--no-mig")
    assert (result.returncode, result.stdout) == (1, "")
    assert "huge does not fit: it needs 100 GiB" in result.stderr
    assert result.stderr.count("does not fit") == 2


def with_points(*points):
    return [workload("a", profile={"points": list(points)})]


@pytest.mark.parametrize(
    ("workloads", "gpus", "problem"),
    [
        ([], {}, "a search takes 1 to 18"),
        ([workload(f"w{i}") for i in range(19)], {}, "there are 19"),
        ([workload("a"), workload("a")], {}, "workloads[1].name: another workload is called a"),
        ([workload("a", trusted="no")], {}, 'the nearest valid one here is "trust"'),
        ([workload("a", memory=None)], {}, "its profile has no peak memory"),
        ([workload("a", keep="150%")], {}, "over 100%"),
        ([workload("a", profile="/nonexistent.json")], {}, 'workloads[0].profile: cannot read "/nonexistent.json"'),
        ([workload("a", profile="-")], {}, "cannot come from standard input"),
        (with_points(), {}, "give at least one"),
        (with_points({"sms": 8, "speedPercent": "nan"}), {}, "is not a number from 0 to 1000"),
        (with_points({"sms": 8, "speedPercent": 0.6}), {}, "write percentages"),
        (with_points(*2 * [{"sms": 8, "speedPercent": 50}]), {}, "8 SMs are given twice"),
        ([workload("a")], {"model": "l4"}, 'it is for a card of 132 SMs, but "l4" has 58'),
        ([workload("a")], {"model": "gtx"}, "not a known model"),
        ([workload("a")], {"model": None}, "no profile names its GPU"),
        ([workload("a")], {"count": 0}, "from 1 to 64"),
        ([workload("a")], {"select": [1, 1]}, "given twice"),
        ([workload("a")], {"select": "H100"}, "a model goes in gpus.model"),
    ],
)
def test_bad_input_is_named(workloads, gpus, problem):
    result = advise(workloads, **gpus)
    assert (result.returncode, result.stdout) == (2, "")
    assert problem in result.stderr
