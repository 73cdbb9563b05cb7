"""The program's file is replaced under verbs that are running."""

import shutil
import signal
from pathlib import Path

from daemon.steps import daemon_pid, hold, kill, reasons
from support.tranche import BUILD_DIR


def test_run_from_before_an_upgrade_starts_the_new_daemon(tranche, short_dir):
    (short_dir / "bin").mkdir()
    (short_dir / "lib").symlink_to(BUILD_DIR / "lib")
    tranche.binary = Path(shutil.copy(tranche.binary, short_dir / "bin"))
    tranche.get("partitions")  # so that it is not the `run` that starts the first daemon
    run = hold(tranche, "--name", "job", "--memory", "1Gi")
    Path(shutil.copy(tranche.binary, short_dir / "new")).replace(tranche.binary)
    kill(daemon_pid(tranche), signal.SIGTERM)

    run.stdin.close()
    assert run.wait(60) == 0
    assert "may not have ended" not in run.stderr.read()
    assert "Ended" in reasons(tranche, "job")
