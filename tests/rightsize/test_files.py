"""The formats of --from, as tools write them and as people save them again."""

import gzip
import json
from datetime import UTC, datetime

import pytest

from .fleet import H100, START, STEP, USED, Fleet, MiB, by_name

HEADER = ["timestamp", "index", "name", "utilization.gpu [%]", "memory.used [MiB]", "memory.total [MiB]"]
USE = [([10, 30] * 12, [19818] * 24), ([50] * 24, [2000] * 23 + [4000])]


def log(date="%Y/%m/%d %H:%M:%S.000", share="{} %".format, size="{} MiB".format, between=", ", start=START, step=STEP):
    rows = [HEADER]
    for i in range(24):
        time = datetime.fromtimestamp(start + i * step, UTC).strftime(date)
        rows += [[time, str(n), H100, share(util[i]), size(used[i]), size(81559)] for n, (util, used) in enumerate(USE)]
    return "".join(between.join(row) + "\n" for row in rows)


def answer(report):
    return {key: report[key] for key in ("items", "fleet", "window")}


def test_a_log_of_two_gpus(rightsize):
    report = rightsize.of(log())
    figures = [(i["workload"], i["peakMemoryBytes"] / MiB, i["recommendedComputePercent"]) for i in report["items"]]
    assert figures == [("gpu0", 19818, 30), ("gpu1", 4000, 50)]
    assert report["window"] == {"from": "2026-07-14T12:00:00Z", "seconds": 7200, "stepSeconds": 300}


SAME = {
    "no units": log(share=str, size=str),
    "semicolons": log("%d.%m.%Y %H:%M", "{},0".format, lambda n: f"{n:,}".replace(",", "."), ";"),
    "american": log("%m/%d/%y %I:%M %p", "{}%".format, '"{:,}"'.format, ","),
    "tabs": log("%d-%b-%Y %H:%M:%S", size=lambda n: f"{n:,}".replace(",", "\u00a0"), between="\t"),
    "title and total": "sep=,\nGPU log, July\n\n" + log() + "Total,,,1680,525632,\n,,,,,\n",
    "units row": log(share=str, size=str).replace("\n", "\n,,,%,MiB,MiB\n", 1),
    "restarted": log() + "Unable to determine the device handle for GPU0: Unknown Error\n" + log() + "2026/07/1",
    "header in words": log()
    .replace("utilization.gpu [%]", "Utilization GPU (%)")
    .replace("memory.used", "MEMORY_USED"),
    "gibibytes": log(size=lambda n: repr(n / 1024)).replace("[MiB]", "[GiB]"),
    "utf-16": log().replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + log()).encode("utf-16-be"),
    "byte order mark and old line ends": "\ufeff" + log().replace("\n", "\r"),
    "longer than a buffer": ("\r\n" * 200_000 + log()).replace("\r\n", "x\r\n", 1).encode("utf-16"),
    "among other text": f"# a report\nmemory.used\nis what is used\n# log\n{log()}# next\ntimestamp,a,b,c,d,e\n"
    "2026/07/14 12:00:00,0,x,y,z,w\n",
}


@pytest.mark.parametrize("form", SAME)
def test_a_log_that_was_saved_again_gives_the_same_answer(rightsize, form):
    assert answer(rightsize.of(SAME[form])) == answer(rightsize.of(log()))


def test_a_missing_reading_is_not_zero(rightsize):
    report = rightsize.of(log().replace("30 %", "[N/A]").replace("50 %", "[Not Supported]"))
    assert [(item["meanComputePercent"], item["class"]) for item in report["items"]] == [
        (10, "active"),
        (None, "unknown"),
    ]


def test_an_ambiguous_date_waits_for_one_that_tells_or_for_the_flag(rightsize):
    twelfth = START - 2 * 86400
    assert rightsize.of(log("%d/%m/%Y %H:%M", start=twelfth, step=3600))["window"]["from"] == "2026-07-12T12:00:00Z"
    unclear = log("%d/%m/%Y %H:%M", start=twelfth)
    assert "--date-order" in rightsize.complaint("--from", rightsize.write(unclear))
    assert rightsize.of(unclear, "--date-order", "mdy")["window"]["from"] == "2026-12-07T12:00:00Z"


def test_each_file_without_a_host_is_a_machine(rightsize):
    report = rightsize.json("--from", rightsize.write(log(), "a"), rightsize.write(log(), "b"))
    assert set(by_name(report)) == {"a/gpu0", "a/gpu1", "b/gpu0", "b/gpu1"}


def test_a_host_may_be_named_like_a_row_of_totals(rightsize):
    header, *rows = log().splitlines(keepends=True)
    totals = "Max, " + rows[-1]
    rows = [f"{host}, {row}" for host in ("max", "sum") for row in rows]
    report = rightsize.of("".join([f"host, {header}", *rows, totals]))
    assert set(by_name(report)) == {"max/gpu0", "max/gpu1", "sum/gpu0", "sum/gpu1"}


def test_a_log_of_processes(rightsize):
    rows = "timestamp, gpu_uuid, pid, process_name, used_gpu_memory [MiB]\n"
    rows += "".join(f"2026/07/14 12:00:00.000, GPU-1, {pid}, /bin/{name}, 500 MiB\n" for pid, name in enumerate("ab"))
    items = rightsize.of(rows, "--min-data", "0s")["items"]
    assert [(item["workload"], item["recommendedMemoryBytes"]) for item in items] == [
        ("a", 600 * MiB),
        ("b", 600 * MiB),
    ]


@pytest.mark.parametrize("rows", ["index, memory.used [MiB]\n" + "0, 1000\n" * 12, f'{USED}{{gpu="0"}} 1000\n' * 12])
def test_samples_with_no_time_need_an_interval(rightsize, rows):
    report = rightsize.of(rows)
    assert (report["items"][0]["recommendedMemoryBytes"], "--interval" in report["notes"][0]) == (None, True)
    assert rightsize.of(rows, "--interval", "5m")["items"][0]["recommendedMemoryBytes"] == 1200 * MiB


FLEET = Fleet().add(0, 'a"b\\c}', used=[1000, 3000] * 12).add(1, "b", util=[0, 40] * 12)


@pytest.mark.parametrize(
    "content",
    [
        "# TYPE other gauge\nother 1\n" + FLEET.exposition(),
        FLEET.exposition(per_second=1) + "# EOF\n",
        json.dumps(FLEET.series, indent=2),
        "\n".join(json.dumps({"data": {"result": [series]}}) for series in FLEET.series),
        FLEET.json().encode("utf-16"),
    ],
    ids=["scrape", "openmetrics", "promtool", "several results", "utf-16"],
)
def test_every_form_of_the_same_series_gives_the_same_answer(rightsize, content):
    assert rightsize.of(content) == rightsize.of(FLEET)


def test_standard_input(rightsize):
    assert rightsize.json("--from", "-", input=log()) == rightsize.of(log())


def test_the_result_of_a_function_is_known_by_its_files_name(rightsize):
    nameless = Fleet().add(0, "a", util=None).json().replace(f'"__name__": "{USED}", ', "")
    assert "no __name__" in rightsize.complaint("--from", rightsize.write(nameless))
    assert rightsize.json("--from", rightsize.write(nameless, "fb_used.json"))["items"][0]["peakMemoryBytes"] > 0


@pytest.mark.parametrize("content", [Fleet().json(), log().splitlines()[0], "# TYPE up gauge\nup 1\n"])
def test_an_empty_result_is_unknown_and_not_idle(rightsize, content):
    assert "use is unknown" in rightsize.complaint("--from", rightsize.write(content), status=1)


WRONG = {
    "is empty": "\n",
    "unpack it": gzip.compress(log().encode()),
    "header that names memory.used": log().split("\n", 1)[1],
    'input:2: memory.used [MiB]: "19.818" may have decimals': log().replace("19818 MiB", "19.818"),
    '"about 50 %" is not a number': log().replace("50 %", "about 50 %"),
    '"w" is not a unit of memory': log(size="{} W".format),
    "drops the % sign": log(share=lambda n: str(n / 100)),
    "7 cells, and the header 6": log(share="{},5".format),
    "yyyy-mm-dd hh:mm:ss": log("%M:%S.0"),
    "no column tells GPUs apart": log().replace("index", "pstate"),
    "a quote is never closed": log().replace(H100, '"H100', 1),
    "a line is over 1 MiB": "x" * (MiB + 1),
    "cut short": FLEET.json()[:-40],
    "is not JSON from byte": FLEET.json().replace("]],", "]],,").replace("]]}", "]],}"),
    "too deep": '{"a":' * 100,
    "not a result of Prometheus": '{"apiVersion": "v1"}',
    'error, not its result: "timed out"': '{"status": "error", "error": "timed out"}',
    "not a Unix time in seconds": FLEET.json().replace(f"[{START},", f"[{START}000,"),
    "check their timestamps": FLEET.json().replace(f"[{START},", "[5,"),
    "not a sum or mean": json.dumps([{"metric": {"__name__": USED}, "value": [START, "1"]}]),
    "list of fields": f"{USED}, gauge, Framebuffer memory used.\n",
    "input:1: the value of the label": f'{USED}{{gpu="0}} 1\n',
    "not a value": f'{USED}{{gpu="0"}} 12,5\n',
}


@pytest.mark.parametrize("cause", WRONG)
def test_bad_input_names_its_cause(rightsize, cause):
    assert cause in rightsize.complaint("--from", rightsize.write(WRONG[cause]))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--from missing", "No such file"),
        ("--from .", "is a folder"),
        ("--from input --prometheus http://localhost:1", "not both"),
        ("--from input --match a=b", "only for --prometheus"),
        ("--from input --apply", "only for the daemon"),
        ("--lower-limits", "only for --apply"),
        ("--from input --price -1", "--price"),
        ("--from input --window 0s", "--window"),
        ("--from input -o xml", "csv"),
        ("--from input --html input", "overwritten"),
    ],
)
def test_bad_flags_name_their_cause(rightsize, flags, cause):
    rightsize.write(log())
    assert cause in rightsize.complaint(*flags.split())
