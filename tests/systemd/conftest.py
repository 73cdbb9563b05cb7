import pytest

from systemd.machine import Machine, obstacle


@pytest.fixture
def bare(short_dir):
    """Not yet booted, and with no Tranche."""
    if reason := obstacle():
        pytest.skip(reason)
    # A command must agree with the daemon on what is simulated. Nothing tells it where the daemon is.
    machine = Machine(short_dir, {"TRANCHE_SIMULATE": "h100"})
    machine.local.mkdir()
    machine.write("etc/systemd/system/tranche.service.d/test.conf", "[Service]\nEnvironment=TRANCHE_SIMULATE=h100\n")
    yield machine
    machine.close()
