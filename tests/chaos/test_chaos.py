"""Tenants come, go, resize, swap and serve while things are killed and the disk fills. See docs/chaos.md."""

import os
import random
import subprocess

import pytest

from chaos import report
from chaos.actions import EVERYTHING, MPS_KILLS, SAFE_ON_A_CARD, SERVICE_KILLS
from chaos.host import Host
from chaos.invariants import MiB, Violation
from chaos.loop import Chaos, Stretch, storms_and_calms, stormy
from chaos.workloads import Partition
from chaos.world import Scale, World
from support.tranche import Tranche, clean_env

# A context takes 518 MiB. A swap really copies the rest, so there is little of it. A process's first four fences, of
# 6 MiB each, may take it over its cap. Tenants allocate in fours, so every other step leaves the 2 MiB that pinning
# asks for.
SIMULATED = Scale(least=576 * MiB, step=34 * MiB, slack=24 * MiB, reserve=0, pinned=256 * MiB)
# A real driver also loads code where nothing can be refused. The reserve keeps the card from being filled to its end.
REAL = Scale(least=1024 * MiB, step=130 * MiB, slack=64 * MiB, reserve=2048 * MiB, pinned=2048 * MiB)
SECONDS = float(os.environ.get("TRANCHE_CHAOS_SECONDS", 0))
CARD_SECONDS = SECONDS or 300


def seed_or(default):
    return int(os.environ.get("TRANCHE_CHAOS_SEED") or default)


@pytest.fixture
def make_host(short_dir, on_real_gpu):
    """The state directory can be a small file system of its own. The simulated card is never on it."""
    state_dir = short_dir / "state"
    state_dir.mkdir(mode=0o700)
    host = Host(Tranche(state_dir, clean_env() | ({} if on_real_gpu else {"TRANCHE_SIMULATE": "test16"})), short_dir)

    def make(small_disk):
        mount = ["mount", "-t", "tmpfs", "-o", "size=96m,mode=700", "tmpfs", state_dir]
        if small_disk and subprocess.run(mount, capture_output=True).returncode != 0:
            pytest.skip("needs to mount a tmpfs")
        if small_disk:
            (short_dir / "sim").mkdir()
            (state_dir / "sim").symlink_to(short_dir / "sim")
        return host

    yield make
    try:
        assert host.shut_down() == []
    finally:
        if state_dir.is_mount():
            subprocess.run(["umount", "--lazy", state_dir], check=True)


def play(host, scale, seed, stretches):
    print(f"\nchaos with the seed {seed}", flush=True)
    chaos = Chaos(host, scale, seed)
    chaos.run(stretches)
    print(report.summary(chaos))
    assert {name for stretch in stretches for name in stretch.actions} <= set(+chaos.actions.done)
    assert chaos.world.watch.caps.at_the_cap > 0
    assert chaos.world.watch.caps.on_loan > 0
    assert chaos.world.watch.streams.outcomes["whole"] > 0
    assert {"daemon", "gateway"} <= {subject for subject, _, _ in chaos.gauges.judged()}
    return chaos


def play_as_on_a_card(host):
    calm = [name for name in SAFE_ON_A_CARD if name not in SERVICE_KILLS]
    stretches = [Stretch(stormy(SAFE_ON_A_CARD), CARD_SECONDS * 2 / 3), Stretch(calm, CARD_SECONDS / 3)]
    chaos = play(host, REAL, seed_or(random.randrange(1 << 32)), stretches)
    assert set(chaos.world.kills) == {"daemon", "gateway"}


def test_every_kind_of_action(make_host):
    # MPS that fails to start, as on a full disk, is tried again only after a minute.
    storm = Stretch(EVERYTHING, only_alone=tuple(MPS_KILLS))
    calm = Stretch(["run_under_mps", "declare_by_turns", "resize", "resume"])
    play(make_host(small_disk=True), SIMULATED, seed_or(1), [storm, calm])


def kill_a_bystander(world, job):
    world.host.kill(world.watch.processes_of(job.name)[0].pid)


def lift_a_cap(world, job):
    world.host.output("resize", job.name, "--memory", "1Gi")


def undo_a_change(world, job):
    world.host.output("resize", job.name, "--compute", "9%")
    world.look()


def kill_the_gateway(world, _):
    world.host.kill(world.watch.services["gateway"])


@pytest.mark.parametrize(
    ("sabotage", "says"),
    [
        (kill_a_bystander, "was harmed"),
        (lift_a_cap, "but its limit is"),
        (undo_a_change, "must be one of"),
        (kill_the_gateway, "has ended by itself"),
    ],
)
def test_what_is_done_behind_its_back_is_noticed(make_host, sabotage, says):
    world, job = World(make_host(small_disk=False), SIMULATED, seed=1), Partition("job", "timeslice")
    try:
        world.arrive(job, world.sizes(job))
        world.settle()
        with pytest.raises(Violation, match=says):
            sabotage(world, job)
            world.watch.wait("a violation", lambda: False)
    finally:
        world.watch.end()
        job.keeper.terminate()
        job.keeper.wait()


@pytest.mark.skipif(not SECONDS, reason="it takes an hour: make chaos")
@pytest.mark.timeout(SECONDS + 900)
def test_for_a_long_time(make_host):
    seed = seed_or(random.randrange(1 << 32))
    play(make_host(small_disk=True), SIMULATED, seed, storms_and_calms(EVERYTHING, SECONDS))


@pytest.mark.skipif(not SECONDS, reason="it rehearses the next test for minutes: see docs/chaos.md")
@pytest.mark.timeout(CARD_SECONDS + 900)
def test_rehearsal_for_a_card(make_host):
    play_as_on_a_card(make_host(small_disk=False))


@pytest.mark.gpu
@pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="it fills the card, so run it without -n")
@pytest.mark.timeout(CARD_SECONDS + 900)
def test_on_a_card(make_host, tranche):
    # A card takes one MPS server, and earlier tests' daemon may have it.
    assert tranche.cli("shutdown").returncode == 0
    play_as_on_a_card(make_host(small_disk=False))
