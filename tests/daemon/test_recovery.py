"""Limits hold, and everything can still be stopped, when the daemon is stuck or its files are damaged."""

import contextlib
import os
import signal
import subprocess

import pytest

from daemon import steps
from daemon.steps import alive, configure, daemon_pid, hold, reasons, the_line
from support import gpu
from support.tranche import BINARY, eventually, freeze, processes_of

ONE = ("--memory", "1Gi")
MOST = ("--memory", "60Gi")
QUOTA = "tenants: {search: {quota: {partitions: 1}}}"


@contextlib.contextmanager
def serving(tranche, config):
    with subprocess.Popen([BINARY, "serve", "--config", config], env=tranche.env, stderr=subprocess.PIPE) as daemon:
        try:
            assert any(b"serving" in line for line in daemon.stderr)
            yield daemon
        finally:
            daemon.kill()


@contextlib.contextmanager
def stuck_daemon(tranche):
    pid = daemon_pid(tranche)
    freeze(pid)
    try:
        yield pid
    finally:
        os.kill(pid, signal.SIGCONT)


def tenants(tranche):
    return [tenant["metadata"]["name"] for tenant in tranche.get("tenants")]


def lose_database(tranche):
    steps.kill(daemon_pid(tranche))
    for path in tranche.state_dir.glob("state.db*"):
        path.unlink()
    database = tranche.state_dir / "state.db"
    database.write_text("not a database" * 100)
    assert "move it aside" in the_line(tranche.cli("get", "partitions"), 1)
    database.rename(tranche.state_dir / "aside")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_configuration_lasts_until_shutdown(tranche, short_dir, number):
    config = short_dir / "team.yaml"
    config.write_text(QUOTA)
    with serving(tranche, config) as daemon:
        hold(tranche, *ONE, "--tenant", "search")
        steps.kill(daemon.pid, number)
    config.unlink()
    for _ in range(2):
        assert "quota" in the_line(tranche.run(*ONE, "--tenant", "search", command=["true"]), 125)
        steps.kill(daemon_pid(tranche), number)

    config.write_text("tenants: {ads: {}}")
    with serving(tranche, config):
        assert tenants(tranche) == ["default", "ads"]
    assert tenants(tranche) == ["default", "ads"]
    assert tranche.cli("shutdown").returncode == 0
    assert tenants(tranche) == ["default"]


@pytest.mark.parametrize("also_lost", [[], ["tenure"]])
def test_partition_outlives_its_database(tranche, also_lost):
    run = hold(tranche, *MOST, "--name", "job")
    lose_database(tranche)
    for name in also_lost:
        (tranche.state_dir / name).unlink()

    assert "job" in the_line(tranche.run(*MOST, command=["true"]), 125)
    assert (tranche.status("job")["state"], reasons(tranche, "job")) == ("Running", ["Adopted"])
    assert tranche.cli("shutdown").returncode == 0
    assert not alive(run.command_pid)


@pytest.mark.parametrize("lost", [["admitted.json"], ["grant"], ["admitted.json", "keepers"]])
def test_partition_that_cannot_be_adopted_is_stopped_safely(tranche, lost):
    neighbour, agent = tranche.agent(*ONE), tranche.agent(*MOST, "--name", "job")
    neighbour.call(gpu.start)
    agent.call(steps.get_busy)
    directory = steps.directory_of(tranche, "job")
    lose_database(tranche)
    for name in lost:
        (directory / name).unlink()

    assert "Evicted" in reasons(tranche)
    assert (alive(agent.pid), directory.exists()) == (False, False)
    assert f"Client {agent.pid} terminated" in steps.mps_log(tranche)
    assert neighbour.call(gpu.try_alloc, gpu.MiB) == 0


def test_stuck_daemon_does_not_keep_a_signal_from_the_command(tranche):
    run = tranche.start(*ONE, "--isolation", "mps", command=["sh", "-c", "echo $$; exec sleep 3600"])
    command = int(run.stdout.readline())
    with stuck_daemon(tranche):
        run.send_signal(signal.SIGURG)  # sends it to fetch events
        run.terminate()
        eventually(lambda: not alive(command))
    assert run.wait() == -signal.SIGTERM


@pytest.mark.parametrize("spoilt", [["config.yaml"], ["config.yaml", "tenure.yaml"]])
def test_shutdown_needs_no_valid_configuration(tranche, spoilt):
    configure(tranche, QUOTA)
    run = hold(tranche, *ONE)
    steps.kill(daemon_pid(tranche))
    for name in spoilt:
        (tranche.state_dir / name).write_text("tennants: {}")
    assert tranche.cli("shutdown").returncode == 0
    assert run.wait() == -signal.SIGTERM
    assert processes_of(tranche.state_dir) == {}


def test_daemon_puts_back_its_deleted_files(tranche):
    run = hold(tranche, *ONE, "--name", "job")
    pid = daemon_pid(tranche)
    for name in ("daemon.lock", "daemon.pid"):
        path = tranche.state_dir / name
        path.unlink()
        eventually(path.exists)
    (tranche.state_dir / "api.sock").unlink()
    assert (tranche.status("job")["state"], daemon_pid(tranche)) == ("Running", pid)
    (tranche.state_dir / "api.sock").unlink()
    assert tranche.cli("shutdown").returncode == 0
    assert (alive(pid), alive(run.command_pid)) == (False, False)


def test_stuck_daemon_without_a_socket_is_named(tranche):
    tranche.get("partitions")
    with stuck_daemon(tranche) as pid:
        (tranche.state_dir / "api.sock").unlink()
        assert f"kill -KILL {pid}" in the_line(tranche.cli("shutdown"), 1)
