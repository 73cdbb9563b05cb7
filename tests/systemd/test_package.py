"""The .deb through its whole life, with a real dpkg and systemd, on the simulated GPU."""

import shutil

from support.packages import pack
from support.tranche import eventually
from systemd.steps import alive, ask, declare_engine, mps_pid, running, unit

# The machine has glibc, but no record of it.
INSTALL = ["dpkg", "--force-depends", "--install", "/tranche.deb"]


def test_package_is_installed_upgraded_and_removed(bare, tmp_path):
    machine = bare
    shutil.copy(pack("DEB", tmp_path), machine.root / "tranche.deb")
    for directory in ("overlay/changes", "overlay/work", "var/lib/dpkg", "var/log"):
        (machine.root / directory).mkdir(parents=True)
    # This systemd reads no other directory of units.
    (machine.root / "etc/systemd/system/tranche.service").symlink_to("/usr/lib/systemd/system/tranche.service")
    machine.boot()

    machine.ok(*INSTALL)
    assert machine.ok("dpkg-query", "-Wf", "${Depends}", "tranche").startswith("libc6 (>= 2.")
    assert {path.split("/")[1] for path in machine.ok("dpkg", "--listfiles", "tranche").split()} == {"etc", "usr"}
    assert unit(machine, "ActiveState") == "inactive"
    config = machine.root / "etc/tranche/config.yaml"
    config.write_text(edited := config.read_text() + "stopGrace: 5s\n")
    machine.ok("systemctl", "start", "tranche")
    declare_engine(machine)
    before, mps, daemon = running(machine)["engine"], mps_pid(machine), unit(machine, "MainPID")

    machine.ok(*INSTALL)
    assert unit(machine, "MainPID") not in ("0", daemon)
    after = running(machine)
    assert (after["engine"], mps_pid(machine), config.read_text()) == (before, mps, edited)
    assert [ask(machine, after, f"/allocate/{mib}")["allocated"] for mib in (1, 4096)] == [0, 2]

    assert "/var/lib/tranche is kept" in machine.ok("dpkg", "--purge", "tranche")
    eventually(lambda: not alive(machine, before["pid"]) and not alive(machine, mps))
    assert machine.run("pgrep", "--exact", "tranche").stdout == ""
    assert (config.exists(), (machine.root / "var/lib/tranche/state.db").exists()) == (False, True)
    assert machine.run("test", "-e", "/usr/lib/libtranche.so").returncode == 1
