"""Fixtures for every Python test. With --gpu, tests marked `gpu` or `contract` use the real card."""

import contextlib
import errno
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.agent import Agent
from support.tranche import Tranche, clean_env, simulated_env

SHARED_STATE = "TRANCHE_TEST_SHARED_STATE"


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the tests marked gpu or contract on a real card")


def is_controller(config):
    return config.getoption("--gpu") and not hasattr(config, "workerinput")


def pytest_configure(config):
    # A card takes one MPS server, so parallel workers share one daemon.
    if is_controller(config):
        os.environ[SHARED_STATE] = tempfile.mkdtemp(prefix="tranche-")


def pytest_unconfigure(config):
    if is_controller(config):
        Tranche(Path(os.environ[SHARED_STATE]), clean_env()).cli("shutdown")
        shutil.rmtree(os.environ[SHARED_STATE])


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--gpu"):
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="needs a real GPU: make test-gpu"))


@pytest.fixture
def on_real_gpu(request):
    marked = request.node.get_closest_marker("gpu") or request.node.get_closest_marker("contract")
    return bool(marked and request.config.getoption("--gpu"))


@pytest.fixture
def short_dir():
    """A directory whose path leaves room for a socket's name."""
    path = Path(tempfile.mkdtemp(prefix="tranche-"))
    yield path
    shutil.rmtree(path)


@pytest.fixture
def driver_env(on_real_gpu, short_dir):
    """The environment of a program on the bare driver: a fresh simulated H100, or the real card."""
    return clean_env() if on_real_gpu else simulated_env("h100", short_dir / "bare-sim")


@pytest.fixture
def make_tranche(short_dir):
    """Makes daemons of the test's own on simulated GPUs, and checks afterwards that they left nothing behind."""
    made = []

    def make(simulate="h100", env=None):
        state_dir = short_dir / f"state{len(made)}"
        made.append(Tranche(state_dir, clean_env() | {"TRANCHE_SIMULATE": simulate} | (env or {})))
        return made[-1]

    yield make
    leaks = [leak for tranche in made for leak in tranche.shut_down()]
    assert leaks == []


@pytest.fixture
def tranche(on_real_gpu, make_tranche):
    if not on_real_gpu:
        yield make_tranche()
        return
    shared = Tranche(Path(os.environ[SHARED_STATE]), clean_env())
    yield shared
    shared.stop_started()


@pytest.fixture
def stack(tranche):
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start_agent():
    """Starts agents with a given environment, outside any daemon's care."""
    agents = []

    def start(env, prefix=()):
        agents.append(Agent.start(prefix, env))
        return agents[-1]

    yield start
    for agent in agents:
        agent.close()


@pytest.fixture
def small_disk(tranche):
    """Puts the state directory on a file system of its own, and returns a function that fills it."""
    tranche.state_dir.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m,mode=700", "tmpfs", tranche.state_dir]
    if subprocess.run(mount, capture_output=True).returncode != 0:
        pytest.skip("needs to mount a tmpfs")
    filler = tranche.state_dir / "filler"

    def fill():
        with filler.open("ab", buffering=0) as file, pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            while file.write(bytes(4096)):
                pass
        return filler

    yield fill
    filler.unlink(missing_ok=True)
    leaks = tranche.shut_down()
    subprocess.run(["umount", "--lazy", tranche.state_dir], check=True)
    assert leaks == []
