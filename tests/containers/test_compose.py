"""The Compose example as it is shipped, through podman-compose on the simulated GPU."""

import shutil
from pathlib import Path

import pytest

from containers.image import IMAGE
from support.gpu import GiB
from support.tranche import BUILD_DIR, eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "compose"


@pytest.mark.skipif(not shutil.which("podman-compose"), reason="needs podman-compose: tools/install-packages.sh test")
def test_each_service_runs_in_its_partition(host, podman):
    assert host.cli("apply", "-f", EXAMPLE / "partitions.yaml").returncode == 0
    # Left to itself Compose would make a network that needs a firewall and a name server.
    podman.ok("network", "create", "--internal", "--disable-dns", "example_default")
    compose = ["podman-compose", "--project-name", "example", "--file", EXAMPLE / "compose.yaml"]
    env = {"IMAGE": IMAGE, "WORKER": str(BUILD_DIR / "bin" / "tranche-demo")}
    up = podman.beside(*compose, "up", "--detach", env=env)
    assert podman.ok("ps", "--all", "--quiet").count("\n") == 3, up.stderr

    def said(service):
        return eventually(lambda: podman.ok("logs", f"example_{service}_1"))

    assert "a card of 3072 MiB" in said("chat"), up.stderr
    assert "a card of 2048 MiB" in said("train")
    assert "CUDA_ERROR_OUT_OF_MEMORY" in said("greedy")
    assert host.status("chat")["memoryUsedBytes"] > 2 * GiB
    eventually(lambda: host.status("train")["active"])

    assert podman.beside(*compose, "down", env=env).returncode == 0
    assert [item["status"]["memoryUsedBytes"] for item in host.get("partitions")] == [0, 0, 0]
