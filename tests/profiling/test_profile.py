"""`tranche profile`, end to end. The curve depends on timing, so sweep_test.cpp checks it on a modelled program."""

import json
import sys
from pathlib import Path

import pytest

from daemon.steps import configure
from support.manifests import applied, partition

QUICKLY = ("--dwell", "100ms", "--rounds", "1", "--tolerance", "100%")
GIB = 1 << 30

# Prints each new count of its SMs. Once the file in its argument exists, it takes more memory and ends.
PROGRAM = """
import os, sys
from benchmarks.tenants.simulated import Card
card, last = Card(), None
card.hold(3 << 30)
while not os.path.exists(sys.argv[1]):
    card.launch(0.002)
    if last != (last := card.count_sms()):
        print("on", last, file=sys.stderr)
card.hold(2 << 30)
sys.exit(7)
"""


def profile(tranche, *flags, until="/nonexistent", prelude="", **options):
    command = [sys.executable, "-c", prelude + PROGRAM, until]
    return tranche.cli("profile", *QUICKLY, *flags, "--", *command, cwd=Path(__file__).parents[2], **options)


def test_it_moves_the_fence_through_the_mig_sizes_and_advise_reads_the_result(tranche, short_dir):
    result = profile(tranche, "--stop", "--name", "job", "--out", short_dir / "job.json")
    assert result.returncode == 0, result.stderr
    seen = {int(line[3:]) for line in result.stderr.splitlines() if line.startswith("on ")}
    saved = json.loads((short_dir / "job.json").read_text())
    assert sorted(seen) == [point["sms"] for point in saved["points"]] == [16, 24, 32, 60, 64, 96, 132]
    assert 3 * GIB < saved["peakMemoryBytes"] < 4 * GIB
    assert all(point["dramPercent"] is not None for point in saved["points"])
    for words in ("(simulated GPU)", "1g.10gb", "keeps 90% of full speed", "does not divide memory bandwidth"):
        assert words in result.stdout
    assert tranche.get("partitions") == []

    (short_dir / "mix.yaml").write_text("workloads: [{name: a, profile: job.json}, {name: b, profile: job.json}]")
    advice = tranche.cli("advise", "-f", short_dir / "mix.yaml", "--no-mig")
    assert "simulated GPU" in advice.stdout, advice.stderr
    assert tranche.cli("apply", "-f", "-", input=advice.stdout).returncode == 0
    assert len(tranche.get("partitions")) == 2


def test_the_command_goes_on_and_a_card_without_gpm_has_unknown_dram_use(make_tranche, short_dir):
    out = short_dir / "job.json"
    result = profile(make_tranche("a100-40"), "--sms", "30", "-o", "json", "--out", out, until=out)
    assert result.returncode == 7, result.stderr
    printed = json.loads(result.stdout)
    assert [(point["sms"], point["dramPercent"]) for point in printed["points"]] == [(28, None), (108, None)]
    assert {each["speedPercent"] for each in printed["mig"]} == {None}
    assert json.loads(out.read_text())["peakMemoryBytes"] > 5 * GIB > printed["peakMemoryBytes"]


def test_stop_succeeds_however_the_command_exits_and_out_is_an_ordinary_file(tranche, short_dir):
    prelude = "import os, signal; signal.signal(signal.SIGTERM, lambda *_: os._exit(1))"
    kept, link, plain = (short_dir / name for name in ("kept.json", "link.json", "plain.json"))
    kept.touch()
    link.symlink_to(kept)
    for out in (link, plain):
        result = profile(tranche, "--stop", "--sms", "32", "--out", out, prelude=prelude, umask=0o022)
        assert result.returncode == 0, result.stderr
    assert link.is_symlink() and json.loads(kept.read_text())["kind"] == "Profile"
    assert plain.stat().st_mode & 0o777 == 0o644


def test_beside_an_idle_request_it_reports_the_sizes_that_it_could_have(tranche):
    applied(tranche, partition("idle", "2Gi", compute={"request": "50%"}))
    result = profile(tranche, "--stop", "-o", "json")
    assert result.returncode == 0, result.stderr
    seen = {int(line[3:]) for line in result.stderr.splitlines() if line.startswith("on ")}
    sizes = [point["sms"] for point in json.loads(result.stdout)["points"]]
    assert sizes == sorted(set(sizes)) and set(sizes) <= seen and sizes[-2:] == [92, 132]


@pytest.mark.parametrize(
    ("simulate", "config"), [("h100x2", "mps: {pools: {chat: {gpu: 0, sms: 32}}}"), ("a100-40x2", "mig: {gpus: [0]}")]
)
def test_it_passes_over_a_roomier_card_that_has_no_fences(make_tranche, simulate, config):
    tranche = make_tranche(simulate, {"TRANCHE_SIM_WITH": "mps-v3"})
    configure(tranche, config)
    applied(tranche, partition("other", "2Gi", gpus={"select": "1"}))
    result = profile(tranche, "--stop", "--sms", "32")
    assert result.returncode == 0, result.stderr


def test_without_a_profile_it_says_why_and_fails(tranche, short_dir):
    idle = tranche.cli("profile", "--out", short_dir / "none.json", "--", "true")
    assert (idle.returncode, "launched nothing" in idle.stderr) == (125, True)
    assert not (short_dir / "none.json").exists()
    assert tranche.cli("profile", "--", "sh", "-c", "exit 3").returncode == 3
    for sms in ("132", "16,200"):
        assert "GPU 0 has 132; name sizes below that" in tranche.cli("profile", "--sms", sms, "--", "true").stderr


def test_a_card_that_cannot_be_fenced_is_refused(make_tranche):
    result = make_tranche(env={"TRANCHE_SIM_WITHOUT": "green"}).cli("profile", "--", "true")
    assert (result.returncode, "cannot be fenced" in result.stderr) == (125, True)


@pytest.mark.parametrize(
    ("flag", "value", "problem"),
    [
        ("--keep", "120%", "over 100%"),
        ("--sms", "16,x", "like 16,32,64"),
        ("--rounds", "0", "from 1 to 100"),
        ("--dwell", "5ms", "from 100ms to 1m"),
        ("--out", "/nonexistent/job.json", "cannot write"),
        ("--out", "/dev/null", "is not a file"),
    ],
)
def test_bad_flags_are_refused_before_the_command_starts(tranche, flag, value, problem):
    result = tranche.cli("profile", flag, value, "--", "echo", "started")
    assert (result.returncode, result.stdout) == (125, "")
    assert f"{flag}: " in result.stderr and problem in result.stderr
