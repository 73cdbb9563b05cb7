"""The private MPS daemon, and the safe order in which its clients are stopped."""

import os
import shutil
import signal

import pytest

from daemon import steps
from daemon.steps import alive, configure, environment, hold, mps_log, reasons, the_line
from support import engines, gpu
from support.manifests import applied
from support.tranche import eventually

ONE = ("--memory", "1Gi")


def under_mps():
    return gpu.ok(gpu.cu.cuDeviceGetAttribute(gpu.cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MPS_ENABLED, 0))


def save_at_sigterm(path):
    def save(*_):
        with open(path, "w") as file:
            file.write(gpu.read(address, 7))
        os._exit(0)

    gpu.start()
    address = gpu.alloc(gpu.MiB)
    gpu.write(address, "weights")
    signal.signal(signal.SIGTERM, save)


def assert_detached_before_it_died(tranche, pid):
    eventually(lambda: f"Client {pid} disconnected" in mps_log(tranche) or "work in flight" in mps_log(tranche))
    assert f"Client {pid} terminated" in mps_log(tranche)
    assert "work in flight" not in mps_log(tranche)


def test_mps_starts_on_first_need_and_only_its_tier_joins_it(tranche):
    assert tranche.run(*ONE, "--isolation", "timeslice", command=["true"]).returncode == 0
    assert not (tranche.state_dir / "mps").exists()
    agents = [tranche.agent(*ONE, "--isolation", tier, "--name", tier) for tier in ("auto", "timeslice")]
    for agent in agents:
        agent.call(gpu.start)
    assert [agent.call(under_mps) for agent in agents] == [1, 0]
    assert [tranche.status(name)["isolation"] for name in ("auto", "timeslice")] == ["mps", "timeslice"]


def test_auto_falls_back_and_says_why(make_tranche):
    tranche = make_tranche(env={"TRANCHE_SIM_WITHOUT": "mps"})
    agent = tranche.agent(*ONE, "--name", "job", "--priority", "batch")
    agent.call(gpu.start)
    status = tranche.status("job")
    assert status["isolation"] == "timeslice"
    assert "not MPS, because its control daemon does not start" in status["reason"]
    assert agent.stderr == f"tranche: {status['reason']}\n"
    assert "CUDA_MPS_CLIENT_PRIORITY" not in environment(tranche, *ONE, "--priority", "batch")
    assert "does not start" in the_line(tranche.run(*ONE, "--isolation", "mps", command=["true"]), 125)
    doctor = tranche.cli("doctor")
    assert doctor.returncode == 0
    assert any(line.split()[:2] == ["MPS", "warning"] for line in doctor.stdout.splitlines())


def test_doctor_notices_an_mps_daemon_that_runs_but_cannot_be_reached(tranche):
    pipes = environment(tranche, *ONE)["CUDA_MPS_PIPE_DIRECTORY"]
    os.rename(f"{pipes}/control", f"{pipes}/aside")
    assert "does not take clients" in tranche.cli("doctor").stdout
    os.rename(f"{pipes}/aside", f"{pipes}/control")


def test_engine_waits_to_restart_while_the_pipes_are_deleted(tranche):
    applied(tranche, engines.engine("chat"))
    status = engines.ready(tranche, "chat")
    shutil.rmtree(tranche.state_dir / "mps-pipes")
    engines.make_exit(status, 1)
    eventually(lambda: "waits to start, since the pipes of its MPS" in tranche.status("chat")["reason"])
    assert tranche.status("chat")["engine"]["restarts"] == 0


def test_client_that_misses_mps_is_reported(tranche, short_dir):
    agent = tranche.agent(*ONE, prefix=["env", f"CUDA_MPS_PIPE_DIRECTORY={short_dir}"])
    assert agent.call(gpu.init) != 0
    eventually(lambda: "MpsNotAttached" in reasons(tranche))


def test_mps_daemon_that_dies_is_started_again(tranche):
    hold(tranche, *ONE, "--name", "job")
    steps.kill(steps.mps_pid(tranche))
    eventually(lambda: "MpsRestarted" in reasons(tranche))
    agent = tranche.agent_in("job")
    agent.call(gpu.start)
    assert agent.call(under_mps) == 1


@pytest.mark.parametrize("stop", ["signal", "shutdown"])
def test_handler_can_still_save_from_the_gpu(tranche, short_dir, stop):
    agent = tranche.agent(*ONE)
    agent.call(save_at_sigterm, str(short_dir / "saved"))
    if stop == "signal":
        agent.process.terminate()
    else:
        assert tranche.cli("shutdown").returncode == 0
    assert agent.process.wait() == 0
    assert (short_dir / "saved").read_text() == "weights"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_busy_client_without_a_handler_is_detached_before_its_signal(tranche, number):
    neighbour, agent = tranche.agent(*ONE), tranche.agent(*ONE)
    neighbour.call(gpu.start)
    agent.call(steps.get_busy)
    agent.process.send_signal(number)
    assert agent.process.wait() == -number
    assert_detached_before_it_died(tranche, agent.pid)
    assert neighbour.call(gpu.try_alloc, gpu.MiB) == 0


def test_client_that_ignores_sigterm_is_detached_and_then_killed(tranche):
    configure(tranche, "stopGrace: 300ms")
    owner = hold(tranche, *ONE, "--name", "job")
    agent = tranche.agent_in("job")
    agent.call(steps.get_busy)
    agent.call(steps.ignore_sigterm)
    owner.terminate()
    assert agent.process.wait() == -signal.SIGKILL
    assert_detached_before_it_died(tranche, agent.pid)


def test_shutdown_ends_everything_and_says_so(tranche):
    agent = tranche.agent(*ONE)
    agent.call(steps.get_busy)
    pids = [agent.pid, steps.mps_pid(tranche), steps.daemon_pid(tranche)]

    assert tranche.cli("shutdown").returncode == 0
    assert [alive(pid) for pid in pids] == [False] * 3
    assert agent.process.wait() == -signal.SIGTERM
    assert "the daemon is shutting down" in agent.stderr
    assert_detached_before_it_died(tranche, agent.pid)
    assert tranche.cli("shutdown").returncode == 0
    assert not (tranche.state_dir / "daemon.pid").exists()


def test_deleted_pipes_send_new_partitions_to_timeslice(tranche):
    hold(tranche, "--memory", "1Gi")
    shutil.rmtree(tranche.state_dir / "mps-pipes")
    later = tranche.agent("--name", "later", "--memory", "1Gi")
    assert (later.call(gpu.try_start), tranche.status("later")["isolation"]) == (0, "timeslice")
    assert "have been deleted" in later.stderr
