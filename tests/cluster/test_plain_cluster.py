"""A cluster with the alpha gates off, and at first with no CDI. Its tests are stages in the life of one node."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from support import mig
from support.tranche import simulated_env

from .cluster import DRA, NODE, until
from .pods import NVIDIAS, OUT_OF_MEMORY, GiB, MiB, partitions, request, tranche

USABLE = (40960 - 520) * MiB
ONE_CARD = {"simulate": "a100-40"}
TEN = ONE_CARD | {"sharing": {"clients": 10}}
TENTH = (USABLE - (66 + 21 * 6) * MiB) // 10 // MiB * MiB


@pytest.fixture(scope="module")
def cluster(make_cluster):
    return make_cluster(gates=False, cdi=False)


def node(cluster):
    return cluster.get(f"/api/v1/nodes/{NODE}")


def await_gpus(cluster, count):
    until(f"it has {count} GPUs", lambda: int(node(cluster)["status"]["allocatable"].get("nvidia.com/gpu", 0)) == count)


def await_trouble(cluster, words, status="False"):
    """The plugin and doctor must both say so."""
    until(words, lambda: words in cluster.condition("TrancheReady").get("message", ""))
    assert cluster.condition("TrancheReady")["status"] == status
    doctor = tranche(cluster, "doctor", check=False)
    assert words in doctor.stdout
    assert doctor.returncode == (status == "False")


def test_a_runtime_that_would_ignore_cdi_gets_no_gpus(cluster):
    cluster.install(TEN, wait=False)
    await_trouble(cluster, "CDI is off; set enable_cdi = true")
    assert "nvidia.com/gpu" not in node(cluster)["status"]["capacity"]
    cluster.configure_runtime(cdi=True)
    cluster.restart("containerd")
    await_gpus(cluster, 10)


def test_ten_replicas_share_one_gpu_and_each_has_its_tenth(cluster, space):
    wanted = {"product": "NVIDIA-A100-SXM4-40GB-SHARED", "count": "1", "replicas": "10", "memory": "40960"}
    labels = {(f"nvidia.com/gpu.{key}", value) for key, value in wanted.items()}
    until("it has its labels", lambda: labels <= node(cluster)["metadata"]["labels"].items())
    probes = [space.on_replicas(f"pod-{number}") for number in range(10)]
    assert {probe.cap() for probe in probes} == {TENTH}
    assert len({probe.start()["uuid"] for probe in probes}) == 1
    for probe in probes:
        assert probe.allocate(TENTH // MiB - 540)["code"] == 0

    double = space.on_replicas("double", 2)
    space.event("double", "FailedScheduling", "Insufficient nvidia.com/gpu")
    space.delete("pod-3")
    space.delete("pod-4")
    assert double.cap() == 2 * TENTH
    assert len(space.partitions()) == 9


def test_an_init_container_has_its_replica_alone(space):
    early, late = space.probe(), space.probe()
    first = space.container("first", early, {"limits": {"nvidia.com/gpu": 2}})
    first["command"] = ["sh", "-c", f"probe </dev/null >/io/{early.output.name}"]
    space.create("pod", space.container("main", late, {"limits": {"nvidia.com/gpu": 1}}), initContainers=[first])
    assert early.start()["total"] == 2 * TENTH
    assert late.cap() == TENTH
    assert space.partition("pod")["spec"]["pod"]["container"] == "main"


def field(number, content):
    """A short one, as protobuf writes it."""
    return bytes([number << 3 | 2, len(content)]) + content


def test_it_gives_way_to_nvidias_plugin_without_disconnecting_that(cluster):
    directory = cluster.root() / "var/lib/kubelet/device-plugins"
    ended = threading.Event()

    def list_and_watch(_, context):
        context.add_callback(ended.set)
        yield field(1, field(1, b"GPU-theirs") + field(2, b"Healthy"))
        ended.wait()

    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
    }
    rival = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
    rival.add_insecure_port(f"unix:{directory}/nvidia-gpu.sock")
    rival.start()
    try:
        with grpc.insecure_channel(f"unix:{directory}/kubelet.sock", [("grpc.default_authority", "localhost")]) as link:
            registration = field(1, b"v1beta1") + field(2, b"nvidia-gpu.sock") + field(3, b"nvidia.com/gpu")
            link.unary_unary("/v1beta1.Registration/Register")(registration, timeout=30)
        await_trouble(cluster, "its device plugin answers at nvidia-gpu.sock")
        await_gpus(cluster, 1)
        assert not ended.wait(2)
    finally:
        rival.stop(0).wait()
    await_gpus(cluster, 10)


def test_report_only_lets_a_pod_pass_its_share_and_says_so(cluster, space):
    earlier = space.on_replicas("earlier")
    assert earlier.cap() == TENTH
    config = "version: v1\nsharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 4}]}}"
    cluster.call(
        "POST", "/api/v1/namespaces/tranche/configmaps", {"metadata": {"name": "theirs"}, "data": {"any": config}}
    )
    cluster.install(ONE_CARD | {"sharing": {"reportOnly": True}, "nvidiaConfig": {"configMap": "theirs"}})
    await_trouble(cluster, "withdrawn until the pods from its earlier settings have ended", "True")
    await_gpus(cluster, 0)
    assert earlier.cap() == TENTH
    space.delete("earlier")
    await_gpus(cluster, 4)
    assert space.on_replicas("pod").allocate(20 << 10)["code"] == 0
    space.event("pod", "GpuMemoryOverShare", "more than its 9.8 GiB")
    assert space.partition("pod")["status"]["isolation"] == "timeslice"


def test_dropped_fields_are_noticed_and_a_shared_claim_still_works(cluster, space):
    cluster.install(ONE_CARD | {"sharing": {"way": "dra"}})
    await_trouble(cluster, "DRAConsumableCapacity is off", "True")
    mps = {"defaultActiveThreadPercentage": 50, "defaultPinnedDeviceMemoryLimit": "10Gi"}
    config = {"apiVersion": NVIDIAS, "kind": "GpuConfig", "sharing": {"strategy": "MPS", "mpsConfig": mps}}
    space.claim("shared", request(index=None), config=(config,))
    first = space.on_claim("first", "shared")
    assert first.cap() == 10 * GiB
    second = space.on_claim("second", "shared")
    for probe in (first, second):
        assert [probe.allocate(mib)["code"] for mib in (9 << 10, 1 << 10)] == [0, OUT_OF_MEMORY]
    assert space.partition("first")["status"]["isolation"] == "mps"
    until("it can be entered", lambda: space.pod("second")["status"]["phase"] == "Running")
    assert (
        "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=50\n"
        in cluster.run("kubectl", "exec", "-n", space.name, "second", "--", "env").stdout
    )

    space.claiming("rival", request(index=None))
    space.event("rival", "FailedScheduling", "cannot allocate all claims")
    space.delete("first")
    until(
        "it goes by the other's name", lambda: [one["spec"]["pod"]["name"] for one in space.partitions()] == ["second"]
    )
    assert second.cap() == 10 * GiB


def test_a_kubelet_that_loses_count_of_a_claims_pods_stops_none(cluster, space):
    probe = space.claiming("pod", request(index=None))
    whole = probe.cap()
    uid = cluster.get(f"{DRA}/namespaces/{space.name}/resourceclaims/pod")["metadata"]["uid"]
    claims = field(1, field(1, space.name.encode()) + field(2, uid.encode()) + field(3, b"pod"))
    address = f"unix:{cluster.root()}/var/lib/kubelet/plugins_registry/tranche-reg.sock"
    with grpc.insecure_channel(address, [("grpc.default_authority", "localhost")]) as link:
        unprepare = link.unary_unary("/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodeUnprepareResources")
        assert unprepare(claims, timeout=30) == field(1, field(1, uid.encode()) + field(2, b""))  # no error
    assert (space.partition("pod")["status"]["state"], probe.cap()) == ("Running", whole)


def test_a_mig_setting_waits_for_the_drain_and_pods_select_it_as_in_gke(cluster, space):
    busy = space.claiming("busy", request(index=None))
    whole = busy.cap()
    cluster.install(ONE_CARD | {"sharing": {"mig": "1g.5gb"}}, wait=False)
    await_trouble(cluster, "its MIG setting has changed")
    assert busy.cap() == whole
    space.delete("busy", force=True)
    await_gpus(cluster, 7)
    selector = {"cloud.google.com/gke-gpu-partition-size": "1g.5gb", "nvidia.com/gpu.mig-partition-1g.5gb": "true"}
    probes = [space.on_replicas(f"pod-{number}", nodeSelector=selector) for number in range(2)]
    assert {probe.cap() for probe in probes} == {(4864 - 84) * MiB}
    assert len({probe.start()["uuid"] for probe in probes}) == 2
    assert cluster.items(f"{DRA}/resourceslices") == []


def test_the_mig_managers_layout_is_offered_as_it_is(cluster, space, start_agent):
    cluster.admit_node(NODE, {"nvidia.com/gpu.deploy.mig-manager": "true", "nvidia.com/mig.config.state": "pending"})
    until("the node's pod has gone", lambda: not cluster.own_pods("node"))
    (cluster.state / "sim").mkdir()  # the daemon took the simulated card with it
    (cluster.state / "sim").chmod(0o777)
    manager = start_agent(simulated_env("a100-40", cluster.state / "sim"))
    made = manager.call(mig.divide, ["3g.20gb", "3g.20gb"])
    cluster.admit_node(NODE, {"nvidia.com/mig.config.state": "success"})
    await_gpus(cluster, 2)
    probe = space.on_replicas("pod")
    assert probe.cap() == (20096 - 84) * MiB
    assert probe.start()["uuid"] in made
    assert "left to NVIDIA's MIG manager" in tranche(cluster, "doctor").stdout


def test_a_node_is_rolled_back_by_its_label(cluster):
    assert partitions(cluster) == []
    cluster.admit_node(NODE, {"tranche/enabled": None})
    until("its pods have gone", lambda: not cluster.own_pods("node") and not cluster.own_pods("mps"))
    await_gpus(cluster, 0)
    assert cluster.condition("TrancheReady") == {}
    left = {label for label in node(cluster)["metadata"]["labels"] if "kubernetes.io/" not in label}
    assert left == {"nvidia.com/gpu.deploy.mig-manager", "nvidia.com/mig.config.state"}
