"""/metrics, the alert rules and the Grafana dashboard, with a real Prometheus."""

import contextlib
import json
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
import yaml

from daemon.steps import configure, get_busy
from support import gpu
from support.gateway import Gateway
from support.http import on_port
from support.tranche import eventually

MONITORING = Path(__file__).parents[2] / "deploy" / "monitoring"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus: tools/install-packages.sh test")


@pytest.fixture
def gateway(tranche):
    """It has served a model whose name needs escaping, beside a busy partition that was refused memory."""
    configure(tranche, "sampleInterval: 200ms")
    with contextlib.ExitStack() as stack:
        gateway = Gateway(tranche, stack)
        gateway.model = 'a "quoted\\ model'
        gateway.serve(models=[gateway.model], slo={"ttft": "1m"})
        gateway.a.send(gateway.model, stream=True).events()
        agent = tranche.agent("--memory", "2Gi", "--name", "busy", "--compute", "20%")
        agent.call(get_busy)
        agent.call(gpu.try_alloc, 1 << 40)
        gateway.monitor = on_port(gateway.port).bearing(gateway.admin.issue(monitor=True).token)
        eventually(lambda: 'compute_seconds_total{tenant="default"' in gateway.monitor.call("GET", "/metrics")[1])
        yield gateway
        tranche.stop_started()


def promtool(*arguments, **options):
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


@contextlib.contextmanager
def prometheus(directory, port, token):
    def job(name, **more):
        targets = [{"targets": [f"127.0.0.1:{port}"]}]
        return {"job_name": name, "authorization": {"credentials": token}, "static_configs": targets, **more}

    only_dcgm = [{"source_labels": ["__name__"], "regex": "DCGM.*", "action": "keep"}]
    jobs = [job(by, params={"dcgm": [by]}, metric_relabel_configs=only_dcgm) for by in ("gpus", "partitions")]
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job("tranche"), *jobs]}
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    log = directory / "prometheus.log"
    with log.open("w") as output:
        argv = [
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--web.listen-address=127.0.0.1:0",
        ]
        server = subprocess.Popen(argv, cwd=directory, stderr=output)
    try:
        eventually(lambda: "ready to receive" in log.read_text())
        address = re.search(r'Listening on" address=(\S+)', log.read_text())[1]

        def ask(query):
            with OPENER.open(f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}") as reply:
                return [(item["metric"], float(item["value"][1])) for item in json.load(reply)["data"]["result"]]

        yield ask
    finally:
        server.kill()
        server.wait()


def values(results):
    return [value for _, value in results]


def test_prometheus_scrapes_it_and_every_shipped_query_finds_its_series(gateway, short_dir):
    promtool("check", "metrics", input=gateway.monitor.call("GET", "/metrics")[1])
    with prometheus(short_dir, gateway.port, gateway.monitor.token) as ask:
        eventually(lambda: values(ask("count_over_time(up[1m]) >= bool 3")) == [1, 1, 1], timeout=60)
        eventually(lambda: values(ask("up")) == [1, 1, 1])

        def found(query):
            """A scrape that takes over a second fails, and its series are gone until the next."""
            try:
                return eventually(lambda: ask(query))
            except AssertionError as error:
                raise AssertionError(f"nothing for {query}") from error

        ((labels, count),) = found('tranche_gateway_requests_total{outcome="completed"}')
        assert (labels["tenant"], labels["model"], count) == ("a", gateway.model, 1)
        assert values(found('tranche_partition_ttft_seconds_bucket{partition="engine", le="60"}')) == [1]
        assert values(found('tranche_partition_refusals_total{partition="busy"}')) == [1]

        eventually(lambda: values(ask('avg by (gpu, Hostname) (DCGM_FI_DEV_GPU_UTIL{job="gpus"})')) == [100])
        by_pod = 'sum by (pod) (DCGM_FI_DEV_GPU_UTIL{job="partitions"}) > bool 50'
        eventually(lambda: {labels["pod"]: value for labels, value in ask(by_pod)} == {"busy": 1, "engine": 0})
        assert values(found('DCGM_FI_DEV_FB_USED{pod="busy"} + DCGM_FI_DEV_FB_FREE')) == [2048]

        for panel in json.loads((MONITORING / "grafana.json").read_text())["panels"]:
            for target in panel.get("targets", []):
                query = (
                    target["expr"].replace("$__rate_interval", "1m").replace("$instance", ".*").replace("$tenant", ".*")
                )
                found(query)
        used = set(re.findall(r"tranche_\w+", (MONITORING / "alerts.yaml").read_text()))
        eventually(lambda: {name for name in used if not ask(name)} == {"tranche_partition_engine_restarts_total"})

    (item,) = gateway.admin.items("/traffic", "?by=partition")
    assert (item["partition"], item["completed"]) == ("engine", 1)
    (series,) = gateway.admin.items("/history", "?name=engine")
    assert any(series["measures"]["requestsPerSecond"]["peak"])


def test_a_monitor_cannot_call_models(gateway):
    assert type(gateway.a)(gateway, gateway.monitor.token).send(gateway.model).error()[0] == 401


def test_the_alerts_fire_when_they_should_and_not_otherwise():
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yaml"))
