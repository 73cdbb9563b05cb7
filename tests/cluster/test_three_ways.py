"""What pods get in each way, and what they and the plugin are refused."""

import json
import re
import time

import pytest

from .cluster import NODE, PLUGINS_USER, Refusal, until
from .pods import (
    NVIDIAS,
    OUT_OF_MEMORY,
    SCHEDULER,
    GiB,
    MiB,
    request,
    tranche,
)
from .three_ways import FRACTION, SHARED, mps_clients, one_of_each


def uuids(cluster):
    return [gpu["spec"]["uuid"] for gpu in json.loads(tranche(cluster, "get", "gpus", "-o", "json").stdout)["items"]]


def test_each_way_caps_a_pod_and_whatever_is_executed_in_it(cluster, space):
    pods = one_of_each(space)
    cards = uuids(cluster)
    for (name, (probe, cap)), card in zip(pods.items(), (0, 2, 3), strict=True):
        seen = probe.start()
        assert (seen["code"], seen["cudaGpus"], seen["nvmlGpus"], seen["uuid"]) == (0, 1, 1, cards[card])
        assert probe.cap() == cap
        until("it can be entered", lambda name=name: space.pod(name)["status"]["phase"] == "Running")
        cleared = space.exec(name, "env -i")
        assert cleared.cap() == cap
        assert cleared.start()["used"] > seen["used"]  # the two share the cap
    assert len(mps_clients(cluster)) == 6

    def labelled():
        pattern = r'^(\w+)\{.*namespace="(.*?)",pod="(.*?)",container="(.*?)".*\} '
        found = set(re.findall(pattern, cluster.fetch("http://127.0.0.1:9470/metrics"), re.MULTILINE))
        names = ("tranche_partition_memory_used_bytes", "DCGM_FI_DEV_FB_USED")
        return found >= {(metric, space.name, pod, "main") for metric in names for pod in pods}

    until("the metrics name each pod", labelled)


def test_each_container_gets_its_own_request_and_only_its_own_gpu(cluster, space):
    """K13."""
    small, large, instance, bystander = (space.probe() for _ in range(4))
    space.claim("all", request("s", memory="1Gi"), request("l", memory="10Gi"), request("m", profile="2g.10gb"))
    containers = [
        space.container(name, probe, {"claims": [{"name": "gpus", "request": name}]})
        for name, probe in (("l", large), ("m", instance), ("s", small))
    ]
    claims = [{"name": "gpus", "resourceClaimName": "all"}]
    space.create("three", *containers, space.container("none", bystander), resourceClaims=claims)
    assert (small.cap(), large.cap(), instance.cap()) == (1 * GiB, 10 * GiB, (9984 - 84) * MiB)
    assert instance.start()["uuid"].startswith("MIG-")
    with pytest.raises(RuntimeError, match=r"libcuda\.so\.1: cannot open"):
        bystander.start()


def test_a_claim_that_does_not_fit_waits_and_runs_when_another_ends(space):
    first = space.claiming("first", request(memory="30Gi", compute="60"))
    assert first.allocate(29 << 10)["code"] == 0
    waiting = {
        "memory": space.claiming("memory", request(memory="20Gi")),
        "compute": space.claiming("compute", request(memory="1Gi", compute="50")),
    }
    for name, probe in waiting.items():
        space.event(name, "FailedScheduling", "cannot allocate all claims")
        assert not probe.has_started()
    assert space.partition("first")["spec"]["compute"] == {"request": "60%"}
    space.delete("first", force=True)
    assert waiting["memory"].allocate(19 << 10)["code"] == 0
    assert waiting["compute"].cap() == 1 * GiB


def test_seven_pods_get_instances_and_a_larger_one_takes_their_place(cluster, space):
    probes = []
    for number in range(7):
        probes.append(space.claiming(f"small-{number}", request(profile="1g.5gb")))
        space.event(f"small-{number}", "Scheduled")  # or this scheduler may allocate one device twice
    assert {probe.cap() for probe in probes} == {(4864 - 84) * MiB}
    assert len({probe.start()["uuid"] for probe in probes}) == 7
    assert {one["status"]["isolation"] for one in space.partitions()} == {"mig"}
    whole = space.claiming("whole", request(profile="7g.40gb"))
    space.event("whole", "FailedScheduling", "cannot allocate all claims")
    for number in range(7):
        space.delete(f"small-{number}")
    assert whole.cap() == (40320 - 84) * MiB


def test_claims_set_priority_and_trust_and_are_told_what_cannot_be(space):
    def ours(**settings):
        return ({"apiVersion": "tranche/v1", "kind": "PartitionConfig"} | settings,)

    turns = {"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": "Long"}}
    urgent = space.claiming("urgent", request(memory="2Gi"), config=ours(priority="latency"))
    guest = space.claiming("guest", request(profile="1g.5gb"), config=ours(trust="untrusted"))
    slow = space.claiming(
        "slow", request(memory="2Gi"), config=({"apiVersion": NVIDIAS, "kind": "GpuConfig", "sharing": turns},)
    )
    space.claiming("crowded", request(memory="2Gi"), config=ours(trust="untrusted"))
    space.claiming("typo", request(memory="2Gi"), config=ours(priorty="batch"))
    for name in ("a", "b", "c"):
        space.claim(name, request(memory="1Gi"))
    mixed = space.container("main", space.probe(), {"claims": [{"name": "c"}], "limits": {SHARED: 1}})
    space.create("mixed", mixed, resourceClaims=[{"name": "c", "resourceClaimName": "c"}])
    both = space.container("main", space.probe(), {"claims": [{"name": "a"}, {"name": "b"}]})
    space.create("both", both, resourceClaims=[{"name": name, "resourceClaimName": name} for name in ("a", "b")])

    assert [probe.start()["code"] for probe in (urgent, guest, slow)] == [0, 0, 0]
    spec = space.partition("urgent")["spec"]
    assert (spec["priority"], spec["compute"]) == ("latency", {"request": "0%"})
    assert space.partition("guest")["spec"]["trust"] == "untrusted"
    assert space.partition("slow")["status"]["isolation"] == "timeslice"
    space.event("slow", "GpuSettingDiffers", "interval Long is not applied")
    space.event("crowded", "FailedPrepareDynamicResources", "untrusted work needs a MIG device or a whole card")
    space.event("typo", "FailedPrepareDynamicResources", 'nearest valid one here is "priority"')
    space.event("mixed", "FailedPrepareDynamicResources", "can be in only one partition")
    space.event("both", "FailedPrepareDynamicResources", "put both requests into one claim")
    assert len(space.partitions()) == 3


def test_an_annotation_resizes_a_running_pod_within_what_it_was_given(space):
    """With K14's shrink below what is held."""
    probe = space.claiming("pod", request(memory="4Gi", compute="50"))
    assert probe.allocate(2048)["code"] == 0
    space.annotate("pod", {"tranche/memory": "1Gi", "tranche/compute.main": "25%"})
    until("it has shrunk", lambda: space.partition("pod")["spec"]["memory"]["limit"] == "1Gi")
    assert "a shrink is pending" in space.partition("pod")["status"]["reason"]
    assert space.partition("pod")["spec"]["compute"] == {"request": "25%"}
    refused = probe.allocate(64)
    assert (refused["code"], refused["total"], refused["used"]) == (OUT_OF_MEMORY, 1 * GiB, 1 * GiB)

    space.annotate("pod", {"tranche/memory": "5Gi"})
    space.event("pod", "GpuResizeRefused", "more than the 4Gi that the scheduler gave it")
    assert space.partition("pod")["spec"]["memory"]["limit"] == "1Gi"

    space.annotate("pod", {"tranche/memory": None, "tranche/compute.main": None})
    until("it has grown", lambda: space.partition("pod")["spec"]["memory"]["limit"] == "4Gi")
    assert probe.allocate(1024)["code"] == 0
    assert space.pod("pod")["status"]["containerStatuses"][0]["restartCount"] == 0


def test_annotations_are_for_each_container_and_a_bad_one_fails_only_its_own(cluster, space):
    good, bad = space.probe(), space.probe()
    settings = {
        "good.gpu-memory.request": "1000M",
        "good.gpu-memory.limit": "2Gi",
        "good.gpus.devices": uuids(cluster)[3],
        "bad.gpu-memory.limit": "2 gigs",
        "bad.gpus.devices": "3",
    }
    annotations = {f"nvidia.com/container.{key}": value for key, value in settings.items()}
    containers = space.container("bad", bad), space.container("good", good)
    space.create("two", *containers, annotations=annotations, user=SCHEDULER, nodeName=NODE)
    doubled = space.container("main", space.probe(), {"limits": {SHARED: 1}})
    fraction = {f"nvidia.com/container.main.{key}": value for key, value in FRACTION.items()}
    space.create("doubled", doubled, annotations=fraction, user=SCHEDULER, nodeName=NODE)
    space.annotated("elsewhere", FRACTION | {"gpus.devices": "0"})
    assert good.cap() == 2 * GiB
    partition = space.partition("two")
    assert (partition["spec"]["memory"]["request"], partition["status"]["isolation"]) == ("954Mi", "timeslice")
    space.event("two", "GpuFractionRefused", 'bad.gpu-memory.limit: "2 gigs" is not a Kubernetes quantity')
    space.event("two", "Failed", "is not a Kubernetes quantity")
    space.event("elsewhere", "GpuFractionRefused", "not a GPU that this node offers by annotations")
    space.event("doubled", "GpuFractionRefused", "can be in only one partition")
    assert not bad.has_started()


def test_kai_gets_its_signals_and_a_reservation_takes_no_memory(cluster, space):
    assert cluster.condition("gpu-fractioning.nvidia.com/Ready")["status"] == "True"
    config = cluster.get("/apis/gpu-fractioning.kai.scheduler/v1alpha1/gpufractioningconfigs/default")
    assert [(one["type"], one["status"]) for one in config["status"]["conditions"]] == [("Ready", "True")]
    assert space.on_replicas("reservation").start()["uuid"] == uuids(cluster)[3]
    assert space.annotated("large", FRACTION | {"gpu-memory.request": "36Gi"}).allocate(35 << 10)["code"] == 0


def test_only_the_scheduler_assigns_gpus(cluster, space):
    key = "nvidia.com/container.main.gpus.devices"
    memory = "nvidia.com/container.main.gpu-memory.request"
    container = space.container("main", space.probe())
    with pytest.raises(Refusal, match="only the scheduler may write"):
        space.create("pod", container, annotations={key: "3"}, user="author")
    space.create("pod", container, annotations={memory: "1Gi"}, user="author", schedulerName="kai-scheduler")
    with pytest.raises(Refusal, match="only the scheduler may write"):
        space.annotate("pod", {key: "3"}, "author")
    binding = {"metadata": {"name": "pod", "annotations": {key: "3"}}, "target": {"name": NODE}}
    with pytest.raises(Refusal, match="only the scheduler may write"):
        cluster.call("POST", f"{space.path}/pods/pod/binding", binding)
    space.annotate("pod", {key: "3"}, SCHEDULER)
    for change in ({key: None}, {memory: "30Gi"}):
        with pytest.raises(Refusal, match=r"only the scheduler may write|cannot change once"):
            space.annotate("pod", change, "author")
    space.annotate("pod", {"tranche/memory": "512Mi"}, "author")


def test_the_plugins_account_reaches_only_its_own_node(cluster, space):
    space.create("other", space.container("main", space.probe()), schedulerName="nobody")
    with pytest.raises(Refusal, match="only what is on its own node"):  # since this caller is on none
        cluster.call("PATCH", f"/api/v1/nodes/{NODE}", {"metadata": {"labels": {"a": "b"}}}, PLUGINS_USER)
    for method, path in (("GET", "/api/v1/secrets"), ("DELETE", f"{space.path}/pods/other")):
        with pytest.raises(Refusal, match="403"):
            cluster.call(method, path, user=PLUGINS_USER)
    assert {one["responseStatus"]["code"] for one in cluster.plugins_requests() if "impersonatedUser" not in one} <= {
        *(200, 201, 404, 409)
    }


def test_an_idle_plugin_asks_the_api_server_nothing(cluster, space):
    for probe, _ in one_of_each(space).values():
        probe.start()
    before = len(cluster.plugins_requests())
    time.sleep(4)  # four of its rounds
    assert [one for one in cluster.plugins_requests()[before:] if one["verb"] not in ("get", "watch")] == []


def test_an_event_that_the_server_refuses_is_told_later(cluster, space):
    """It comes after the tests that read the audit log."""
    space.claiming("pod", request(memory="1Gi")).start()
    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/tranche-node"
    rules = cluster.get(role)["rules"]
    cluster.call("PATCH", role, {"rules": [rule for rule in rules if "events" not in rule["resources"]]})
    question = ["kubectl", "auth", "can-i", "create", "events", f"--as={PLUGINS_USER}"]
    until("it is in force", lambda: cluster.run(*question, check=False).stdout.startswith("no"))
    space.annotate("pod", {"tranche/memory": "2Gi"})
    until("it was refused", lambda: "events is forbidden" in cluster.plugins_log())
    cluster.call("PATCH", role, {"rules": rules})
    space.event("pod", "GpuResizeRefused")
