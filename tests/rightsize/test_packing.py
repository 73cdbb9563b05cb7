"""The fleet's packing and its money."""

import pytest

from .fleet import ENGINE, FREE, Fleet, cards

DAY, NIGHT = [80] * 12 + [5] * 12, [5] * 12 + [80] * 12


@pytest.mark.parametrize(("steps", "step"), [(720, 3600), (2880, 900)])
def test_twenty_gpus_at_five_percent_for_a_month(rightsize, steps, step):
    fleet = Fleet(steps, step)
    for gpu in range(20):
        fleet.add(gpu, f"model{gpu}", used=16000, util=5)
    money = rightsize.of(fleet, "--price", "6.88")["fleet"]
    assert (money["wastedCost"], money["wastedCostPerMonth"]) == (94118.4, 94118.4)
    assert (money["neededGpus"], len(money["freedGpus"]), len(money["freedNodes"])) == (5, 15, 3)
    assert money["savingPerMonth"] == 74304
    assert "$94,118" in rightsize.cli("--from", "input", "--price", "6.88").stdout


def test_a_price_keeps_its_fractions_of_a_cent(rightsize):
    assert rightsize.of(Fleet().add(0, "a"), "--price", "0.526")["fleet"]["pricePerGpuHour"] == 0.526


@pytest.mark.parametrize(("step", "hours"), [(15, 4), (45, 10), (420, 168), (900, 336)])
def test_gpu_hours_do_not_depend_on_the_rate_of_sampling(rightsize, step, hours):
    fleet = rightsize.of(Fleet(hours * 3600 // step, step).add(0, "a", util=5))["fleet"]
    assert (fleet["gpuHours"], fleet["wastedGpuHours"]) == pytest.approx((hours, 0.95 * hours), rel=1e-3)


def test_machines_that_log_at_different_rates_count_alike_but_for_their_gaps(rightsize):
    fleet = Fleet(1440, 10).add(0, "often", util=0)
    fleet.series += Fleet(240, 60).add(4, "seldom", util=[100] * 90 + [None] * 60 + [100] * 90).series
    report = rightsize.of(fleet)
    assert [item["observedSeconds"] for item in report["items"]] == pytest.approx([14400, 14400], rel=0.01)
    assert report["fleet"]["gpuHours"] == pytest.approx(7, rel=0.01)
    assert report["fleet"]["meanComputePercent"] == pytest.approx(300 / 7, rel=0.01)


def test_peaks_that_coincide_are_kept_apart_and_others_share(rightsize):
    assert cards(rightsize.of(Fleet().add(0, "a", util=DAY).add(1, "b", util=DAY))) == [["ml/a"], ["ml/b"]]
    assert cards(rightsize.of(Fleet().add(0, "a", util=DAY).add(1, "b", util=NIGHT))) == [["ml/a", "ml/b"]]


def test_peaks_coincide_though_their_exporters_were_scraped_at_different_seconds(rightsize):
    fleet = Fleet().add(0, "a", util=DAY).add(1, "b", util=[30, 0] * 12)
    for series in fleet.series[2:]:
        series["values"] = [[time + 170, value] for time, value in series["values"]]
    report = rightsize.of(fleet)
    assert (report["window"]["stepSeconds"], len(cards(report))) == (300, 2)


def test_a_gap_is_not_idleness(rightsize):
    fleet = Fleet(36).add(0, "a", util=[80] * 12 + [None] * 12 + [80] * 12)
    assert len(cards(rightsize.of(fleet.add(1, "b", util=[0] * 12 + [80] * 12 + [0] * 12)))) == 2


def test_memory_is_reserved_with_its_margin_for_as_long_as_a_pod_lives(rightsize):
    high, low = [35000] * 12, [1000] * 12
    assert len(cards(rightsize.of(Fleet().add(0, "a", high + low).add(1, "b", low + high)))) == 2
    in_turn = Fleet().add(0, "a", high, [10] * 12).add(0, used=0, util=0, first=12).add(1, "b", high, first=12)
    assert cards(rightsize.of(in_turn)) == [["ml/a", "ml/b"]]


def test_a_jobs_last_step_counts_unless_its_successor_has_it(rightsize):
    ends = Fleet().add(0, "a", [50000] * 13, [10] * 13)
    assert cards(rightsize.of(ends.add(0, "b", 50000, first=12).add(1, used=0, util=0))) == [["ml/a", "ml/b"]]
    ends = Fleet().add(0, "a", [50000] * 13, [10] * 13).add(0, used=0, util=0, first=13)
    assert cards(rightsize.of(ends.add(1, "b", 50000, first=12))) == [["ml/a"], ["ml/b"]]


def test_untrusted_work_gets_instances_or_whole_cards(rightsize):
    def fleet(model):
        made = Fleet().add(0, "a", modelName=model).add(1, "b", modelName=model)
        return made.add(2, "c", namespace="guest", modelName=model).add(3, "d", trust="regulated", modelName=model)

    report = rightsize.of(fleet("NVIDIA H100 80GB HBM3"), "--untrusted", "guest/*")
    assert cards(report) == [["guest/c", "ml/d"], ["ml/a", "ml/b"]]
    seats = [seat for card in report["fleet"]["pools"][0]["packing"] for seat in card["workloads"]]
    assert {seat["workload"] for seat in seats if seat["migProfile"] == "1g.10gb"} == {"guest/c", "ml/d"}
    report = rightsize.of(fleet("NVIDIA L40S"), "--untrusted", "guest/*")
    assert cards(report) == [["guest/c"], ["ml/a", "ml/b"], ["ml/d"]]
    assert "matches no workload" in rightsize.complaint("--from", "input", "--untrusted", "gest/*")


def test_work_on_mig_stays_on_mig_and_a_card_has_seven_slices(rightsize):
    fleet = Fleet()
    for gpu in range(8):
        fleet.add(gpu, f"p{gpu}", 2000, None, metrics={ENGINE: 0.01}, GPU_I_ID="1", GPU_I_PROFILE="7g.80gb")
    assert sorted(map(len, cards(rightsize.of(fleet)))) == [1, 7]


def test_the_gpus_of_one_pod_stay_apart_and_on_their_node(rightsize):
    report = rightsize.of(Fleet().add(0, "small").add(1, used=0, util=0).add(4, "train").add(5, "train"))
    assert cards(report) == [["ml/small", "ml/train"], ["ml/train"]]
    assert report["fleet"]["freedNodes"] == ["node0"]


def test_models_are_packed_apart(rightsize):
    report = rightsize.of(Fleet().add(0, "a").add(1, "b", modelName="NVIDIA L4"))
    assert [pool["neededGpus"] for pool in report["fleet"]["pools"]] == [1, 1]


def test_nothing_moves_between_nameless_cards_of_two_sizes_behind_one_of_unknown_size(rightsize):
    fleet = Fleet().add(0, "unknown", modelName="").add(1, "small", 4000, modelName="", metrics={FREE: 12000})
    fleet.add(2, "large", 30000, modelName="", metrics={FREE: 51000})
    assert rightsize.of(fleet)["fleet"]["freedGpus"] == []


def test_untrusted_replicas_on_cards_of_one_name_and_two_sizes_stay_where_they_are(rightsize):
    fleet = Fleet().add(0, "a-0", metrics={FREE: 32000}).add(1, "a-1", metrics={FREE: 73000})
    assert rightsize.of(fleet, "--untrusted", "ml/*")["fleet"]["neededGpus"] == 2


@pytest.mark.parametrize("steps", [20, 1])
def test_a_gpu_that_left_the_fleet_is_no_saving(rightsize, steps):
    report = rightsize.of(Fleet(48).add(0, "a").add(4, used=[0] * steps, util=[0] * steps), "--price", 1)
    assert [report["fleet"][key] for key in ("gpus", "freedGpus", "savingPerMonth")] == [1, [], 0]


def test_advice_that_outgrows_the_fleet_leaves_it_as_it_is(rightsize):
    report = rightsize.of(Fleet().add(0, "a", 38000).add(0, "b", 39000, util=20))
    assert (report["fleet"]["neededGpus"], cards(report)) == (1, [])
    assert "left as found" in report["notes"][0]
