"""The unit as `cmake --install` leaves it, under a real systemd, on the simulated GPU."""

import re

import pytest

from support.packages import install
from support.tranche import eventually
from systemd.machine import ALICE
from systemd.steps import alive, ask, declare_engine, mps_pid, running, unit


def shipped_config(machine):
    return (machine.local / "share/tranche/config.yaml").read_text()


@pytest.fixture
def installed(bare):
    """Booted, with a unit that has never been started."""
    install(bare.local)
    bare.write("etc/tranche/config.yaml", shipped_config(bare))
    bare.write("etc/systemd/system/tranche.service", (bare.local / "lib/systemd/system/tranche.service").read_text())
    bare.boot()
    return bare


@pytest.fixture
def machine(installed):
    """With the unit started as at a boot, and an engine of Alice's declared."""
    installed.ok("systemctl", "enable", "tranche")
    installed.ok("systemctl", "start", "multi-user.target")
    declare_engine(installed)
    return installed


def test_command_right_after_the_first_start_starts_no_second_daemon(installed):
    installed.ok("sh", "-c", "systemctl start tranche && tranche get partitions")
    assert installed.ok("pgrep", "--full", "tranche serve").split() == [unit(installed, "MainPID")]
    assert list((installed.root / "var/tmp").iterdir()) == []


def test_bad_configuration_fails_the_start_and_is_tried_again_until_it_is_mended(installed):
    installed.write("etc/tranche/config.yaml", "tenantz: {}\n")
    assert "tranche.service failed" in installed.run("systemctl", "start", "tranche").stderr
    eventually(lambda: "tenantz" in installed.ok("journalctl", "-t", "tranche"))
    installed.write("etc/tranche/mended", shipped_config(installed))
    installed.ok("mv", "/etc/tranche/mended", "/etc/tranche/config.yaml")
    eventually(lambda: unit(installed, "ActiveState") == "active")
    installed.ok("tranche", "get", "partitions", uid=ALICE)


def test_account_finds_the_system_daemon_and_its_engine_runs_as_itself(machine):
    status = running(machine)
    facts = ask(machine, status, "/")
    assert (facts["uid"], facts["env"]["TRANCHE_STATE_DIR"], status["isolation"]) == (ALICE, "/var/lib/tranche", "mps")
    assert machine.ok("ps", "-o", "unit=", facts["pid"]).strip() == "tranche.service"
    assert machine.ok("systemd-analyze", "verify", "--man=no", "/etc/systemd/system/tranche.service") == ""


@pytest.mark.parametrize("way", ["restart", "stop", "kill"])
def test_engine_and_mps_outlast_the_daemon(machine, way):
    before, mps, daemon = running(machine), mps_pid(machine), unit(machine, "MainPID")
    if way == "kill":
        machine.ok("kill", "-KILL", daemon)
    else:
        machine.ok("systemctl", way, "tranche")
    if way == "stop":
        assert (unit(machine, "ActiveState"), alive(machine, daemon)) == ("inactive", False)
        assert ask(machine, before, "/allocate/1")["allocated"] == 0
        machine.ok("systemctl", "start", "tranche")
    eventually(lambda: unit(machine, "MainPID") not in ("0", daemon))

    after = running(machine)
    assert (machine.root / "var/lib/tranche/daemon.pid").read_text().strip() == unit(machine, "MainPID")
    assert (after["engine"], after["isolation"]) == (before["engine"], "mps")
    assert (mps_pid(machine), alive(machine, mps)) == (mps, True)
    facts = ask(machine, after, "/allocate/1")
    assert (facts["pid"], facts["allocated"]) == (before["engine"]["pid"], 0)


def test_shutdown_ends_everything_and_is_not_restarted(machine):
    pids = [running(machine)["engine"]["pid"], mps_pid(machine)]
    machine.ok("tranche", "shutdown")
    # A unit that waits for its restart is "activating", never "inactive".
    eventually(lambda: unit(machine, "ActiveState") == "inactive")
    assert (unit(machine, "Result"), unit(machine, "NRestarts")) == ("success", "0")
    assert [pid for pid in pids if alive(machine, pid)] == []

    machine.ok("systemctl", "start", "tranche")
    assert running(machine)["engine"]["pid"] not in pids


def test_audit_anchor_reaches_the_journal(machine):
    query = ["journalctl", "--quiet", "-o", "cat", "-t", "tranche", "--facility=authpriv", "_TRANSPORT=syslog"]
    line = eventually(lambda: machine.ok(*query, f"_PID={unit(machine, 'MainPID')}").splitlines())[-1]
    anchor = re.fullmatch(r'audit head (\d+:[0-9a-f]{64}) of "/var/lib/tranche"', line)
    assert anchor, line
    machine.ok("tranche", "audit", "--verify", "--anchor", anchor[1])
