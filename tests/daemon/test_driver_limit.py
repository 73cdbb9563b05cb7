"""CUDA 13.4's memory limit, behind the guest's cap. The cgroups are real, and the driver is simulated."""

import os
import re
from pathlib import Path

import pytest

from contract.test_simulated_limits import get_limit
from daemon.steps import daemon_pid, hold, kill, mps_pid, reasons
from daemon.test_accounts import ALICE, STRANGER, TENANTS, Shared
from daemon.test_trust import UNIFIED, needs_cgroups
from daemon.test_watchdog import allocate_unseen
from support import gpu
from support.engines import log
from support.gpu import OUT_OF_MEMORY, GiB, MiB
from support.manifests import applied, partition
from support.tranche import eventually

pytestmark = needs_cgroups
NEWER = {"TRANCHE_SIM_WITH": "memory-limits"}
HEADROOM = 256 * MiB


def cgroup_of(pid):
    return UNIFIED / Path(f"/proc/{pid}/cgroup").read_text().rpartition("0::/")[2].strip()


def own_cgroup(tranche, name):
    return cgroup_of(os.getpid()) / f"tranche-{tranche.get('partitions', name)[0]['metadata']['uid']}"


def doctor(tranche):
    return next(line for line in tranche.cli("doctor").stdout.splitlines() if "driver memory limit" in line)


@pytest.fixture
def elsewhere():
    """Stands for another session's or job's cgroup. It cannot be removed if one is left in it."""
    path = cgroup_of(os.getpid()) / f"tranche-test-{os.getpid()}"
    path.mkdir()
    yield path
    path.rmdir()


def test_the_driver_refuses_what_gets_round_the_guest_through_resizes_and_a_restart(make_tranche):
    tranche = make_tranche(env=NEWER)
    job = tranche.agent("--name", "job", "--memory", "560Mi", "--memory-limit", "600Mi")
    cgroup = own_cgroup(tranche, "job")
    assert cgroup_of(job.pid) == cgroup != cgroup_of(mps_pid(tranche))
    job.call(gpu.start)
    assert job.call(get_limit, str(cgroup), 0)[:2] == [600 * MiB + HEADROOM] * 2
    assert job.call(allocate_unseen, 400 * MiB) == OUT_OF_MEMORY
    assert job.call(gpu.try_alloc, 100 * MiB) == OUT_OF_MEMORY and tranche.status("job")["refusals"] == 1
    assert "have it now: 1" in doctor(tranche)

    kill(daemon_pid(tranche))
    assert tranche.cli("resize", "job", "--memory", "560Mi", "--memory-limit", "2Gi").returncode == 0
    borrowed = job.call(gpu.alloc, 400 * MiB)
    assert tranche.cli("resize", "job", "--memory", "560Mi").returncode == 0
    for verb in ("suspend", "resume"):
        assert tranche.cli(verb, "job").returncode == 0
    job.call(gpu.free, borrowed)
    eventually(lambda: job.call(get_limit, str(cgroup), 0)[1] == 560 * MiB + HEADROOM)
    job.close()
    assert not cgroup.exists()


def test_a_resize_that_cannot_be_stored_leaves_the_limit_as_it_was(tranche, small_disk):
    tranche.env |= NEWER
    job = tranche.agent("--name", "job", "--memory", "1Gi")
    cgroup = own_cgroup(tranche, "job")
    job.call(gpu.start)
    small_disk()
    assert tranche.cli("resize", "job", "--memory", "2Gi").returncode == 1
    eventually(lambda: job.call(get_limit, str(cgroup), 0)[1] == 1 * GiB + HEADROOM)


def test_a_command_stays_below_its_own_cgroup_and_a_daemon_leaves_a_partitions(elsewhere, make_tranche):
    tranche = make_tranche(env=NEWER)
    run = hold(tranche, "--name", "job", "--memory", "1Gi", "--isolation", "timeslice")
    cgroup = own_cgroup(tranche, "job")
    script = 'kill -9 $1; while [ -s /proc/$1/cmdline ]; do sleep 0.01; done; exec "$2" get tenants'
    old = daemon_pid(tranche)
    tranche.cli("exec", "job", "--", "sh", "-c", script, "sh", old, os.readlink(f"/proc/{old}/exe"))
    assert daemon_pid(tranche) != old and cgroup_of(daemon_pid(tranche)) == cgroup.parent

    def move():
        (elsewhere / "cgroup.procs").write_text("0")

    joined = tranche.cli("exec", "job", "--", "cat", "/proc/self/cgroup", preexec_fn=move)
    assert f"/{elsewhere.name}/{cgroup.name}\n" in joined.stdout
    eventually(lambda: not (elsewhere / cgroup.name).exists())

    # With no daemon to see the partition end, the next one removes its cgroup.
    for pid in (daemon_pid(tranche), run.pid, run.command_pid):
        kill(pid)
    assert cgroup.exists()
    tranche.get("tenants")
    eventually(lambda: not cgroup.exists())


def test_other_accounts_commands_and_untrusted_engines_have_it(make_tranche, short_dir):
    shared = Shared(short_dir, make_tranche(env=NEWER))
    shared.start_daemon()
    tranche = shared.admin
    applied(tranche, *TENANTS)
    flags = ("--memory", "1Gi", "--isolation", "timeslice")
    assert "/tranche-" in shared.cli(ALICE, "run", *flags, "--", "grep", "^0::", "/proc/self/cgroup").stdout

    engine = {"command": ["sh", "-c", "grep ^0:: /proc/self/cgroup; exec sleep 600"]}
    admin = tranche.outsider(NEWER)
    for size in (1, 2):
        applied(tranche, partition("guest", f"{size}Gi", trust="untrusted", account=str(STRANGER), engine=engine))
        cgroup = own_cgroup(tranche, "guest")
        eventually(lambda cgroup=cgroup: cgroup.name in log(tranche, "guest"))
        assert admin.call(get_limit, str(cgroup), 0)[1] == size * GiB + HEADROOM
    tranche.cli("delete", "guest")
    assert not cgroup.exists()


@pytest.mark.parametrize("env", [{}, NEWER | {"TRANCHE_SIM_WITHOUT": "limit-rights"}])
def test_a_confined_engines_cgroup_without_a_limit_is_removed_by_a_daemon_elsewhere(
    elsewhere, make_tranche, short_dir, env
):
    shared = Shared(short_dir, make_tranche(env=env))
    shared.start_daemon()
    tranche = shared.admin
    engine = {"command": ["sh", "-c", "echo pids $PPID $$; exec sleep 600"]}
    applied(tranche, partition("guest", "1Gi", trust="untrusted", account=str(STRANGER), engine=engine))
    pids = eventually(lambda: re.search(r"pids (\d+) (\d+)\n", log(tranche, "guest")))
    cgroup = own_cgroup(tranche, "guest")
    assert cgroup_of(pids[2]) == cgroup
    assert tranche.cli("resize", "guest", "--memory", "2Gi").returncode == 0

    for pid in (daemon_pid(tranche), *pids.groups()):
        kill(int(pid))
    deleted = tranche.cli("delete", "guest", preexec_fn=lambda: (elsewhere / "cgroup.procs").write_text("0"))
    assert deleted.returncode == 0, deleted.stderr
    eventually(lambda: not cgroup.exists())


@pytest.mark.parametrize("has_it", [False, True])
def test_without_the_limit_a_command_runs_where_it_was(make_tranche, has_it):
    tranche = make_tranche(env=NEWER | {"TRANCHE_SIM_WITHOUT": "limit-rights"} if has_it else {})
    run = hold(tranche, "--name", "job", "--memory", "1Gi")
    assert cgroup_of(run.command_pid) == cgroup_of(os.getpid()) and not own_cgroup(tranche, "job").exists()
    assert ("NoDriverLimit" in reasons(tranche, "job")) == has_it
    line = doctor(tranche)
    assert " ok " in line and ("went without" if has_it else "CUDA 13.4") in line
