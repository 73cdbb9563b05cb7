"""A service that is started again on a full disk is one that later daemons can find."""

import contextlib
import subprocess

from daemon.steps import alive, daemon_pid, kill, reasons
from support.gateway import Gateway
from support.tranche import BINARY, eventually, free_port, processes_of


def pids_of(tranche, words):
    return {pid for pid, command in processes_of(tranche.state_dir).items() if words in command}


@contextlib.contextmanager
def shim_in(tranche):
    """As the daemon does for MPS. It lets go of its output once it has named its child."""
    command = [BINARY, "shim", tranche.state_dir, "--", "/bin/sleep", "600"]
    with subprocess.Popen(command, env=tranche.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as shim:
        try:
            yield shim.stdout.read().decode()
        finally:
            for pid in pids_of(tranche, "sleep 600") - {shim.pid}:
                kill(pid)


def test_shims_child_is_recorded_over_the_last_one(tranche, small_disk):
    record = tranche.state_dir / "child"
    record.write_text("4194304 18446744073709551615\n")
    small_disk()
    with shim_in(tranche) as said:
        pid, _ = record.read_text().split()
        assert (said, alive(pid)) == ("", True)
    assert list(tranche.state_dir.glob("*.new")) == []


def test_shims_child_that_cannot_be_recorded_does_not_run(tranche, small_disk):
    small_disk()
    with shim_in(tranche) as said:
        assert "No space left" in said
        eventually(lambda: not pids_of(tranche, "sleep 600"))


def test_gateway_is_taken_over_by_the_next_daemon(tranche, small_disk):
    with contextlib.ExitStack() as stack:
        gateway = Gateway(tranche, stack, port=free_port())
        gateway.serve()
        first = gateway.pid
        filler = small_disk()
        kill(first)
        eventually(lambda: has_routes(gateway))
        (second,) = pids_of(tranche, "tranche gateway")
        kill(daemon_pid(tranche))
        filler.unlink()

        assert tranche.status("engine")["state"] == "Running"
        assert gateway.client(tenant="a").models() == ["m"]
        assert (gateway.pid, alive(second)) == (second, True)
        assert "NotListening" not in reasons(tranche)


def has_routes(gateway):
    with contextlib.suppress(OSError):
        return gateway.a.request("GET", "/v1/models").response.status == 200
    return False
