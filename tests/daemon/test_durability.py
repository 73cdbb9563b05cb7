"""What was acknowledged outlasts power loss, an upgrade and a full disk, and a damaged database is left as it is."""

import contextlib
import os
import signal
import sqlite3
from pathlib import Path

import pytest

from daemon import steps
from daemon.steps import daemon_pid, hold, reasons, the_line
from daemon.test_api import Api, process
from daemon.test_audit import deeds, lengthen, opened, records, verify
from support.tranche import eventually

ONE = ("--memory", "1Gi")
RELEASED = Path(__file__).parents[1] / "fixtures" / "state-v1.sql"
PAGE = 4096

# Copies a file of the database to FILE.synced at each sync. After power loss, only those copies are certain.
SYNC_RECORDER = r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int fdatasync(int fd) {
  char link[64], path[4096] = "", draft[4096], block[4096];
  sprintf(link, "/proc/self/fd/%d", fd);
  if (readlink(link, path, 4000) < 0 || !strstr(path, "/state.db")) return 0;
  int copy = open(strcat(strcpy(draft, path), ".draft"), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  for (ssize_t at = 0, count; (count = pread(fd, block, sizeof block, at)) > 0; at += count) write(copy, block, count);
  return close(copy) || rename(draft, strcat(path, ".synced"));  // whole, whenever the daemon is killed
}
int fsync(int fd) { return fdatasync(fd); }
"""


@pytest.fixture
def tranche(make_tranche, short_dir):
    return make_tranche(env={"TRANCHE_SYSLOG": str(short_dir / "syslog")})


def execute(path, script):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def write_released(tranche):
    tranche.state_dir.mkdir(mode=0o700)
    execute(tranche.state_dir / "state.db", RELEASED.read_text())
    return tranche.state_dir / "state.db"


def contents(tranche):
    paths = [tranche.state_dir / "state.db", tranche.state_dir / "state.db-wal"]
    return [path.read_bytes() if path.exists() else b"" for path in paths]


def assert_refused_and_untouched(tranche, says):
    before = contents(tranche)
    line = the_line(tranche.cli("get", "partitions"), 1)
    assert str(tranche.state_dir / "state.db") in line
    assert says in line
    assert contents(tranche) == before


def test_database_of_the_first_release_is_migrated(tranche):
    write_released(tranche)
    assert reasons(tranche)[:4] == ["Admitted", "Ended", "Admitted", "Admitted"]
    # Its partitions are read, and found dead.
    assert [record["partition"] for record in records(tranche) if record["action"] == "Removed"] == ["chat", "train"]
    assert tranche.run(*ONE, command=["true"]).returncode == 0
    assert verify(tranche).returncode == 0


def test_acknowledged_changes_and_their_records_survive_power_loss(tranche, compile_c):
    recorder = compile_c("recorder.so", SYNC_RECORDER, "-shared", "-fPIC", "-w")
    assert tranche.cli("get", "partitions", env={"LD_PRELOAD": str(recorder)}).returncode == 0
    hold(tranche, *ONE, "--name", "job")
    for percent in (10, 20, 30):
        assert tranche.cli("resize", "job", "--compute", f"{percent}%").returncode == 0
        steps.kill(daemon_pid(tranche))
        for suffix in ("-wal", "-shm"):
            (tranche.state_dir / f"state.db{suffix}").unlink()
        for copy in tranche.state_dir.glob("state.db*.synced"):
            copy.replace(copy.with_suffix(""))
        assert tranche.cli("get", "partitions", env={"LD_PRELOAD": str(recorder)}).returncode == 0
        assert tranche.get("partitions", "job")[0]["spec"]["compute"] == {"request": f"{percent}%"}
    assert deeds(tranche) == [("create", "job", "done")] + [("resize", "job", "done")] * 3
    assert verify(tranche).returncode == 0


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


DAMAGE = {
    "bad header": lambda path: overwrite(path, 0, b"not a database"),
    "bad page": lambda path: overwrite(path, path.stat().st_size // PAGE // 2 * PAGE, b"\xff" * PAGE),
    "cut by a page": lambda path: os.truncate(path, path.stat().st_size - PAGE),
    "cut by a byte": lambda path: os.truncate(path, path.stat().st_size - 1),
    "cut to nothing": lambda path: os.truncate(path, 0),
    "bad partition": lambda path: execute(path, "INSERT INTO partitions VALUES (9, 'x', '{\"metadata\": 7')"),
    "bad event": lambda path: execute(path, "UPDATE events SET severity = 'Odd' WHERE id = 2"),
    "lost table": lambda path: execute(path, "DROP TABLE events"),
    "lost version": lambda path: execute(path, "PRAGMA user_version = 0"),
}


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_database_is_refused_and_left_as_it_is(tranche, damage, released):
    if released:
        write_released(tranche)
    else:
        tranche.run(*ONE, command=["true"])
        tranche.cli("shutdown")
    DAMAGE[damage](tranche.state_dir / "state.db")
    assert_refused_and_untouched(tranche, "move it aside with its -wal file")


def test_newer_database_is_refused_and_left_as_it_is(tranche):
    execute(write_released(tranche), "PRAGMA user_version = 99")
    assert_refused_and_untouched(tranche, "use the newer Tranche")


@pytest.mark.parametrize("damage", ["bad page", "cut to nothing", "missing"])
def test_write_ahead_log_of_a_damaged_database_is_kept(tranche, damage):
    tranche.run(*ONE, command=["true"])
    with opened(tranche) as database:
        lengthen(database, 1000)
    hold(tranche, *ONE, "--name", "job")
    steps.kill(daemon_pid(tranche))
    DAMAGE.get(damage, Path.unlink)(tranche.state_dir / "state.db")
    assert contents(tranche)[1]
    assert_refused_and_untouched(tranche, "is damaged")

    for path in tranche.state_dir.glob("state.db*"):
        path.rename(path.with_name(f"aside-{path.name}"))
    assert tranche.status("job")["state"] == "Running"
    assert records(tranche)[0]["number"] == 1


def test_damage_deep_in_a_long_log_is_found_by_verify_and_ends_all_writing(tranche):
    tranche.run(*ONE, command=["true"])
    with opened(tranche) as database:
        lengthen(database, 170_000)
    overwrite(tranche.state_dir / "state.db", 100 * PAGE, b"\xff" * PAGE)
    assert tranche.run(*ONE, command=["true"]).returncode == 0
    assert "is damaged" in the_line(verify(tranche), 1)
    before = contents(tranche)
    assert "is damaged" in the_line(tranche.run(*ONE, command=["true"]), 125)
    assert tranche.cli("shutdown").returncode == 0
    assert contents(tranche) == before


def test_full_disk_refuses_changes_and_lets_things_be_stopped(tranche, small_disk):
    runs = {name: hold(tranche, *ONE, "--name", name) for name in ("kept", "deleted", "signalled")}
    api = Api(tranche)
    filler = small_disk()
    line = the_line(tranche.cli("resize", "kept", "--compute", "25%"), 1)
    assert "disk is full" in line or "No space left" in line
    assert tranche.get("partitions", "kept")[0]["spec"]["compute"] == {}
    assert "No space left" in the_line(tranche.run(*ONE, command=["true"]), 125)
    request = process(runs["signalled"].command_pid) | {"signal": signal.SIGUSR1}
    assert api.call("POST", "/partitions/{name}/signal", request, name="signalled")[0] == 204
    assert runs["signalled"].wait() == -signal.SIGUSR1
    small_disk()
    assert api.call("DELETE", "/partitions/{name}", name="deleted")[0] == 204
    assert verify(tranche).returncode == 0

    filler.unlink()
    kept_for_later = {("resize", "kept", "failed"), ("release", "signalled", "done"), ("delete", "deleted", "done")}
    eventually(lambda: kept_for_later <= set(deeds(tranche)))
    assert ("resize", "kept", "done") not in deeds(tranche)
    assert tranche.cli("resize", "kept", "--compute", "30%").returncode == 0
    steps.kill(daemon_pid(tranche))
    assert [partition["spec"]["compute"] for partition in tranche.get("partitions")] == [{"request": "30%"}]
    assert verify(tranche).returncode == 0


def test_shutdown_works_on_a_full_disk(tranche, small_disk):
    run = hold(tranche, *ONE, "--name", "job")
    filler = small_disk()
    assert tranche.cli("shutdown").returncode == 0
    assert run.wait() == -signal.SIGTERM
    filler.unlink()
    assert deeds(tranche)[0] == ("create", "job", "done")
    assert tranche.get("partitions") == []
    assert verify(tranche).returncode == 0


def test_restored_backup_is_made_private(tranche):
    write_released(tranche).chmod(0o644)
    tranche.get("tenants")
    assert {path.stat().st_mode & 0o777 for path in tranche.state_dir.glob("state.db*")} == {0o600}


@pytest.mark.parametrize("name", ["state.db", "state.db-wal"])
def test_no_change_is_acknowledged_into_a_file_that_has_gone(tranche, name):
    job = hold(tranche, *ONE, "--name", "job")
    aside = (tranche.state_dir / name).rename(tranche.state_dir / "aside")
    assert "deleted or moved" in the_line(tranche.cli("token", "create", "--admin"), 1)
    assert (job.poll(), tranche.status("job")["state"]) == (None, "Running")
    aside.rename(tranche.state_dir / name)
    assert tranche.cli("token", "create", "--admin").returncode == 0
    (tranche.state_dir / name).unlink()  # and the shutdown still works
