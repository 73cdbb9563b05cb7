"""Measures the Kubernetes plugin in the tests' cluster, on the simulated GPU. It needs root and `make test-cluster`.

`prepare` times NodePrepareResources for one pod after another, on a node that is empty and on one where 48 pods run,
and then counts what the plugin asks of the API server while nothing happens. `fleet` copies that node's ResourceSlice
to nodes that have no kubelet, and has the real scheduler fill them, beside pods that have no claims.
"""

import argparse
import json
import math
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.harness.hardware import describe_host
from tests.cluster.cluster import DRA, NODE, Cluster, Object, obstacle, until
from tests.cluster.images import POD_IMAGE
from tests.cluster.pods import Space, leftovers, pod_spec, request

RESIDENTS = 48
CLAIMS_ON_A_CARD, CLAIM_GIB, CLAIM_PERCENT = 4, 19, 20
UNPLACEABLE = 20
IDLE_SECONDS = 60


def percentiles(values: list[float]) -> Object:
    ordered = sorted(values)
    ranks = {"p50": 0.5, "p99": 0.99, "max": 1}
    return {"count": len(ordered)} | {name: ordered[math.ceil(rank * len(ordered)) - 1] for name, rank in ranks.items()}


def prepare_ms(cluster: Cluster, prefix: str) -> Object:
    times = re.findall(rf"prepared the claim \S+/{prefix}-\d+ in (\S+) ms", cluster.plugins_log())
    return percentiles([float(one) for one in times])


def kubelets_count(cluster: Cluster) -> tuple[int, int]:
    """The calls that the kubelet has made, and those of them that it saw end within 100 ms."""
    metrics = cluster.fetch("https://127.0.0.1:10250/metrics")
    pattern = r'dra_grpc_operations_duration_seconds_bucket\{.*/NodePrepareResources",le="(0\.1|\+Inf)"\} (\d+)'
    counts: Counter[str] = Counter()
    for bound, count in re.findall(pattern, metrics):
        counts[bound] += int(count)
    return counts["+Inf"], counts["0.1"]


def churn(space: Space, prefix: str, count: int) -> Object:
    calls, quick = kubelets_count(space.cluster)
    for number in range(count):
        space.claiming(f"{prefix}-{number}", request(index=1, memory="1Gi")).start()
        space.delete(f"{prefix}-{number}", force=True)
    calls_after, quick_after = kubelets_count(space.cluster)
    seen = {"kubeletCalls": calls_after - calls, "kubeletCallsWithin100ms": quick_after - quick}
    return prepare_ms(space.cluster, prefix) | seen


def measure_prepare(cluster: Cluster, count: int) -> Object:
    space = Space(cluster)
    space.claiming("first-0", request(index=1, memory="1Gi")).start()  # which starts MPS
    space.delete("first-0")
    result = {"firstMs": prepare_ms(cluster, "first")["max"], "emptyNodeMs": churn(space, "alone", count)}
    for probe in [space.claiming(f"resident-{number}", request(memory="1Gi")) for number in range(RESIDENTS)]:
        until("it runs", probe.has_started, 600)
    result["allAtOnceMs"] = prepare_ms(cluster, "resident")
    result["fullNodeMs"] = churn(space, "beside", count)

    until("only the residents are left", lambda: len(space.partitions()) == RESIDENTS)
    before = len(cluster.plugins_requests())
    time.sleep(IDLE_SECONDS)
    result["idleRequests"] = Counter(one["verb"] for one in cluster.plugins_requests()[before:])
    space.close()
    until("nothing is left", lambda: not leftovers(cluster), 600)
    return result


def add_node(cluster: Cluster, name: str, model: Object) -> None:
    room = {"pods": "110", "cpu": "64", "memory": "512Gi"}
    cluster.call(
        "POST", "/api/v1/nodes", {"metadata": {"name": name}, "status": {"capacity": room, "allocatable": room}}
    )
    cluster.admit_node(name, {"fleet": "true"})
    spec = model["spec"] | {"nodeName": name, "pool": model["spec"]["pool"] | {"name": f"{name}/gpu-0"}}
    cluster.call("POST", f"{DRA}/resourceslices", {"metadata": {"name": name}, "spec": spec})


def schedule(space: Space, count: int, placeable: int, claims: bool) -> float:
    """Pods a second, from the first that is created until as many are bound as can be."""

    def create(number: int) -> None:
        more: dict[str, Any] = {"nodeSelector": {"fleet": "true"}}
        if claims:
            more["resourceClaims"] = [{"name": "gpu", "resourceClaimName": f"pod-{number}"}]
        spec = pod_spec({"name": "main", "image": POD_IMAGE}, **more)
        space.cluster.call("POST", f"{space.path}/pods", {"metadata": {"name": f"pod-{number}"}, "spec": spec})

    def claim(number: int) -> None:
        space.claim(f"pod-{number}", request(memory=f"{CLAIM_GIB}Gi", compute=str(CLAIM_PERCENT)))

    def all_bound() -> bool:
        time.sleep(1)
        waiting = space.cluster.items(f"{space.path}/pods?fieldSelector=spec.nodeName%3D&limit={count - placeable + 1}")
        return len(waiting) <= count - placeable

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(claim, range(count if claims else 0)))
        began = time.monotonic()
        list(pool.map(create, range(count)))
    until("they are bound", all_bound, 3600)
    return round(placeable / (time.monotonic() - began), 1)


def measure_fleet(cluster: Cluster, nodes: int) -> Object:
    model = cluster.get(f"{DRA}/resourceslices/{NODE}-tranche-gpu-0")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: add_node(cluster, f"node-{number}", model), range(nodes)))
    count, space = nodes * CLAIMS_ON_A_CARD, Space(cluster)
    plain_rate = schedule(Space(cluster), count, count, claims=False)
    rate = schedule(space, count + UNPLACEABLE, count, claims=True)
    time.sleep(10)  # for the scheduler to place one too many, if it would

    booked_gib: Counter[str] = Counter()
    placed = 0
    for claim in cluster.items(f"{DRA}/namespaces/{space.name}/resourceclaims"):
        for result in claim["status"].get("allocation", {}).get("devices", {}).get("results", []):
            booked_gib[result["pool"]] += int(result["consumedCapacity"]["memory"].removesuffix("Gi"))
            placed += 1
    card_gib = int(model["spec"]["devices"][0]["capacity"]["memory"]["value"].removesuffix("Mi")) / 1024
    return {
        "nodes": nodes,
        "claims": count + UNPLACEABLE,
        "placed": placed,
        "overbookedCards": sum(gib > card_gib for gib in booked_gib.values()),
        "podsPerSecond": rate,
        "podsPerSecondWithoutClaims": plain_rate,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m benchmarks.cluster", description=__doc__)
    parser.add_argument("piece", choices=["prepare", "fleet"])
    parser.add_argument("--pods", type=int, default=200, help="to time on each of the two nodes (default: 200)")
    parser.add_argument("--nodes", type=int, default=500, help="of the fleet (default: 500)")
    arguments = parser.parse_args()
    if why := obstacle():
        parser.error(why)
    cluster = Cluster()
    try:
        cluster.install({"simulate": "h100x2", "sharing": {"way": "dra"}})
        if arguments.piece == "prepare":
            result = measure_prepare(cluster, arguments.pods)
        else:
            result = measure_fleet(cluster, arguments.nodes)
    finally:
        cluster.close()
    print(json.dumps({"host": describe_host(), "simulated": True} | result, indent=2))


if __name__ == "__main__":
    main()
