"""Programs that ask how large the card is are told the size of their partition."""

import re
import shutil

import pytest

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="nvidia-smi is not installed")]

GIB = 1 << 30


def test_nvidia_smi_query_shows_the_partition(tranche):
    query = ["nvidia-smi", "--query-gpu=memory.total,memory.used", "--format=csv,noheader,nounits"]
    result = tranche.run("--memory", "3Gi", command=query, timeout=60)
    assert result.returncode == 0, result.stderr
    assert result.stdout.strip() == "3072, 0"


def test_nvidia_smi_table_shows_the_partition(tranche):
    result = tranche.run("--memory", "3Gi", command=["nvidia-smi"], timeout=60)
    assert result.returncode == 0, result.stderr
    assert re.findall(r"(\d+)MiB */ *(\d+)MiB", result.stdout) == [("0", "3072")], result.stdout


def test_jax_preallocates_its_usual_share_of_the_partition(python_program, run_together):
    command = python_program("jax_preallocation.py", ["jax"], ["XLA_PYTHON_CLIENT_PREALLOCATE=true"])
    report = run_together({"jax": (["--memory", "4Gi"], command)})["jax"]
    assert report["pool_bytes"] == pytest.approx(3 * GIB, rel=0.01)
    assert report["pool_bytes"] <= report["used_bytes"] <= 4 * GIB
