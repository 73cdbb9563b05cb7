"""A daemon of root's that serves several Unix accounts, used from the command line as each of them."""

import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
import yaml

from daemon.steps import alive, configure, daemon_pid, directory_of, kill, the_line
from support import gpu
from support.engines import PROGRAM, ask, engine, in_state, ready
from support.manifests import applied, apply, partition, tenant
from support.tranche import BUILD_DIR, clean_env, eventually

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as other accounts")
ALICE, BOB, STRANGER = 54_001, 54_002, 54_003
TENANTS = [tenant("search", users=[str(ALICE)]), tenant("ads", users=[str(BOB)])]


class Shared:
    """The checkout may be out of other accounts' reach, so this has a copy of the product."""

    def __init__(self, root, tranche):
        self.admin = tranche
        root.chmod(0o755)
        shutil.copytree(BUILD_DIR / "lib", root / "lib", symlinks=True, ignore=shutil.ignore_patterns("*.a"))
        (root / "bin").mkdir()
        self.binary = shutil.copy(BUILD_DIR / "bin" / "tranche", root / "bin")
        self.program = shutil.copy(PROGRAM, root)

    def start_daemon(self):
        assert self.cli(0, "get", "tenants").returncode == 0

    def options(self, uid):
        env = self.admin.env | {"PATH": "/usr/bin:/bin"}
        return {"env": env, "user": uid, "group": uid, "extra_groups": [], "cwd": "/", "text": True}

    def cli(self, uid, *args, **options):
        return subprocess.run([self.binary, *args], capture_output=True, timeout=60, **self.options(uid), **options)

    def apply(self, uid, *manifests):
        return self.cli(uid, "apply", "-f", "-", input=yaml.safe_dump_all(manifests))

    def engine(self, name, **options):
        return engine(name, program=self.program, **options)


@pytest.fixture
def unstarted(make_tranche, short_dir):
    return Shared(short_dir, make_tranche(env={"DAEMONS_SECRET": "1"}))


@pytest.fixture
def shared(unstarted):
    unstarted.start_daemon()
    applied(unstarted.admin, *TENANTS)
    return unstarted


def owner(pid):
    return Path(f"/proc/{pid}").stat().st_uid


def test_daemon_is_closed_until_a_tenant_has_users(unstarted):
    unstarted.start_daemon()
    assert "not a directory of this account's" in the_line(unstarted.cli(ALICE, "get", "partitions"), 1)
    applied(unstarted.admin, *TENANTS)
    assert unstarted.cli(ALICE, "get", "partitions").returncode == 0
    assert unstarted.cli(STRANGER, "get", "partitions").returncode == 1
    assert "only root may shut it down" in the_line(unstarted.cli(ALICE, "shutdown"), 1)


def test_engine_runs_as_its_account_and_is_capped(shared):
    assert shared.apply(ALICE, shared.engine("chat", env={"KEY": "secret"})).returncode == 0
    facts = ask(ready(shared.admin, "chat"), "/allocate/2048")
    assert (facts["uid"], facts["groups"], facts["allocated"]) == (ALICE, [ALICE], gpu.OUT_OF_MEMORY)
    assert shared.admin.status("chat")["isolation"] == "mps"
    mps = int((shared.admin.state_dir / "mps" / str(ALICE) / "child").read_text().split()[0])
    assert owner(mps) == ALICE
    assert "DAEMONS_SECRET" not in Path(f"/proc/{mps}/environ").read_text()
    assert "serving" in shared.cli(ALICE, "logs", "chat").stdout
    for verb in (["logs", "chat"], ["delete", "chat"], ["resize", "chat", "--memory", "3Gi"]):
        assert "there is no partition" in the_line(shared.cli(BOB, *verb), 1)
    assert json.loads(shared.cli(BOB, "get", "partitions", "-o", "json").stdout)["items"] == []


def test_accounts_are_capped_from_an_installation_whose_path_has_a_space(make_tranche, short_dir):
    short_dir.chmod(0o755)
    (short_dir / "my programs").mkdir()
    shared = Shared(short_dir / "my programs", make_tranche())
    shared.start_daemon()
    applied(shared.admin, *TENANTS)
    assert shared.apply(ALICE, shared.engine("chat")).returncode == 0
    assert ask(ready(shared.admin, "chat"), "/allocate/2048")["allocated"] == gpu.OUT_OF_MEMORY
    assert shared.admin.status("chat")["isolation"] == "mps"
    maps = shared.cli(BOB, "run", "--memory", "1Gi", "--", "cat", "/proc/self/maps")
    assert "my programs/lib/libtranche.so" in maps.stdout, maps.stderr


def test_roots_engine_for_a_tenant_runs_as_its_user_and_never_as_root(shared):
    applied(shared.admin, shared.engine("chat", spec={"tenant": "search"}))
    assert ask(ready(shared.admin, "chat"))["uid"] == ALICE
    assert "would run as root" in the_line(apply(shared.admin, shared.engine("other")), 1)


def test_engines_files_are_opened_as_its_account(shared, short_dir):
    (short_dir / "roots.env").write_text("KEY=secret\n")
    (short_dir / "roots.env").chmod(0o600)
    assert shared.apply(ALICE, shared.engine("chat", envFile=str(short_dir / "roots.env"))).returncode == 0
    assert "Permission denied" in in_state(shared.admin, "chat", "Failed")["reason"]


def test_second_account_on_a_card_is_told_at_once_that_it_gets_time_slicing(shared):
    assert shared.apply(ALICE, shared.engine("chat")).returncode == 0
    chat = ready(shared.admin, "chat")
    result = shared.cli(BOB, "run", "--memory", "2Gi", "--", "id", "-u")
    assert (result.returncode, result.stdout) == (0, f"{BOB}\n")
    assert "using timeslice, not MPS, because the MPS server of GPU 0 serves another account" in result.stderr
    refusal = the_line(shared.cli(BOB, "run", "--memory", "2Gi", "--isolation", "mps", "--", "true"), 125)
    assert "serves another account" in refusal

    assert shared.apply(BOB, shared.engine("rank")).returncode == 0
    for status in (ready(shared.admin, "rank"), chat):
        assert ask(status, "/allocate/1")["allocated"] == 0
    assert shared.admin.status("rank")["isolation"] == "timeslice"
    assert shared.cli(ALICE, "delete", "chat").returncode == 0
    assert shared.apply(BOB, shared.engine("later")).returncode == 0
    assert ask(ready(shared.admin, "later"), "/allocate/1")["allocated"] == 0
    assert shared.admin.status("later")["isolation"] == "mps"


def test_multi_user_mode_puts_every_account_under_one_server(unstarted):
    configure(unstarted.admin, "mpsMultiUser: true\n")
    unstarted.start_daemon()
    applied(unstarted.admin, *TENANTS)
    for uid in (ALICE, BOB):
        assert unstarted.apply(uid, unstarted.engine(f"of-{uid}")).returncode == 0
        assert ask(ready(unstarted.admin, f"of-{uid}"), "/allocate/1")["allocated"] == 0
        assert unstarted.admin.status(f"of-{uid}")["isolation"] == "mps"
    assert "MpsNotAttached" not in unstarted.admin.cli("get", "events").stdout


def test_account_can_neither_raise_its_limit_nor_read_the_daemons_files(shared):
    assert shared.apply(ALICE, shared.engine("chat", env={"KEY": "secret"})).returncode == 0
    ready(shared.admin, "chat")
    files = [str(path) for path in shared.admin.state_dir.rglob("*") if path.is_file() and "sim" not in path.parts]
    script = 'for file; do if test -w "$file" || grep -qs secret "$file"; then echo "$file"; fi; done'

    def within_reach(uid):
        found = subprocess.run(["sh", "-c", script, "sh", *files], capture_output=True, **shared.options(uid)).stdout
        return {Path(path).name for path in found.split() if "/mps-" not in path}

    assert (within_reach(ALICE), within_reach(BOB)) == ({"ledger", "keepers"}, set())


def test_delete_spares_a_process_of_another_account_that_the_seats_name(shared):
    assert shared.apply(ALICE, partition("bare", "1Gi")).returncode == 0
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, **shared.options(BOB)) as bystander:
        ticks = int(Path(f"/proc/{bystander.pid}/stat").read_text().split()[21])
        (directory_of(shared.admin, "bare") / "keepers").write_bytes(struct.pack("4Q", 0, 0, bystander.pid, ticks))
        assert shared.cli(ALICE, "delete", "bare").returncode == 0
        assert alive(bystander.pid)


def test_delete_ends_a_process_of_another_account_that_is_in_the_partition(shared):
    assert shared.apply(ALICE, partition("bare", "2Gi", isolation="timeslice")).returncode == 0
    listing = shared.cli(ALICE, "exec", "bare", "--", "env", "-0").stdout
    as_under_sudo = shared.admin.outsider(dict(entry.split("=", 1) for entry in listing.split("\0") if entry))
    as_under_sudo.call(gpu.start)
    assert shared.admin.status("bare")["processes"] == 1
    assert shared.cli(ALICE, "delete", "bare").returncode == 0
    assert not alive(as_under_sudo.pid)


def test_command_outlasts_the_daemon_and_no_account_starts_another(shared):
    command = [shared.binary, "run", "--name", "job", "--memory", "2Gi", "--", "sh", "-c", "echo; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **shared.options(ALICE)) as job:
        job.stdout.readline()
        kill(daemon_pid(shared.admin))
        assert "is not running; have root start it" in the_line(shared.cli(ALICE, "get", "partitions"), 1)
        shared.start_daemon()
        assert shared.cli(ALICE, "exec", "job", "--", "true").returncode == 0
    assert job.returncode == 0
    eventually(lambda: shared.admin.get("partitions") == [])


def test_system_daemon_is_found_without_a_variable(unstarted):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("needs a mount namespace")
    script = f"""
        mount -t tmpfs none /var/lib && mount -t tmpfs none /run && mount -t tmpfs none /var/tmp || exit
        echo 'tenants: {{default: {{users: ["*"]}}}}' > /run/config.yaml
        TRANCHE_STATE_DIR=/var/lib/tranche "$0" serve --config /run/config.yaml &
        until test -S /var/lib/tranche/api.sock; do kill -0 $! || exit; sleep 0.05; done
        setpriv --reuid {ALICE} --regid {ALICE} --clear-groups "$0" run --memory 1Gi -- printenv TRANCHE_STATE_DIR
        echo '{json.dumps(partition("box", "1Gi"))}' | "$0" apply -f - >&2
        ls /var/run/cdi | wc -l
        "$0" shutdown
    """
    env = clean_env() | {"TRANCHE_SIMULATE": "h100", "TRANCHE_SYSLOG": "/run/no-syslog"}
    command = ["unshare", "--mount", "sh", "-c", script, unstarted.binary]
    result = subprocess.run(command, env=env, cwd="/", capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout) == (0, "/var/lib/tranche\n1\n"), result.stderr
