"""Patches for workloads, from the command and from the chart's CronJob."""

import json
import shlex
import time

from .cluster import BUILD, DRA, until
from .images import POD_IMAGE
from .pods import (
    claim_spec,
    pod_spec,
    request,
)


def test_rightsize_patches_workloads_that_opt_in_inside_the_window(cluster, space):
    template = {"metadata": {"name": "gpu"}, "spec": {"spec": claim_spec(request(memory="20Gi"))}}
    cluster.call("POST", f"{DRA}/namespaces/{space.name}/resourceclaimtemplates", template)
    apps = f"/apis/apps/v1/namespaces/{space.name}"
    memory = "nvidia.com/container.main.gpu-memory."

    def declare(kind, name, opted_in, annotations=None, **more):
        container = {"name": "main", "image": POD_IMAGE}
        pod = {"metadata": {"labels": {"app": name}, "annotations": annotations}, "spec": pod_spec(container, **more)}
        spec = {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": pod}
        metadata = {"name": name, "annotations": {"tranche/rightsize": json.dumps(opted_in)}}
        cluster.call("POST", f"{apps}/{kind}", {"metadata": metadata, "spec": spec})

    declare("deployments", "chat", True, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}])
    declare("statefulsets", "index", False, {f"{memory}request": "16Gi"})
    declare("deployments", "plain", True)
    scrape = cluster.directory / "scrape.txt"
    scrape.write_text(
        "".join(
            f'DCGM_FI_DEV_{metric}{{UUID="GPU-{pod}",namespace="{space.name}",pod="{pod}"}} {value}\n'
            for pod in ("chat-7d9f8b6c5d-x2v4b", "index-0", "plain-7d9f8b6c5d-x2v4b")
            for metric, value in (("FB_USED", 5120), ("FB_FREE", 35320), ("GPU_UTIL", 10))
        )
    )
    command = [BUILD / "bin/tranche", "rightsize", "--kubernetes", "--from", scrape, "--min-data", "0s"]

    def outcomes(hours_from_now):
        hour = time.gmtime().tm_hour + hours_from_now
        window = f"{(hour - 1) % 24:02}:00-{(hour + 2) % 24:02}:00"
        done = cluster.run(*command, "--apply", "--maintenance-window", window, "-o", "json")
        return {item["name"]: item["outcome"] for item in json.loads(done.stdout)["items"]}

    def memory_of_chat():
        claim = cluster.get(f"{apps}/deployments/chat")["spec"]["template"]["spec"]["resourceClaims"][0]
        found = cluster.get(
            f"{DRA}/namespaces/{space.name}/resourceclaimtemplates/{claim['resourceClaimTemplateName']}"
        )
        return found["spec"]["spec"]["devices"]["requests"][0]["exactly"]["capacity"]["requests"]["memory"]

    printed = cluster.run(*command)
    assert f"# {space.name}/chat: memory 20Gi -> 6Gi" in printed.stdout
    assert f"{space.name}/plain has no patch" in printed.stderr
    assert "outside the maintenance window" in outcomes(12)["chat"]
    assert memory_of_chat() == "20Gi"
    inside = outcomes(0)
    assert (inside["chat"], memory_of_chat()) == ("applied", "6Gi")
    assert "lacks the annotation" in inside["index"]

    cluster.run("sh", "-e", text=printed.stdout)
    annotations = cluster.get(f"{apps}/statefulsets/index")["spec"]["template"]["metadata"]["annotations"]
    assert annotations == {f"{memory}request": "6144Mi", f"{memory}limit": "16384Mi"}
    assert cluster.run(*command).stdout == ""

    # The chart's CronJob, with this file in place of a Prometheus and on a template that is too large again.
    back = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}
    cluster.call("PATCH", f"{apps}/deployments/chat", {"spec": {"template": {"spec": back}}})
    pod = cluster.get("/apis/batch/v1/namespaces/tranche/cronjobs/tranche-rightsize")["spec"]["jobTemplate"]["spec"]
    pod = pod["template"]["spec"] | {"volumes": [{"name": "scrape", "hostPath": {"path": str(scrape)}}]}
    assert pod["dnsPolicy"] == "ClusterFirstWithHostNet"
    hour = time.gmtime().tm_hour
    flags = f"--from=/scrape.txt --min-data=0s --maintenance-window={hour:02}:00-{(hour + 2) % 24:02}:00"
    container = pod["containers"][0]
    container["command"][4:] = shlex.split(flags)
    container["volumeMounts"] = [{"name": "scrape", "mountPath": "/scrape.txt"}]
    cluster.call("POST", "/api/v1/namespaces/tranche/pods", {"metadata": {"name": "rightsize"}, "spec": pod})
    until("the job has patched it", lambda: memory_of_chat() == "6Gi")
