"""One node whose four simulated A100s are offered in every way, with the alpha gates on."""

from support.tranche import SIM_DIR

from .pods import (
    GiB,
    MiB,
    request,
)

USABLE = (40960 - 520) * MiB
SHARED = "nvidia.com/gpu.shared"  # since the annotated card is a nvidia.com/gpu too
NVIDIA_CONFIG = """
version: v1
sharing:
  mps:
    renameByDefault: true
    resources: [{name: nvidia.com/gpu, replicas: 4}]
"""
VALUES = {
    "simulate": "a100-40x4",
    "sharing": {"way": "dra"},
    "overrides": [{"gpus": 1, "mig": "any"}, {"gpus": 2, "way": "device-plugin"}, {"gpus": 3, "way": "annotations"}],
    "nvidiaConfig": {"text": NVIDIA_CONFIG},
    "rightsize": {"schedule": "0 0 1 1 *", "prometheus": "http://127.0.0.1:1", "maintenanceWindow": "02:00-04:00"},
}
REPLICA = (USABLE - (66 + 9 * 6) * MiB) // 4 // MiB * MiB
FRACTION = {"gpu-memory.request": "3Gi", "gpus.devices": "3", "gpu-compute.mode": "sm-sharing"}


def one_of_each(space):
    """By their names, with the caps that they should have."""
    return {
        "claim": (space.claiming("claim", request(memory="2Gi")), 2 * GiB),
        "replica": (space.on_replicas("replica", resource=SHARED), REPLICA),
        "fraction": (space.annotated("fraction", FRACTION), 3 * GiB),
    }


def mps_clients(cluster):
    (pipes,) = [path for path in cluster.state.glob("mps-pipes*") if any(path.iterdir())]
    variables = [
        f"CUDA_MPS_PIPE_DIRECTORY={pipes}",
        f"TRANCHE_SIM_DIR={cluster.state}/sim",
        "TRANCHE_SIMULATE=a100-40x4",
    ]
    listing = cluster.run("env", *variables, SIM_DIR / "nvidia-cuda-mps-control", text="ps\n").stdout
    return {line.split()[0] for line in listing.splitlines()[1:]}
