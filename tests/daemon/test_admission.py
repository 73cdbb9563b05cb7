"""Admission, placement and fences, seen from the command line."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import yaml

from daemon import steps
from daemon.steps import configure, environment, hold, the_line
from support import gpu
from support.gpu import GiB, MiB
from support.tranche import BINARY, eventually


def placement(tranche, name):
    return tranche.status(name)["gpus"][0]


def allocate_managed(size):
    """Managed memory is on the card only once it has been moved there."""
    address = gpu.ok(gpu.cu.cuMemAllocManaged(size, 1))
    card = gpu.cu.CUmemLocation()
    card.type = gpu.cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    gpu.ok(gpu.cu.cuMemPrefetchAsync(address, size, card, 0, 0))
    gpu.ok(gpu.cu.cuCtxSynchronize())


def test_twenty_at_once_start_one_daemon_and_exactly_seven_fit(make_tranche):
    tranche = make_tranche(simulate="test16")
    runs = [tranche.start("--memory", "2048Mi", command=["sh", "-c", "echo in; exec cat"]) for _ in range(20)]
    refused = [run for run in runs if run.stdout.readline() == ""]

    assert len(refused) == 13
    for run in refused:
        assert run.wait() == 125
        assert "needs 2 GiB, but GPU 0 has 1.5 GiB unreserved, 514 MiB short" in run.stderr.read()
    assert len(tranche.get("partitions")) == 7
    assert (tranche.state_dir / "daemon.log").read_text().count("serving") == 1


def test_quota_counts_every_gpu_in_bytes_and_as_a_share(make_tranche, short_dir):
    tranche = make_tranche(simulate="test16x2")
    (short_dir / "team.yaml").write_text("tenants:\n  team:\n    quota: {memory: 4Gi}\n")
    serve = [BINARY, "serve", "--config", short_dir / "team.yaml"]
    with subprocess.Popen(serve, env=tranche.env, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            assert "serving 2 simulated GPUs" in daemon.stderr.readline()
            for size in ("3Gi", "19.5%"):
                result = tranche.run("--tenant", "team", "--gpus", "2", "--memory", size, command=["true"])
                assert "quota of 4 GiB, 2" in the_line(result, 125)
            hold(tranche, "--tenant", "team", "--gpus", "2", "--memory", "2Gi")
            assert tranche.get("tenants", "team")[0]["status"]["memoryReservedBytes"] == 4 * GiB
            assert tranche.run("--memory", "5Gi", command=["true"]).returncode == 0
        finally:
            tranche.cli("shutdown")
    assert daemon.returncode == 0


def test_exactly_the_unreserved_memory_is_admitted_and_can_be_used(make_tranche):
    tranche = make_tranche(simulate="test16")
    free = tranche.get("gpus")[0]["status"]["memoryUnreservedBytes"]
    the_line(tranche.run("--memory", str(free + 1), command=["true"]), 125)
    agent = tranche.agent("--memory", str(free))
    agent.call(gpu.start)
    assert agent.call(gpu.try_alloc, agent.call(gpu.memory)["free"] - 2 * MiB) == 0


def test_what_others_hold_is_not_handed_out(make_tranche):
    tranche = make_tranche(simulate="test16")
    stranger = tranche.outsider()
    stranger.call(gpu.start)
    stranger.call(gpu.alloc, 4 * GiB)
    stranger.call(allocate_managed, 4 * GiB)

    line = the_line(tranche.run("--memory", "8Gi", command=["true"]), 125)
    assert f"outside Tranche hold {stranger.call(gpu.nvml_used) / GiB:.1f} GiB (process {stranger.pid} " in line
    admitted = tranche.run("--memory", "6Gi", command=["true"])
    assert admitted.returncode == 0
    assert "guarantees bind only" in admitted.stderr


def test_what_a_partition_holds_is_counted_once(make_tranche):
    tranche = make_tranche(simulate="test16")
    agent = tranche.agent("--memory", "8Gi")
    before = tranche.get("gpus")[0]["status"]["memoryUnreservedBytes"]
    agent.call(gpu.start)
    agent.call(gpu.alloc, 3 * GiB)
    agent.call(allocate_managed, 3 * GiB)

    status = tranche.get("gpus")[0]["status"]
    assert status["memoryUsedBytes"] > 6 * GiB
    assert (status["memoryOutsideBytes"], status["memoryUnreservedBytes"]) == (0, before)
    assert tranche.run("--memory", "7Gi", command=["true"]).stderr == ""


def test_dead_processes_memory_comes_back(tranche):
    hold(tranche, "--memory", "2Gi", "--name", "job")
    agent = tranche.agent_in("job")
    agent.call(gpu.start)
    agent.call(gpu.alloc, GiB)
    assert agent.call(gpu.try_alloc, GiB) == gpu.OUT_OF_MEMORY
    status = tranche.status("job")
    assert (status["memoryUsedBytes"], status["processes"], status["refusals"]) == (agent.call(gpu.used), 1, 1)

    # Read from the file, so that it is the daemon's own round that is seen to do it.
    ledger = steps.directory_of(tranche, "job") / "ledger"
    steps.kill(agent.pid)
    eventually(lambda: not any(ledger.read_bytes()[512:1024]))
    assert tranche.status("job")["memoryUsedBytes"] == 0


def test_placement_keeps_within_the_callers_devices_and_numbers_from_zero(make_tranche):
    tranche = make_tranche(simulate="h100x4")
    uuids = [item["spec"]["uuid"] for item in tranche.get("gpus")]
    agent = tranche.agent("--memory", "1Gi", "--gpus", "2", env={"CUDA_VISIBLE_DEVICES": "3,1"})
    assert agent.call(gpu.nvml_uuids) == [uuids[1], uuids[3]]

    hold(tranche, "--memory", "1Gi", "--name", "packed")
    hold(tranche, "--memory", "1Gi", "--name", "chosen", "--gpu", uuids[2])
    assert [placement(tranche, name)["index"] for name in ("packed", "chosen")] == [1, 2]
    assert environment(tranche, "--memory", "1Gi", "--gpus", "3")["CUDA_VISIBLE_DEVICES"] == "0,1,2"
    hidden = tranche.run("--memory", "1Gi", "--gpu", "0", command=["true"], env={"CUDA_VISIBLE_DEVICES": "1"})
    assert "CUDA_VISIBLE_DEVICES" in the_line(hidden, 125)


def test_two_latency_partitions_fit_and_a_third_does_not(tranche):
    for name in ("a", "b"):
        hold(tranche, "--memory", "1Gi", "--priority", "latency", "--name", name)
        assert placement(tranche, name).items() >= {"requestedSms": 64, "sms": 132, "fence": None}.items()
    third = tranche.run("--memory", "1Gi", "--priority", "latency", command=["true"])
    assert '50% short: "a" has 50%, "b" has 50%' in the_line(third, 125)


def test_fences_overlap_only_while_they_must(tranche):
    def fence(name):
        return set(placement(tranche, name)["fence"])

    limited = ("--memory", "1Gi", "--compute-limit", "40%", "--name")
    hold(tranche, *limited, "a")
    second = hold(tranche, *limited, "b")
    assert [placement(tranche, name)["sms"] for name in "ab"] == [52, 48]
    assert not fence("a") & fence("b")
    hold(tranche, *limited, "c")
    assert fence("a") & fence("c")

    second.send_signal(signal.SIGTERM)
    eventually(lambda: not fence("a") & fence("c"))
    hold(tranche, "--memory", "1Gi", "--compute-limit", "100%", "--name", "whole")
    assert placement(tranche, "whole")["fence"] is None


def test_card_without_green_contexts_takes_a_compute_limit_without_a_fence(make_tranche):
    tranche = make_tranche(env={"TRANCHE_SIM_WITHOUT": "green"})
    hold(tranche, "--memory", "1Gi", "--compute-limit", "40%", "--name", "job")
    assert placement(tranche, "job")["fence"] is None
    assert "kept by GPU time" in tranche.cli("doctor").stdout
    assert tranche.run("--memory", "1Gi", "--compute", "40%", command=["true"]).returncode == 0


def test_activity_is_measured_or_null(make_tranche):
    busy, blind = make_tranche(), make_tranche(env={"TRANCHE_SIM_WITHOUT": "gpm"})
    assert busy.get("gpus")[0]["status"]["smActivityPercent"] == 0
    agent = busy.agent("--memory", "1Gi")
    agent.call(steps.get_busy)
    eventually(lambda: busy.get("gpus")[0]["status"]["smActivityPercent"] > 0)
    agent.process.terminate()
    status = blind.get("gpus")[0]["status"]
    assert (status["smActivityPercent"], status["dramBandwidthPercent"]) == (None, None)


def test_many_can_ask_for_activity_at_once(tranche):
    tranche.get("gpus")
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(tranche.get, 48 * ["gpus"]))
    assert {gpus[0]["status"]["smActivityPercent"] for gpus in answers} == {0}


def test_every_format_says_the_same_and_tables_say_simulated(tranche):
    configure(tranche, "tenants: {'123': {quota: {compute: 150%}}}")
    hold(tranche, "--memory", "1.5 GiB", "--name", "no", "--tenant", "123", "--compute-limit", "25%")
    for kind, shows in {"gpus": "H100", "partitions": "1.5 GiB", "tenants": "150%", "events": "Admitted"}.items():
        table = tranche.cli("get", kind).stdout
        assert shows in table
        assert "simulated" in table
        # A reading may arrive between the two commands.
        eventually(
            lambda kind=kind: (
                yaml.safe_load(tranche.cli("get", kind, "-o", "yaml").stdout) == {"items": tranche.get(kind)}
            )
        )
