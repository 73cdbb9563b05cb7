"""Pods through failed GPUs, kills, restarts, upgrades and reboots."""

import json

import pytest

from support import faults

from .cluster import CHART_IMAGE, DRA, NODE, until
from .images import POD_IMAGE
from .pods import (
    SCHEDULER,
    GiB,
    MiB,
    leftovers,
    partitions,
    request,
    tranche,
)
from .three_ways import FRACTION, REPLICA, SHARED, VALUES, mps_clients, one_of_each


def own_pod(cluster, component):
    (pod,) = cluster.own_pods(component)
    return pod["metadata"]


def devices(cluster):
    return [device["name"] for one in cluster.items(f"{DRA}/resourceslices") for device in one["spec"]["devices"]]


def allocatable(cluster, resource):
    return int(cluster.get(f"/api/v1/nodes/{NODE}")["status"]["allocatable"].get(resource, 0))


def test_a_failed_gpu_is_withdrawn_and_comes_back(cluster, space):
    probe = space.claiming("pod", request(memory="2Gi"))
    assert probe.start()["code"] == 0
    for gpu in (0, 2):
        faults.fatal_xid(cluster.state / "sim", gpu)
    until("both are withdrawn", lambda: "gpu-0" not in devices(cluster) and allocatable(cluster, SHARED) == 0)
    assert "gpu-1-mig-1g5gb-0" in devices(cluster)
    until("the node says so", lambda: "GPU 0 in Kubernetes: withdrawn" in cluster.condition("TrancheReady")["message"])
    space.event("pod", "GpuFailed", "GPU 0 is withdrawn")
    space.delete("pod")
    for gpu in (0, 2):
        faults.recover(cluster.state / "sim", gpu)
    until("both are back", lambda: "gpu-0" in devices(cluster) and allocatable(cluster, SHARED) == 4)
    assert space.claiming("later", request(memory="2Gi")).cap() == 2 * GiB


def test_a_claim_outwaits_an_instance_that_cannot_be_made_at_first(cluster, space):
    """The daemon's third try is 6 s after its first."""
    faults.fail_mig_create(cluster.state / "sim")
    faults.fail_mig_part(cluster.state / "sim")
    assert space.claiming("pod", request(profile="1g.5gb")).cap() == 4780 * MiB
    assert f"cannot prepare the claim {space.name}/pod" not in cluster.plugins_log()


def test_a_client_that_outlasts_its_grace_is_detached_before_it_is_killed(cluster, space):
    """As process 1, it ignores SIGTERM."""

    def detached():
        return sum(path.read_text().count(" terminated") for path in cluster.state.glob("mps/**/server.log"))

    space.on_replicas("pod", resource=SHARED, terminationGracePeriodSeconds=6).start()
    before = detached()
    space.delete("pod")
    until("it has gone", lambda: not cluster.items(f"{space.path}/pods"))
    assert detached() > before


def test_a_sidecar_of_a_pod_that_takes_anothers_name_is_capped(space):
    for _ in range(2):
        sidecar = space.probe()
        beside = space.container("side", sidecar, {"limits": {SHARED: 1}}) | {"restartPolicy": "Always"}
        space.create("db-0", {"name": "main", "image": POD_IMAGE}, initContainers=[beside])
        assert sidecar.cap() == REPLICA
        space.delete("db-0", force=True)


def test_a_pod_that_starts_on_a_claim_that_was_allocated_again_keeps_the_partition(cluster, space):
    """A pod that is deleted by force loses its claim at once, while the kubelet still has that as prepared."""
    space.claiming("kept", request(memory="2Gi")).start()
    uid = space.partition("kept")["metadata"]["uid"]
    claim = f"{DRA}/namespaces/{space.name}/resourceclaims/kept"
    first = cluster.get(claim)["status"]["allocation"]["devices"]["results"]
    cluster.call("PATCH", f"{claim}/status", {"status": {"allocation": None, "reservedFor": None}})
    heir = space.on_claim("heir", "kept")
    heir.start()
    assert cluster.get(claim)["status"]["allocation"]["devices"]["results"] != first

    space.delete("kept", force=True)
    until("it is the heir's", lambda: [one["spec"]["pod"]["name"] for one in space.partitions()] == ["heir"])
    assert (heir.cap(), space.partition("heir")["metadata"]["uid"]) == (2 * GiB, uid)


def test_a_device_that_is_allocated_twice_is_not_shared_and_holds_up_no_other_claim(cluster, space):
    """As the scheduler of Kubernetes 1.34.3 can do when pods come quickly."""
    claims = f"{DRA}/namespaces/{space.name}/resourceclaims"
    wanted = {"instance": request(profile="1g.5gb"), "part": request(memory="30Gi")}
    holders = [space.claiming(name, one) for name, one in wanted.items()]
    caps = [probe.cap() for probe in holders]
    doubles = {}
    for name, one in wanted.items():
        space.claim(f"{name}-double", one)
        allocation = cluster.get(f"{claims}/{name}")["status"]["allocation"]
        cluster.call("PATCH", f"{claims}/{name}-double/status", {"status": {"allocation": allocation}})
        doubles[name] = space.on_claim(f"{name}-double", f"{name}-double")
        space.event(f"{name}-double", "Scheduled")
    twin = space.on_claim("twin", "part-double")  # so that two calls wait for the same room

    assert space.claiming("bystander", request(profile="1g.5gb")).cap() == 4780 * MiB
    assert "Queued" not in tranche(cluster, "get", "events", space.partition("bystander")["metadata"]["name"]).stdout
    holder = space.partition("instance")["metadata"]["name"]
    space.event("instance-double", "FailedPrepareDynamicResources", f'is held by "{holder}"')
    assert [probe.cap() for probe in holders] == caps
    assert not any(probe.has_started() for probe in (*doubles.values(), twin))

    space.delete("part")
    assert (doubles["part"].cap(), twin.cap()) == (30 * GiB, 30 * GiB)


@pytest.mark.parametrize("restart", [False, True], ids=["by one plugin", "across a restart"])
def test_a_claim_that_lost_a_partition_before_its_pod_had_gone_serves_the_next(cluster, space, restart):
    """Only the part under MPS is released early. The other keeps the pod, so the kubelet does not call again."""
    space.claim("kept", request("part", memory="2Gi"), request("instance", profile="1g.5gb"))

    def create(pod):
        probes = {name: space.probe() for name in ("part", "instance")}
        containers = [
            space.container(name, probe, {"claims": [{"name": "gpus", "request": name}]})
            for name, probe in probes.items()
        ]
        claims = [{"name": "gpus", "resourceClaimName": "kept"}]
        space.create(pod, *containers, resourceClaims=claims, terminationGracePeriodSeconds=5)
        return list(probes.values())

    def has_failed(pod):
        states = [status["state"] for status in space.pod(pod)["status"].get("containerStatuses", [])]
        return any(state.get("waiting", {}).get("reason") == "CreateContainerError" for state in states)

    assert [probe.cap() for probe in create("first")] == [2 * GiB, 4780 * MiB]
    plugin = pid_of(cluster, "plugin")
    space.delete("first")
    until("one is released", lambda: sum(one["status"]["state"] == "Running" for one in space.partitions()) < 2)
    if restart:
        cluster.run("kill", "-STOP", plugin)  # it stays registered, and cannot see the next pod
        try:
            probes = create("next")
            until("the next pod misses its partition", lambda: has_failed("next"))
        finally:
            kill_role(cluster, "plugin")
    else:
        probes = create("next")
    assert [probe.cap() for probe in probes] == [2 * GiB, 4780 * MiB]


def pid_of(cluster, container):
    if container == "daemon":
        return (cluster.state / "daemon.pid").read_text().strip()
    return cluster.run("pgrep", "--exact", "--full", "tranche-kube plugin").stdout.strip()


def kill_role(cluster, container):
    def restarts():
        statuses = cluster.own_pods("node")[0]["status"]["containerStatuses"]
        return next(status["restartCount"] for status in statuses if status["name"] == container)

    before = restarts()
    cluster.run("kill", "-KILL", pid_of(cluster, container))
    until(f"the {container} runs again", lambda: restarts() > before)
    until("it is ready", lambda: tranche(cluster, "doctor", check=False).returncode == 0)


def test_restarts_and_an_upgrade_leave_pods_running_and_capped(cluster, space):
    """K14, and K13's repeated call, which a kubelet that has restarted makes for a claim's next pod."""
    pods = one_of_each(space) | {"instance": (space.claiming("instance", request(profile="1g.5gb")), 4780 * MiB)}
    for probe, _ in pods.values():
        assert probe.allocate(256)["code"] == 0

    def identities():
        return {one["metadata"]["uid"]: one["status"]["generation"] for one in partitions(cluster)}

    before, clients, mps_pod = identities(), mps_clients(cluster), own_pod(cluster, "mps")["uid"]

    def check():
        for probe, cap in pods.values():
            assert probe.cap() == cap
            assert probe.allocate(2)["used"] > 256 * MiB + 512 * MiB  # so it is the same process
        assert (identities(), mps_clients(cluster)) == (before, clients)

    for container in ("plugin", "daemon"):
        kill_role(cluster, container)
        check()
    cluster.restart("kubelet")
    lodger = space.probe()
    container = space.container("main", lodger, {"claims": [{"name": "gpu"}]})
    container["command"] = ["sh", "-c", f"probe </dev/null >/io/{lodger.output.name}"]
    claims = [{"name": "gpu", "resourceClaimName": "claim"}]
    space.create("lodger", container, resourceClaims=claims, restartPolicy="Never")
    assert lodger.start()["total"] == 2 * GiB
    until("it has ended", lambda: space.pod("lodger")["status"]["phase"] == "Succeeded")
    assert f"prepared the claim {space.name}/claim" in cluster.plugins_log()  # again, since this plugin is new
    check()
    for part in ("containerd", "kube-apiserver"):
        cluster.restart(part)
    until("the server is back", lambda: cluster.run("kubectl", "get", "--raw", "/readyz", check=False).returncode == 0)
    upgrade = {
        "image": {"repository": CHART_IMAGE, "tag": "next"},
        "sharing": {"way": "dra", "strategy": "time-slicing"},
    }
    cluster.install(VALUES | upgrade)
    check()
    assert own_pod(cluster, "mps")["uid"] == mps_pod

    assert space.annotated("later", FRACTION).cap() == 3 * GiB
    assert space.on_replicas("last", resource=SHARED).cap() == REPLICA
    for name in (*pods, "later", "last"):
        space.delete(name)
    until(
        "the drained card gets a new MPS",
        lambda: {pod["metadata"]["uid"] for pod in cluster.own_pods("mps")} - {mps_pod},
    )
    assert space.annotated("anew", FRACTION).cap() == 3 * GiB
    assert len(mps_clients(cluster)) == 1


def test_pods_that_go_while_the_plugin_is_away_leak_nothing(cluster, space):
    pods = one_of_each(space) | {"instance": (space.claiming("instance", request(profile="3g.20gb")), 0)}
    for probe, _ in pods.values():
        assert probe.allocate(512)["code"] == 0
    # As NVIDIA's MIG manager does, which takes the daemon and the plugin off the node.
    cluster.admit_node(NODE, {"nvidia.com/mig.config.state": "pending"})
    until("they have gone", lambda: not cluster.own_pods("node"))
    assert cluster.condition("gpu-fractioning.nvidia.com/Ready")["status"] == "False"
    early = space.probe()
    container = space.container("main", early)
    container["command"][-1] = f"({container['command'][-1]}); sleep infinity"
    fraction = {f"nvidia.com/container.main.{key}": value for key, value in FRACTION.items()}
    space.create("early", container, annotations=fraction, user=SCHEDULER, nodeName=NODE)
    with pytest.raises(RuntimeError, match=r"libcuda\.so\.1: cannot open"):
        early.start()
    for name in pods:
        space.delete(name, force=True)
    cluster.admit_node(NODE, {"nvidia.com/mig.config.state": None})
    space.event("early", "GpuFractionMissing", "started while Tranche was away")
    until("it has started again", lambda: early.output.read_text().startswith("{"))
    assert early.cap() == 3 * GiB
    space.delete("early", force=True)
    until("nothing is left", lambda: not leftovers(cluster))

    def is_empty():
        cards = [gpu["status"] for gpu in json.loads(tranche(cluster, "get", "gpus", "-o", "json").stdout)["items"]]
        return all(card["memoryReservedBytes"] == 0 and not card["mig"]["instances"] for card in cards)

    until("the cards are empty", is_empty)


def test_a_reboot_rebuilds_instances_and_partitions(cluster, space):
    """K14. The kubelet stays, and all that Tranche had on the node goes."""
    pods = one_of_each(space) | {"instance": (space.claiming("instance", request(profile="1g.5gb")), 4780 * MiB)}
    for probe, _ in pods.values():
        probe.start()
    cluster.admit_node(NODE, {"nvidia.com/gpu-driver-upgrade-state": "pod-restart-required"})
    until("both pods have gone", lambda: not cluster.own_pods("node") and not cluster.own_pods("mps"))
    for path in (cluster.root() / "run/cdi").iterdir():
        path.unlink()
    for probe, _ in pods.values():
        probe.output.write_text("")
    cluster.run("pkill", "-KILL", "--exact", "probe")
    for gpu in range(4):
        faults.reboot(cluster.state / "sim", gpu)
    (cluster.state / "tenure").write_text("another-boot\na100-40x4\n")
    cluster.admit_node(NODE, {"nvidia.com/gpu-driver-upgrade-state": None})
    for probe, cap in pods.values():
        until("it runs again", lambda probe=probe: probe.output.read_text().startswith("{"))
        assert probe.cap() == cap
