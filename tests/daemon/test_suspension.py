"""A suspend is whole or changes nothing, whatever fails and whoever dies."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from daemon.steps import alive, configure, daemon_pid, directory_of, kill, pass_for_an_older_guest, reasons, the_line
from daemon.test_api import Api
from support import engines, gpu, swap
from support.gpu import MiB
from support.manifests import apply
from support.swap import block_a_stream, filled, is_intact, resume, suspend, unblock
from support.tranche import BINARY, eventually, freeze


def start(tranche, name="job", size=16 * MiB):
    agent = tranche.agent("--name", name, "--memory", "2Gi")
    return agent, agent.call(filled, size)


def begin(tranche, verb):
    return subprocess.Popen([BINARY, verb, "job"], env=tranche.env, stdout=subprocess.DEVNULL)


def order_in(directory):
    return (directory / "grant").read_bytes()[112]


def test_routes_events_and_audit(tranche):
    start(tranche)
    api = Api(tranche)
    assert api.call("POST", "/partitions/{name}/suspend", name="job", headers={"If-Match": '"old"'})[0] == 412
    status = api.call("POST", "/partitions/{name}/suspend", name="job")[1]["status"]
    assert (status["state"], status["suspension"]["hostBytes"]) == ("Suspended", 16 * MiB)
    assert "Suspended" in tranche.cli("get", "partitions").stdout
    assert tranche.get("gpus")[0]["status"]["memoryReservedBytes"] == status["suspension"]["residentBytes"]
    assert api.call("POST", "/partitions/{name}/resume", name="job")[1]["status"]["state"] == "Running"
    assert reasons(tranche, "job") == ["Admitted", "Suspended", "Resumed"]
    audited = [(item["status"]["action"], item["status"]["outcome"]) for item in api.items("/audit")]
    assert {("suspend", "refused"), ("suspend", "done"), ("resume", "done")} <= set(audited)
    assert "there is no partition" in the_line(tranche.cli("suspend", "other"), 1)


def test_a_drain_that_does_not_finish_fails_the_suspend_for_every_process(tranche):
    configure(tranche, "suspendDrain: 1s")
    agent, blocks = start(tranche)
    busy = tranche.agent_in("job")
    busy.call(gpu.start), busy.call(block_a_stream)

    assert f"process {busy.pid} did not finish its GPU work" in the_line(tranche.cli("suspend", "job"), 1)

    assert (tranche.status("job")["state"], reasons(tranche, "job")[-1]) == ("Running", "SuspendFailed")
    assert is_intact(agent, blocks)
    assert busy.call(gpu.try_alloc, MiB) == 0
    assert busy.call(unblock)
    assert suspend(tranche)["hostBytes"] == 18 * MiB


def test_a_stopped_process_fails_the_suspend(tranche):
    configure(tranche, "suspendDrain: 200ms")
    agent, blocks = start(tranche)
    freeze(agent.pid)
    result = tranche.cli("suspend", "job")
    os.kill(agent.pid, signal.SIGCONT)
    assert "send it SIGCONT" in the_line(result, 1)
    assert is_intact(agent, blocks)


def test_an_older_guest_is_a_reason_to_refuse(tranche):
    agent, blocks = start(tranche)
    pass_for_an_older_guest(tranche, "job")
    assert f"process {agent.pid} has the guest library of an older release" in the_line(
        tranche.cli("suspend", "job"), 1
    )
    assert is_intact(agent, blocks)


def test_the_budget_is_checked_first_and_given_back(tranche):
    configure(tranche, "suspendBudget: 24Mi")
    start(tranche, "first")
    second, blocks = start(tranche, "second")
    suspend(tranche, "first")
    second.call(block_a_stream)  # a refusal that came only after the drain would not come
    assert "needs 16 MiB of host memory, but 8 MiB" in the_line(tranche.cli("suspend", "second"), 1)
    assert second.call(unblock)
    assert is_intact(second, blocks)
    resume(tranche, "first")
    suspend(tranche, "second")
    kill(daemon_pid(tranche))
    assert "suspendBudget" in the_line(tranche.cli("suspend", "first"), 1)
    assert tranche.cli("delete", "second").returncode == 0
    suspend(tranche, "first")


def cycle_pinning(tranche, name, pinned):
    suspend(tranche, name)
    eventually(lambda: tranche.status(name)["pinnedBytes"] == pinned)
    resume(tranche, name)


def test_copies_stay_pinned_within_their_own_budget_across_daemons(tranche):
    configure(tranche, "suspendPinned: 24Mi")
    first, blocks = start(tranche, "first")
    second, _ = start(tranche, "second")
    cycle_pinning(tranche, "first", 16 * MiB)
    kill(daemon_pid(tranche))
    cycle_pinning(tranche, "second", 0)
    eventually(lambda: swap.copy_bytes_of(second.pid) < 16 * MiB)
    assert [tranche.status(name)["pinnedBytes"] for name in ("first", "second")] == [16 * MiB, 0]
    assert is_intact(first, blocks)
    assert tranche.cli("delete", "first").returncode == 0
    cycle_pinning(tranche, "second", 16 * MiB)


def test_pinned_copies_leave_the_budget_to_others(tranche):
    configure(tranche, "{suspendBudget: 20Mi, suspendPinned: 32Mi}")
    agents = {name: start(tranche, name)[0] for name in ("first", "second", "third")}
    cycle_pinning(tranche, "first", 16 * MiB)
    cycle_pinning(tranche, "second", 16 * MiB)
    for name in agents:
        suspend(tranche, name)
    assert [tranche.status(name)["pinnedBytes"] for name in agents] == [16 * MiB, 16 * MiB, 0]
    resume(tranche, "first")
    agents["first"].call(gpu.alloc, 6 * MiB)
    assert "needs 6 MiB of host memory, but 4 MiB" in the_line(tranche.cli("suspend", "first"), 1)
    resume(tranche, "third")
    cycle_pinning(tranche, "first", 0)


def test_what_a_process_had_pinned_is_free_for_others_once_it_ends(tranche):
    configure(tranche, "suspendPinned: 24Mi")
    start(tranche, "first", 2 * MiB), start(tranche, "second")
    sibling = tranche.agent_in("first")
    sibling.call(filled, 20 * MiB)
    cycle_pinning(tranche, "first", 22 * MiB)
    sibling.close()
    eventually(lambda: tranche.status("first")["pinnedBytes"] == 2 * MiB)
    cycle_pinning(tranche, "second", 16 * MiB)


def test_a_ledger_cannot_claim_pins_that_were_never_allowed(tranche):
    configure(tranche, "suspendPinned: 16Mi")
    start(tranche, "liar"), start(tranche)
    with (directory_of(tranche, "liar") / "ledger").open("r+b") as ledger:
        os.pwrite(ledger.fileno(), (16 * MiB).to_bytes(8, "little"), 512 + 88)
    kill(daemon_pid(tranche))  # the next one reads every ledger first
    cycle_pinning(tranche, "job", 16 * MiB)


@pytest.mark.parametrize(
    "setting",
    ["suspendDrain: 6m", "suspendPinned: 101%", "suspendBudget: lots", "suspendBudget: 101%", "suspendTurn: 0s"],
)
def test_bad_settings_are_named(tranche, setting):
    configure(tranche, setting)
    assert setting.split()[0] in the_line(tranche.cli("get", "partitions"), 1)
    configure(tranche, "")


def limit_address_space():
    room = swap.host_bytes_of(os.getpid(), "VmSize") + 256 * MiB
    resource.setrlimit(resource.RLIMIT_AS, (room, resource.RLIM_INFINITY))


def test_a_process_without_host_memory_brings_its_siblings_back(tranche):
    agent, blocks = start(tranche)
    poor = tranche.agent_in("job")
    its_blocks = poor.call(filled, MiB)
    poor.call(gpu.alloc, 512 * MiB), poor.call(limit_address_space)
    assert f"process {poor.pid} got no host memory" in the_line(tranche.cli("suspend", "job"), 1)
    assert is_intact(agent, blocks)
    assert is_intact(poor, its_blocks)
    engines.in_state(tranche, "job", "Running")


def fill_the_card():
    gpu.start()
    return gpu.alloc(gpu.memory()["free"] - 8 * MiB)


def test_k17_a_resume_onto_a_full_card_waits_and_loses_nothing(tranche):
    agent, blocks = start(tranche, size=4 * MiB)
    blocks += agent.call(filled, 32 * MiB)
    suspend(tranche)
    outsider = tranche.outsider()
    address = outsider.call(fill_the_card)
    for _ in range(2):
        for _ in range(2):
            assert "resumes by itself" in the_line(tranche.cli("resume", "job"), 1)
        assert tranche.status("job")["state"] == "Suspended"
        suspend(tranche)
    assert "resumes by itself" in the_line(tranche.cli("resume", "job"), 1)
    outsider.call(gpu.free, address)
    assert is_intact(agent, blocks)
    engines.in_state(tranche, "job", "Running")


def test_a_limit_that_is_lowered_meanwhile_does_not_keep_memory_from_returning(tranche):
    agent, blocks = start(tranche, size=128 * MiB)
    resident = suspend(tranche)["residentBytes"]
    assert tranche.cli("resize", "job", "--memory", f"{resident // MiB + 16}Mi").returncode == 0
    assert tranche.status("job")["gpus"][0]["memoryExcessBytes"] == 112 * MiB
    resume(tranche)
    assert is_intact(agent, blocks)


def test_a_suspension_outlives_the_daemon(tranche):
    agent, blocks = start(tranche)
    before = suspend(tranche)
    kill(daemon_pid(tranche))
    status = tranche.status("job")
    assert (status["state"], status["suspension"]) == ("Suspended", before)
    resume(tranche)
    assert is_intact(agent, blocks)


def test_a_drain_ends_by_itself_when_the_daemon_has_died(tranche):
    configure(tranche, "suspendDrain: 1s")
    agent, blocks = start(tranche)
    busy, directory = tranche.agent_in("job"), directory_of(tranche, "job")
    busy.call(gpu.start), busy.call(block_a_stream)
    with begin(tranche, "suspend"):
        eventually(lambda: order_in(directory) == 2)
        kill(daemon_pid(tranche))
    assert is_intact(agent, blocks)
    assert busy.call(gpu.try_alloc, MiB) == 0
    assert busy.call(unblock)
    assert tranche.status("job")["state"] == "Running"


@pytest.mark.parametrize("victim", ["daemon", "sibling"])
@pytest.mark.parametrize("pinned", [False, True])
def test_a_kill_during_a_move_loses_no_survivors_data(tranche, victim, pinned):
    configure(tranche, "suspendPinned: 1Gi" if pinned else "")
    agent, blocks = start(tranche, size=64 * MiB)
    if pinned:
        cycle_pinning(tranche, "job", 64 * MiB)
    directory = directory_of(tranche, "job")
    for verb, order, state in [("suspend", 3, "Suspended"), ("resume", 0, "Running")]:
        sibling = tranche.agent_in("job")
        sibling.call(gpu.init)
        if verb == "suspend":
            sibling.call(filled, 64 * MiB)
        pid = daemon_pid(tranche) if victim == "daemon" else sibling.pid
        with begin(tranche, verb) as command:
            while order_in(directory) != order:
                assert command.poll() in (None, 0)
            kill(pid)
        engines.in_state(tranche, "job", state)
    assert is_intact(agent, blocks)


def save_on_sigterm(blocks, path):
    def save(*_):
        Path(path).write_text(str(swap.digests(blocks) == blocks))
        os._exit(0)

    signal.signal(signal.SIGTERM, save)


@pytest.mark.parametrize("command", [("delete", "job"), ("shutdown",)])
def test_a_suspended_program_that_is_stopped_can_still_save(tranche, short_dir, command):
    agent, blocks = start(tranche)
    agent.call(save_on_sigterm, blocks, str(short_dir / "saved"))
    suspend(tranche)
    assert tranche.cli(*command).returncode == 0
    assert (alive(agent.pid), (short_dir / "saved").read_text()) == (False, "True")


def test_an_engine_is_neither_asked_nor_restarted_while_suspended(tranche, short_dir):
    chat = engines.engine("job", env={"CONTROL": str(short_dir)})
    (short_dir / "unready").touch()
    assert apply(tranche, chat).returncode == 0
    assert "until its engine is ready" in the_line(tranche.cli("suspend", "job"), 1)
    (short_dir / "unready").unlink()
    before = engines.ready(tranche, "job")
    assert suspend(tranche)["hostBytes"] == 64 * MiB
    (short_dir / "unready").touch()
    kill(daemon_pid(tranche))  # the next would ask at once, and give up on it within 3 s
    with pytest.raises(AssertionError, match="still false"):
        eventually(lambda: "EngineUnready" in reasons(tranche, "job"), timeout=3)
    (short_dir / "unready").unlink()
    resume(tranche)
    assert engines.ready(tranche, "job") == before

    suspend(tranche)
    kill(before["pid"])
    engines.in_state(tranche, "job", "Failed", lambda status: "its partition is suspended" in status["reason"])
    assert tranche.cli("resume", "job").returncode == 0
    engines.ready(tranche, "job", restarts=1)
