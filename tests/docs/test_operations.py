"""The backup of operations.md, and the way back from it."""

import shutil

from daemon.steps import configure, daemon_pid, hold, kill, the_line
from docs.manual import commands_with
from support.manifests import applied, states, tenant
from support.tranche import eventually


def back_up(shell):
    for command in commands_with("operations.md", ".backup"):
        shell.type(command)


def test_backup_leaves_no_empty_history_where_there_was_none(shell, tranche):
    applied(tranche, tenant("kept"))
    assert tranche.cli("shutdown").returncode == 0
    for path in tranche.state_dir.glob("history.db*"):
        path.unlink()
    back_up(shell)
    assert [path.name for path in shell.directory.glob("*-backup.db")] == ["state-backup.db"]
    assert not (tranche.state_dir / "history.db").exists()
    assert tranche.cli("usage").returncode == 0


def test_backup_replaces_a_damaged_database_while_partitions_run(shell, tranche):
    configure(tranche, "sampleInterval: 200ms")
    applied(tranche, tenant("kept"))
    job = hold(tranche, "--memory", "1Gi", "--name", "job")
    eventually(lambda: "default" in tranche.cli("usage").stdout)
    back_up(shell)
    backups = {path.name: path.stat().st_mode & 0o777 for path in shell.directory.glob("*-backup.db")}
    assert backups == {"state-backup.db": 0o600, "history-backup.db": 0o600}

    kill(daemon_pid(tranche))
    for path in tranche.state_dir.glob("state.db-*"):
        path.unlink()
    (tranche.state_dir / "state.db").write_bytes(b"x" * 8192)
    assert "damaged" in the_line(tranche.cli("shutdown"), 1)

    shutil.copy(shell.directory / "state-backup.db", tranche.state_dir / "state.db")
    assert (job.poll(), states(tranche)) == (None, {"job": "Running"})
    assert "kept" in [item["metadata"]["name"] for item in tranche.get("tenants")]
    assert tranche.cli("audit", "--verify").returncode == 0
