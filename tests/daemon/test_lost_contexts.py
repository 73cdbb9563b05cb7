"""A context fails while its memory is on the host. Its program gets the error, and does not wait for ever."""

import pytest

from daemon.steps import kill, mps_log
from support import engines, faults, gpu
from support.gpu import MiB
from support.manifests import applied
from support.swap import filled, is_intact, resume, suspend
from support.tranche import eventually

ILLEGAL_ADDRESS, MPS_RPC_FAILURE = 700, 806


def kill_mps_server(tranche):
    server = int(mps_log(tranche).rpartition("] Server has started")[0].split()[-1])
    kill(server)
    eventually(lambda: f"Server {server} exited" in (tranche.state_dir / "mps" / "control.log").read_text())


@pytest.mark.parametrize(("tier", "error"), [("mps", MPS_RPC_FAILURE), ("timeslice", ILLEGAL_ADDRESS)])
def test_resume_gives_the_program_its_contexts_error(tranche, tier, error):
    agent = tranche.agent("--name", "job", "--memory", "2Gi", "--isolation", tier)
    agent.call(filled, 4 * MiB)
    suspend(tranche)
    kill_mps_server(tranche) if tier == "mps" else faults.application_xid(tranche.state_dir / "sim", agent.pid)
    agent.send(gpu.try_alloc, MiB)
    resume(tranche)
    assert agent.receive() == error
    assert "GPU memory cannot return from the host" in agent.stderr

    newcomer = tranche.agent_in("job")
    assert is_intact(newcomer, newcomer.call(filled, 4 * MiB))
    assert agent.close() == 0


def test_sleeping_engine_that_lost_its_mps_server_gets_the_error_when_it_is_called(tranche):
    applied(tranche, engines.engine("chat", spec={"suspendAfter": "1s"}))
    asleep = engines.in_state(tranche, "chat", "Suspended")["engine"]
    kill_mps_server(tranche)
    assert engines.ask(asleep, "/allocate/1")["allocated"] == MPS_RPC_FAILURE
