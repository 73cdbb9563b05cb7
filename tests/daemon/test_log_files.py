"""The logs in the state directory stay bounded while their writers run."""

import os
import signal

from support.tranche import eventually

LARGEST = 8 << 20


def overfill(path, end=b"the end\n"):
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as log:
        log.write(b"." * (LARGEST + 8192) + end)


def test_each_large_log_is_emptied_and_its_end_kept(tranche):
    tranche.get("gpus")
    names = ("gateway.log", "mps/server.log", "mps/1000/shim.log", "mps-logs-1000/control.log")
    for end in (b"first\n", b"second\n"):
        for name in names:
            # Whole at once, so that the daemon cannot meet it half written.
            overfill(draft := tranche.state_dir / f"{name}.new", end)
            draft.rename(tranche.state_dir / name)
        eventually(lambda: all((tranche.state_dir / name).stat().st_size == 0 for name in names))
        for name in names:
            assert (tranche.state_dir / f"{name}.1").read_bytes() == end.rjust(LARGEST, b".")


def test_the_daemon_goes_on_writing_to_its_emptied_log(tranche):
    run = tranche.start("--memory", "1Gi", "--isolation", "timeslice", command=["sh", "-c", "echo ready; read end"])
    run.stdout.readline()
    log = tranche.state_dir / "daemon.log"
    overfill(log)
    eventually(lambda: log.stat().st_size < LARGEST)
    os.kill(int((tranche.state_dir / "daemon.pid").read_text()), signal.SIGTERM)
    eventually(lambda: b"leaving the partitions running" in log.read_bytes())
    assert log.stat().st_size < LARGEST


def test_links_in_an_accounts_log_directory_lead_nowhere(tranche, tmp_path):
    tranche.get("gpus")
    theirs = tranche.state_dir / "mps-logs-1000"
    theirs.mkdir()
    overfill(large := tmp_path / "large")
    (small := tmp_path / "small").write_text("kept")
    (theirs / "control.log").symlink_to(large)
    (theirs / "shim.log.1").symlink_to(small)
    overfill(theirs / "shim.log")
    eventually(lambda: (theirs / "shim.log").stat().st_size < LARGEST)
    assert large.stat().st_size > LARGEST and small.read_text() == "kept"
