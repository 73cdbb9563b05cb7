"""The open loop, against a server that the test scripts."""

import json
import os
import pty
import resource
import signal
import socket
import ssl
import subprocess
import threading
import time

import pytest

from daemon import steps
from support.tranche import eventually

from .server import Server

TRACE = "TIMESTAMP;ContextTokens;GeneratedTokens\r\n" + "".join(
    f"2023-11-16 18:15:{second};{tokens};2\r\n\r\n" for second, tokens in [("46,5", 3), ("47,0", 5), ("48,5", 7)]
)
FROM_TRACE = {"input_tokens": None, "output_tokens": None}


def counts(summary):
    return [summary[key] for key in ("offered", "completed", "refused", "failed", "metTarget")]


def due(result, stream="stream-1"):
    return [request["dueSeconds"] for request in result["requests"] if request["stream"] == stream]


def test_a_run_offers_its_load_and_reports_every_request(bench, server):
    run = bench.cli(rate=100, out="a.json", label="first")
    assert run.returncode == 0, run.stderr
    assert "attainment" in run.stdout and "100.0%" in run.stdout and "\r" not in run.stderr
    result = json.loads((bench.directory / "a.json").read_text())
    summary = result["summary"]
    assert (result["label"], result["interrupted"], counts(summary)) == ("first", False, [10, 10, 0, 0, 10])
    assert result["streams"] == [{"name": "stream-1", "summary": summary}]
    assert result["setup"]["host"]["name"] == socket.gethostname()
    assert result["setup"]["gpu"] is summary["smActivityPercent"] is summary["lateTtftMs"]["p50"] is None
    elapsed = max(0.1, *(request["lastTokenSeconds"] for request in result["requests"]))
    assert summary["qualifiedTokensPerSecond"] == pytest.approx(40 / elapsed, rel=1e-4)
    for request in result["requests"]:
        first, last = request["firstTokenSeconds"], request["lastTokenSeconds"]
        assert request["dueSeconds"] <= request["sentSeconds"] <= first <= last
        assert request["ttftMs"] == pytest.approx((first - request["dueSeconds"]) * 1000, abs=0.01)
        assert request["tpotMs"] == pytest.approx((last - first) * 1000 / 3, abs=0.01)
        assert [request[key] for key in ("inputTokens", "outputTokens", "status", "error")] == [77, 4, 200, None]
    body = server.bodies()[0]
    assert len(body.pop("prompt").split()) == 8
    usage = {"include_usage": True}
    assert body == {"model": "good", "max_tokens": 4, "stream": True, "stream_options": usage, "ignore_eos": True}


def test_the_loop_is_open_beyond_the_soft_limit_on_files(bench, server):
    """No request gets a token until all have come, which a generator that waited would never bring about."""
    everyone = threading.Barrier(100, timeout=60)
    server.before_tokens = lambda model: everyone.wait()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    run = bench.call(
        bench.command(rate=1000, burst=25, output="json"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, hard)),
    )
    result = json.loads(run.stdout)
    assert result["summary"]["completed"] == 100
    assert len(set(due(result))) == 4


def test_late_requests_are_drained_and_are_misses(bench, server):
    server.before_tokens = lambda model: time.sleep(0.2)
    summary = bench.json(rate=20, ttft="150ms", endpoint="chat")["summary"]
    assert counts(summary) == [2, 2, 0, 0, 0]
    assert summary["elapsedSeconds"] > 0.2 and summary["qualifiedTokensPerSecond"] == 0
    assert summary["lateLatencyMs"]["p50"] >= summary["lateTtftMs"]["p50"] >= 200
    assert server.requests[0]["path"] == "/v1/chat/completions"


def test_tokens_without_text_count_in_tpot(bench, server):
    server.step_seconds = 0.1
    request = bench.json(rate=10, model="mute")["requests"][0]
    assert request["lastTokenSeconds"] - request["dueSeconds"] >= 0.4


def test_refusals_and_failures_are_misses_with_their_cause(bench):
    causes = {"429": "HTTP 429: not for", "503": "HTTP 503", "404": "HTTP 404", "error": "error: out of memory"}
    causes |= {"unfinished": "ended unfinished", "dies": "", "hangs": "timed out"}
    streams = [{"name": model, "model": model} for model in [*causes, "good"]]
    streams[-2]["timeout"] = "100ms"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        streams.append({"name": "nobody", "model": "m", "url": f"http://127.0.0.1:{deaf.getsockname()[1]}"})
        result = bench.json(rate=10, plan=bench.plan(*streams))
    assert counts(result["summary"]) == [9, 1, 2, 6, 1]
    requests = {request["stream"]: request for request in result["requests"]}
    for name, cause in (causes | {"nobody": "refused"}).items():
        assert requests[name]["error"] and cause in requests[name]["error"]
    assert requests["nobody"]["status"] is requests["nobody"]["ttftMs"] is None


def test_a_load_depends_only_on_the_seed_and_the_position(bench, server):
    def load(names, **flags):
        server.requests.clear()
        result = bench.json(plan=bench.plan(*({"name": name, "model": name} for name in names)), rate=30, **flags)
        return [(due(result, name), sorted(body["prompt"] for body in server.bodies(name))) for name in names]

    first, second = load("ab")
    assert load("xyz", url=server.url + "/v1/")[:2] == [first, second]
    for other in (second, load("a", seed=2)[0]):
        assert other[0] != first[0] and not set(other[1]) & set(first[1])
    # Results from other machines and releases can be compared only while these stay as they are.
    assert (first[0], first[1][0]) == ([0.020526, 0.090736, 0.091194], "winter history rise walk rich winter draw size")


def test_extra_fields_merge_and_null_removes(bench, server):
    extra = {"ignore_eos": None, "max_tokens": None, "stream_options": None, "seed": 5, "stop": ["{}"]}
    result = bench.json(rate=10, prompt="ids", extra=json.dumps(extra))
    assert result["requests"][0]["outputTokens"] == 3
    assert any("without `usage`" in warning for warning in result["warnings"])
    bench.json(rate=10, prompt="ids", plan=bench.plan({"extra": extra}))
    body, from_plan = server.bodies()
    assert body == from_plan
    assert [type(token) for token in body.pop("prompt")] == [int] * 8
    assert body == {"model": "good", "stream": True, "seed": 5, "stop": ["{}"]}


def test_a_plans_numbers_are_spelled_as_json(bench, server):
    (bench.directory / "plan.yaml").write_text(f"streams: [{{extra: {{n: [.5, -.5, 007, 0, 1e-3, {2**63 + 1}]}}}}]")
    bench.json(rate=10, plan="plan.yaml")
    assert server.bodies()[0]["n"] == [0.5, -0.5, 7, 0, 0.001, 2**63 + 1]


def test_a_reply_that_is_not_streamed_has_no_tpot(bench):
    request = bench.json(rate=10, extra='{"stream": false}')["requests"][0]
    assert (request["outcome"], request["outputTokens"], request["tpotMs"]) == ("completed", 4, None)


@pytest.mark.parametrize("way", ["token", "token_file", "env", "plan"])
def test_the_token_is_sent_and_never_written(bench, server, way):
    secret = "sk-very-secret"
    (bench.directory / "key").write_text(secret + "\r\n")
    ways = {"token": secret, "token_file": "key", "env": {"OPENAI_API_KEY": secret}}
    ways["plan"] = bench.plan({"token": secret})
    run = bench.cli(rate=10, model="401", out="a.json", html="a.html", **{way: ways[way]})
    assert run.returncode == 1 and "not for Bearer [token]" in run.stderr
    assert server.requests[0]["token"] == f"Bearer {secret}"
    files = [(bench.directory / name).read_text() for name in ("a.json", "a.html")]
    assert secret not in "".join([run.stdout, run.stderr, *files])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spreadsheets_trace_is_replayed(bench, server, encoding):
    (bench.directory / "t.csv").write_bytes(TRACE.encode(encoding))
    result = bench.json(trace="t.csv", speed=20, duration=None, **FROM_TRACE)
    assert (due(result), result["setup"]["durationSeconds"]) == ([0, 0.025, 0.1], 0.1)
    assert sorted((len(body["prompt"].split()), body["max_tokens"]) for body in server.bodies()) == [
        (3, 2),
        (5, 2),
        (7, 2),
    ]


def test_a_plans_paths_are_its_own_and_a_cut_trace_is_told(bench):
    (bench.directory / "plans").mkdir()
    (bench.directory / "plans/t.csv").write_text(TRACE)
    (bench.directory / "plans/p.yaml").write_text("streams:\n- {name: a, trace: t.csv, speed: 10}\n- name: b\n")
    result = bench.json(plan="plans/p.yaml", rate=30)
    assert [stream["summary"]["offered"] for stream in result["streams"]] == [2, 3]
    assert "holds 2 of the 3 requests" in result["warnings"][0]


def test_ctrl_c_keeps_what_there_is_and_a_terminal_gets_a_bar(bench, server):
    terminal, stderr = pty.openpty()
    command = bench.command(rate=20, duration="1h", model="hangs", out="a.json")
    with subprocess.Popen(command, cwd=bench.directory, env=bench.env, stdout=subprocess.PIPE, stderr=stderr) as run:
        try:
            eventually(lambda: server.requests)
        finally:
            run.send_signal(signal.SIGINT)
        assert run.wait() == 130
    assert b" s offering: 0/72000 ended" in os.read(terminal, 65536)
    os.close(terminal)
    os.close(stderr)
    result = json.loads((bench.directory / "a.json").read_text())
    assert result["interrupted"] and result["summary"]["elapsedSeconds"] < 3600
    assert {request["error"] for request in result["requests"]} == {"interrupted"}


def test_https_trusts_only_the_given_authority(bench):
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout k.pem -out c.pem -subj /CN=t -addext"
    bench.call([*make.split(), "subjectAltName=IP:127.0.0.1"], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(bench.directory / "c.pem", bench.directory / "k.pem")
    with Server() as secure:
        secure.socket = context.wrap_socket(secure.socket, server_side=True)
        threading.Thread(target=secure.serve_forever, args=(0.01,), daemon=True).start()
        url = secure.url.replace("http", "https")
        trusting, wary = bench.cli(rate=10, url=url, ca_file="c.pem"), bench.cli(rate=10, url=url)
        secure.shutdown()
    assert trusting.returncode == 0, trusting.stderr
    assert wary.returncode == 1 and "certificate" in wary.stderr


@pytest.mark.parametrize(
    ("machine", "gpu", "index", "activity"),
    [("h100", None, 0, 0), ("h100x4", None, None, None), ("h100x4", 2, 2, 0), ("l4", None, 0, None)],
)
def test_sm_activity_is_of_the_one_card_that_can_be_meant(bench, machine, gpu, index, activity):
    run = bench.cli(rate=10, gpu=gpu, out="a.json", env={"TRANCHE_SIMULATE": machine})
    result = json.loads((bench.directory / "a.json").read_text())
    card = result["setup"]["gpu"] or {}
    assert (card.get("index"), result["summary"]["smActivityPercent"]) == (index, activity)
    assert ("simulated" in run.stdout) == card.get("simulated", False) == (index is not None)


def test_sm_activity_shows_a_partitions_work(bench, tranche):
    agent = tranche.agent("--memory", "1Gi")
    agent.call(steps.get_busy)
    assert eventually(lambda: bench.json(rate=10, gpu=None, env=tranche.env)["summary"]["smActivityPercent"]) <= 100
    agent.process.terminate()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"url": None}, "--url is missing"),
        ({"rate": None}, "pass --rate, --trace or --plan"),
        ({"rate": "nan"}, '--rate: "nan" is not a number'),
        ({"rate": 1}, "offers no request"),
        ({"rate": 1e9}, "at most 500000"),
        ({"duration": 20}, '--duration: "20" is not a duration'),
        ({"trace": "t.csv"}, "--rate does not go with --trace"),
        ({"trace": "t.csv", "rate": None, **FROM_TRACE}, "cannot read t.csv"),
        ({"prompt": "ids", "endpoint": "chat"}, "chat takes no token ids"),
        ({"extra": "[]"}, "--extra: it is not a JSON object"),
        ({"token": "a\nb"}, "--token: a token is one word"),
        ({"out": "missing/a.json"}, "cannot write missing/a.json"),
        ({"html": "."}, "Is a directory"),
        ({"plan": [{}], "out": "./plan.json"}, "would be overwritten"),
        ({"plan": [{"rat": 1}]}, 'plan.json:1: streams[0].rat: unknown key; the nearest valid one here is "rate"'),
        ({"plan": [{"ttft": "soon"}]}, "plan.json:1: streams[0].ttft"),
        ({"plan": [{"name": "a"}, {"name": "a"}]}, "two streams are named"),
        ({"gpu": 9, "simulate": "h100"}, "selects 0 of"),
    ],
)
def test_bad_usage_is_refused_before_any_request(bench, server, flags, message):
    if "plan" in flags:
        flags = flags | {"plan": bench.plan(*flags["plan"])}
    run = bench.cli(**{"rate": 10} | flags)
    assert (run.returncode, run.stdout, server.requests) == (2, "", [])
    assert message in run.stderr


def test_a_server_that_lists_no_models_is_named(bench, server):
    run = bench.cli(rate=10, url=server.url + "/wrong", out="a.json")
    assert run.returncode == 1 and "cannot list the models" in run.stderr and "HTTP 404" in run.stderr
    assert not (bench.directory / "a.json").exists()
