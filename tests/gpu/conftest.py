"""Fixtures that find, build and run the programs in `programs/`."""

import fcntl
import importlib.util
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
TIMEOUT_S = 150
# Many programs run at once, and each would otherwise start a thread or a compiler for every core.
FEW_THREADS = ["OMP_NUM_THREADS=1", "TORCHINDUCTOR_COMPILE_THREADS=1"]


@pytest.fixture
def python_program():
    """Returns the command for a Python program, or skips the test if a module that it needs is missing."""

    def command(name, needs, variables=()):
        for module in needs:
            if importlib.util.find_spec(module) is None:
                pytest.skip(f"{module} is not installed")
        return ["env", *FEW_THREADS, *variables, sys.executable, str(PROGRAMS / name)]

    return command


@pytest.fixture
def cuda_program(tmp_path):
    """Builds a CUDA program with the static runtime and returns its command, or skips the test without nvcc."""

    def command(name, *flags):
        if shutil.which("nvcc") is None:
            pytest.skip("nvcc is not installed")
        binary = tmp_path / Path(name).stem
        build = ["nvcc", "-std=c++17", "-arch=native", "--cudart=static", *flags, "-o", binary, PROGRAMS / name]
        subprocess.run(build, check=True, timeout=TIMEOUT_S)
        return [str(binary)]

    return command


@pytest.fixture
def run_together(tranche):
    """Runs {name: (flags, command)} all at once, natively where flags is None, and returns the JSON each printed."""

    def run(flags, command):
        if flags is None:
            return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
        return tranche.run(*flags, command=command, timeout=TIMEOUT_S)

    def run_all(runs):
        with ThreadPoolExecutor(len(runs)) as pool:
            futures = {name: pool.submit(run, *arguments) for name, arguments in runs.items()}
        results = {name: future.result() for name, future in futures.items()}
        failures = [
            f"--- {name}: exit status {result.returncode}\n{result.stderr[-3000:]}"
            for name, result in results.items()
            if result.returncode != 0
        ]
        if failures:
            pytest.fail("\n".join(failures), pytrace=False)
        return {name: json.loads(result.stdout.splitlines()[-1]) for name, result in results.items()}

    return run_all


@pytest.fixture
def fences(tmp_path_factory):
    """A lock, across pytest's workers, for tests that use `--compute-limit`.

    Fences are disjoint only while their shares fit the card, so a test of that must have the only ones.
    """

    @contextmanager
    def hold(*, exclusive):
        with open(tmp_path_factory.getbasetemp().parent / "fences.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
            yield

    return hold
