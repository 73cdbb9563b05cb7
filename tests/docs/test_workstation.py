"""The recipes of workstation.md, with a real Jupyter kernel, conda and Slurm."""

import json
import os
import shutil
import subprocess

import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

from docs.manual import ROOT, block_with, commands_with
from support.manifests import states
from support.tranche import eventually

PAGE = "workstation.md"
TOTAL = "from cuda.bindings import driver as cu; cu.cuInit(0); print(cu.cuDeviceTotalMem(0)[1] >> 30)"
NAMESPACES = ["unshare", "--pid", "--net", "--uts", "--fork", "--kill-child", "--mount-proc"]


def test_notebook_has_a_partition_through_interrupts_and_restarts(shell, tranche, stack):
    assert json.loads(block_with(PAGE, "ipykernel").text) == json.loads(
        (ROOT / "examples/jupyter/kernel.json").read_text()
    )
    shell.type(*commands_with(PAGE, "jupyter kernelspec"))
    specs = KernelSpecManager(kernel_dirs=[str(shell.directory / ".local/share/jupyter/kernels")])
    kernel = KernelManager(kernel_name="tranche-8gi", kernel_spec_manager=specs)
    kernel.start_kernel(env=tranche.env)
    stack.callback(lambda: kernel.has_kernel and kernel.shutdown_kernel(now=True))

    def execute(code, on_output=lambda: None):
        client, printed = kernel.client(), []

        def hear(message):
            if message["msg_type"] == "stream":
                printed.append(message["content"]["text"])
                on_output()

        client.start_channels()
        try:
            client.wait_for_ready(120)
            reply = client.execute_interactive(code, output_hook=hear, timeout=120)
        finally:
            client.stop_channels()
        return reply["content"].get("ename") or "".join(printed)

    assert execute(TOTAL) == "8\n"
    (first,) = states(tranche)
    assert (
        execute("import time; print('asleep', flush=True); time.sleep(600)", kernel.interrupt_kernel)
        == "KeyboardInterrupt"
    )
    assert execute("print(cu.cuDeviceGetCount()[1])") == "1\n"
    kernel.restart_kernel()
    assert execute(TOTAL) == "8\n"
    eventually(lambda: len(now := states(tranche)) == 1 and first not in now)
    kernel.shutdown_kernel()
    eventually(lambda: states(tranche) == {})


def test_conda_environment_is_capped(shell):
    if "TRANCHE_CONDA" not in os.environ:
        pytest.skip("set TRANCHE_CONDA to the root of a conda installation")
    root = os.environ["TRANCHE_CONDA"]
    # The installation's own Python stands in for the environment's, so that nothing is downloaded.
    environment = shell.directory / ".conda/envs/ml"
    (environment / "conda-meta").mkdir(parents=True)
    (environment / "conda-meta/history").touch()
    (environment / "bin").mkdir()
    (environment / "bin/python").symlink_to(f"{root}/bin/python")
    (shell.directory / "train.py").write_text(
        "import ctypes as c, os\n"
        "cuda, total = c.CDLL('libcuda.so.1'), c.c_size_t()\n"
        "cuda.cuInit(0), cuda.cuDeviceTotalMem_v2(c.byref(total), 0)\n"
        "print(os.environ['CONDA_DEFAULT_ENV'], total.value >> 30)\n"
    )
    shell.type(f"source {root}/etc/profile.d/conda.sh")
    assert [shell.type(command) for command in commands_with(PAGE, "conda activate")] == ["", "ml 8\n", "ml 8\n"]


def test_slurm_job_divides_its_own_card(shell, short_dir):
    if not os.path.exists("/usr/sbin/slurmd") or not shutil.which("sbatch"):
        pytest.skip("needs the packages slurmctld, slurmd and slurm-client")
    if os.geteuid() != 0 or subprocess.run([*NAMESPACES, "true"], capture_output=True).returncode != 0:
        pytest.skip("Slurm needs root, and leave to make namespaces")
    # Each run waits until all four have a partition.
    (shell.directory / "bin/python").write_text(
        '#!/bin/sh\nuntil [ -e all ] || [ "$(tranche get partitions | grep -c Running)" = 4 ]; do sleep 0.1; done\n'
        'touch all; tranche get partitions "seed-$3" -o json >"seed-$3.json"\n'
    )
    (command,) = commands_with(PAGE, "sbatch")
    start = f"TRANCHE_SIMULATE=h100x2 TMPDIR={short_dir}/jobs PATH=$PATH:/usr/sbin {' '.join(NAMESPACES)}"
    shell.type(f"mkdir {short_dir}/jobs; {start} {ROOT}/tests/docs/slurm.sh {command}")
    for seed in range(1, 5):
        (item,) = json.loads((shell.directory / f"seed-{seed}.json").read_text())["items"]
        assert (item["status"]["gpus"][0]["index"], item["spec"]["memory"]["limit"]) == (1, "25%")
    assert list((short_dir / "jobs").iterdir()) == []
