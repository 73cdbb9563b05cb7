"""Containers of a real Podman in partitions of the simulated GPU."""

import os
import shlex
import shutil
import signal
from pathlib import Path

import pytest

from containers.image import IMAGE, OWN_LIBRARY, build_old_image
from daemon.steps import daemon_pid, directory_of, kill, mps_log, reasons
from support.gpu import OUT_OF_MEMORY, GiB, MiB
from support.manifests import applied, partition
from support.tranche import Tranche, eventually, freeze

NOT_PERMITTED = 800
CHAT = "--device=tranche/partition=chat"


def flags_of(tranche, name):
    result = tranche.cli("container", name)
    assert result.returncode == 0, result.stderr
    return shlex.split(result.stdout)


def assert_capped_at_2_gib(probe):
    assert (probe.first["code"], probe.first["total"]) == (0, 2 * GiB), probe.stderr
    assert probe.alloc(2048)["code"] == OUT_OF_MEMORY
    assert probe.alloc(64)["code"] == 0


@pytest.mark.parametrize("isolation", ["timeslice", "mps"])
@pytest.mark.parametrize("way", ["cdi", "flags"])
def test_container_has_its_cap_and_its_gpu_and_its_use_shows(host, podman, way, isolation):
    applied(host, partition("chat", "2Gi", isolation=isolation, gpus={"select": "1"}))
    probe = podman.probe("run", *([CHAT] if way == "cdi" else flags_of(host, "chat")), IMAGE, "probe")
    assert_capped_at_2_gib(probe)
    seen = probe.alloc(1024)
    status = host.status("chat")
    assert (seen["cudaGpus"], seen["nvmlGpus"], seen["uuid"]) == (1, 1, status["gpus"][0]["uuid"])
    assert status["gpus"][0]["index"] == 1
    assert status["memoryUsedBytes"] == seen["used"] > GiB
    assert status["isolation"] == isolation
    assert reasons(host, "chat") == ["Admitted"]
    probe.close()
    eventually(lambda: host.status("chat")["memoryUsedBytes"] == 0)
    if isolation == "mps":
        eventually(lambda: mps_log(host).count("disconnected") == 2)  # the daemon's own trial client, and this one


def test_two_containers_get_their_own_caps(host, podman):
    applied(host, partition("7b", "1Gi"), partition("large", "10Gi"))
    large = podman.probe("run", "--device=tranche/partition=large", IMAGE, "probe")
    small = podman.probe("run", "--device=tranche/partition=7b", IMAGE, "probe")
    assert (small.first["total"], large.first["total"]) == (GiB, 10 * GiB)
    assert (small.alloc(4096)["code"], large.alloc(4096)["code"]) == (OUT_OF_MEMORY, 0)
    assert small.alloc(64)["used"] == small.first["used"] + 64 * MiB


def test_cap_holds_for_exec_whatever_its_environment(host, podman):
    applied(host, partition("chat", "2Gi", isolation="mps"))
    own = [f"--env=LD_PRELOAD={OWN_LIBRARY}", "--env=LD_LIBRARY_PATH=/opt/own"]
    main = podman.probe("run", "--name=box", "--read-only", CHAT, *own, IMAGE, "probe")
    assert_capped_at_2_gib(main)
    assert OWN_LIBRARY in podman.ok("exec", "box", "cat", "/proc/1/maps")

    # A client that missed MPS would fail at cuInit.
    for command in (["probe"], ["env", "-i", "/bin/probe"]):
        assert_capped_at_2_gib(podman.probe("exec", "box", *command))
    assert main.alloc(512)["code"] == OUT_OF_MEMORY
    assert host.status("chat")["processes"] == 3


@pytest.mark.parametrize("file", ["grant", "admitted.json", "keepers", "new"])
def test_container_cannot_write_what_the_daemon_trusts(host, podman, file):
    applied(host, partition("chat", "2Gi"))
    for way in ([CHAT], flags_of(host, "chat")):
        result = podman.cli("run", *way, IMAGE, "sh", "-c", f": >>/run/tranche/partition/{file}")
        assert "Read-only file system" in result.stderr


def test_resize_reaches_a_container_that_has_outlived_its_daemon(host, podman):
    applied(host, partition("chat", "2Gi"))
    before = podman.probe("run", CHAT, IMAGE, "probe")
    kill(daemon_pid(host))
    assert_capped_at_2_gib(before)
    meanwhile = podman.probe("run", CHAT, IMAGE, "probe")
    assert_capped_at_2_gib(meanwhile)

    assert host.status("chat")["processes"] == 2
    assert host.cli("resize", "chat", "--memory", "6Gi").returncode == 0
    seen = before.alloc(4096)
    assert (seen["code"], seen["total"]) == (0, 6 * GiB)
    assert podman.probe("run", CHAT, IMAGE, "probe").first["total"] == 6 * GiB


def test_delete_stops_the_containers_and_removes_the_device(host, podman):
    applied(host, partition("chat", "2Gi", isolation="mps"), partition("other", "2Gi"))
    flags = flags_of(host, "chat")
    working = podman.probe("run", CHAT, IMAGE, "probe")
    podman.ok("run", "--detach", "--name=idle", CHAT, IMAGE, "sleep", "3600")
    neighbour = podman.probe("run", "--device=tranche/partition=other", IMAGE, "probe")

    assert host.cli("delete", "chat").returncode == 0
    assert working.process.wait(60) == 137
    assert podman.ok("wait", "idle") == "137\n"
    assert "terminated" in mps_log(host)
    assert_capped_at_2_gib(neighbour)
    assert "unresolvable CDI devices" in podman.cli("run", CHAT, IMAGE, "probe").stderr
    assert "no such file" in podman.cli("run", *flags, IMAGE, "probe").stderr.lower()


def test_watchdog_stops_a_container_without_the_library_and_no_other(host, podman):
    applied(host, partition("chat", "2Gi"))
    good = podman.probe("run", CHAT, IMAGE, "probe")
    cleared = podman.probe("run", CHAT, IMAGE, "env", "-i", "/bin/probe")
    flags = [flag for flag in flags_of(host, "chat") if "preload" not in flag]
    freeze(daemon := daemon_pid(host))  # or the container might be stopped before it has said what it sees
    try:
        bare = podman.probe("run", *flags, IMAGE, "probe")
    finally:
        os.kill(daemon, signal.SIGCONT)
    assert bare.first["total"] > 2 * GiB

    # The others were there first, so they have been through every round that this one has.
    assert bare.process.wait(60) == 137
    assert reasons(host, "chat") == ["Admitted", "Bypass"]
    assert_capped_at_2_gib(good)
    assert_capped_at_2_gib(cleared)


def test_only_the_partitions_account_gets_cuda(host, podman):
    applied(host, partition("chat", "2Gi", isolation="timeslice"))
    stranger = podman.probe("run", "--user=1234", CHAT, IMAGE, "probe")
    # As if the daemon were that account's: root could open these pages, and must not use them.
    for path in (directory_of(host, "chat"), directory_of(host, "chat") / "ledger"):
        shutil.chown(path, 1234)
    root = podman.probe("run", CHAT, IMAGE, "probe")
    for probe in (stranger, root):
        assert (probe.first["code"], probe.first["nvmlGpus"]) == (NOT_PERMITTED, 0)
        assert probe.alloc(1)["code"] != 0
        assert "run the container as that account" in probe.stderr


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="needs musl-gcc: tools/install-packages.sh test")
def test_musl_program_finds_no_driver(host, podman):
    applied(host, partition("chat", "2Gi"))
    result = podman.cli("run", CHAT, IMAGE, "musl-probe")
    assert result.returncode == 1
    assert "libcuda.so.1: No such file" in result.stdout


@pytest.mark.skipif("TRANCHE_OLD_GLIBC" not in os.environ, reason="set TRANCHE_OLD_GLIBC to a glibc 2.28 tree")
def test_guest_library_loads_in_an_image_with_glibc_2_28(host, podman, tmp_path):
    podman.ok("import", build_old_image(tmp_path, Path(os.environ["TRANCHE_OLD_GLIBC"])), "localhost/old")
    applied(host, partition("chat", "2Gi"))
    result = podman.cli("run", CHAT, "localhost/old", "/bin/old")
    assert (result.stdout.split(), result.stderr) == (["glibc=2.28", "guest=1", "next=1", "driver=0"], "")


def test_flags_survive_a_shell_and_an_awkward_state_directory(podman, host, short_dir):
    awkward = Tranche(short_dir / """it's "a,b" $(exit 1):*""", host.env)
    try:
        applied(awkward, partition("chat", "2Gi"))
        line = f"podman run {awkward.cli('container', 'chat').stdout.strip()} {IMAGE} probe"
        result = podman.beside("sh", "-c", line)
        assert f'"code": 0, "total": {2 * GiB}' in result.stdout, result.stderr
    finally:
        assert awkward.shut_down() == []
