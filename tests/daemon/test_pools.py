"""MPS v3's SM partitions, weights and locality domains, as pools in the daemon's configuration."""

import subprocess

import pytest

from contract.test_enforcement import own_sms
from daemon.steps import configure, daemon_pid, environment, get_busy, kill, reasons, the_line
from daemon.test_accounts import ALICE, BOB, TENANTS, Shared
from daemon.test_accounts import pytestmark as needs_root
from support import gpu
from support.gpu import OUT_OF_MEMORY, GiB
from support.manifests import applied, apply, partition, states
from support.tranche import SIM_DIR, eventually

NEWER = {"TRANCHE_SIM_WITH": "mps-v3"}
SPLIT = "mps: {pools: {chat: {gpu: 0, sms: 32}, bulk-work: {gpu: 0, sms: 88}}}\n"
WEIGHTED = "mps: {timeslice: long, pools: {a: {gpu: 0, weight: 75}, b: {gpu: 0, localityDomains: true}}}\n"


@pytest.fixture
def pooled(make_tranche):
    def make(config, simulate="h100", env=NEWER):
        tranche = make_tranche(simulate, env)
        configure(tranche, config)
        return tranche

    return make


def start(tranche, name, pool, *flags):
    agent = tranche.agent("--name", name, "--memory", "1Gi", "--pool", pool, *flags)
    agent.call(gpu.start)
    return agent


def refusal(tranche, *flags):
    return the_line(tranche.run("--memory", "1Gi", *flags, command=["true"]), 125)


def test_static_pools_have_their_own_sms_and_caps_through_a_restart(pooled):
    tranche = pooled(SPLIT, "h100x2")
    chat, bulk = start(tranche, "chat", "chat", "--compute", "20%"), start(tranche, "bulk", "bulk-work")
    own, others = (set(agent.call(own_sms)) for agent in (chat, bulk))
    assert (len(own), len(others), own & others) == (32, 88, set())
    assert chat.call(gpu.try_alloc, GiB) == OUT_OF_MEMORY
    assert "in use, for the pools bulk-work, chat" in tranche.cli("doctor").stdout

    kill(daemon_pid(tranche))
    changed = tranche.state_dir / "changed.yaml"
    changed.write_text(SPLIT.replace("32", "24"))
    assert "mps cannot change" in tranche.cli("serve", "--config", changed).stderr
    assert tranche.status("chat")["gpus"][0]["sms"] == 32
    second = start(tranche, "second", "chat")
    assert set(second.call(own_sms)) == own

    assert 'which is 66 SMs, but the pool "chat" has 32' in refusal(tranche, "--pool", "chat", "--compute", "50%")
    assert '"chat" has 82.5%' in refusal(tranche, "--pool", "chat", "--compute", "10%")
    assert "has 32" in the_line(tranche.cli("resize", "chat", "--compute", "30%"), 1)
    assert tranche.cli("resize", "bulk", "--compute", "66%").returncode == 0
    assert "kept for MPS pools" in refusal(tranche, "--gpu", "0")
    assert "leaves out" in refusal(tranche, "--gpu", "1", "--pool", "chat")
    assert "has bulk-work, chat" in refusal(tranche, "--pool", "chats")
    assert "no MPS pool" in apply(tranche, partition("lost", "1Gi", gpus={"pool": "chats"})).stderr
    applied(
        tranche, partition("plain", "1Gi"), partition("late", "1Gi", gpus={"pool": "chat"}, compute={"request": "20%"})
    )
    assert (tranche.status("plain")["gpus"][0]["index"], states(tranche)["late"]) == (1, "Pending")

    # A client that died with work in flight, without being detached, would take its neighbours with it.
    second.call(get_busy)
    assert tranche.cli("delete", "second").returncode == 0
    assert set(chat.call(own_sms)) == own


def test_pools_are_set_up_again_after_their_mps_daemon_has_died(pooled):
    tranche = pooled(SPLIT)
    applied(tranche, partition("chat", "1Gi", gpus={"pool": "chat"}))
    (child,) = (tranche.state_dir / "mps").glob("*pools*/child")
    kill(int(child.read_text().split()[0]))
    eventually(lambda: "MpsRestarted" in reasons(tranche))
    agent = tranche.agent_in("chat")
    agent.call(gpu.start)
    assert len(agent.call(own_sms)) == 32
    chosen = tranche.cli("exec", "chat", "--", "printenv", "CUDA_MPS_SM_PARTITION").stdout.strip()
    assert any(chosen in file.read_text() for file in (tranche.state_dir / "cdi").iterdir())


def test_other_pools_are_servers_with_their_weights_and_domains_and_fences_inside(pooled):
    tranche = pooled(WEIGHTED)
    fenced = start(tranche, "fenced", "a", "--compute-limit", "25%")
    assert (len(fenced.call(own_sms)), len(start(tranche, "whole", "b").call(own_sms))) == (32, 132)
    env = environment(tranche, "--memory", "1Gi", "--pool", "a")
    pipes, _, server = env["CUDA_MPS_PIPE_DIRECTORY"].rpartition("/")

    def control(*words):
        changes = {"CUDA_MPS_PIPE_DIRECTORY": pipes, "CUDA_MPS_PROTOCOL_VERSION": "3", "LD_PRELOAD": ""}
        command = [SIM_DIR / "nvidia-cuda-mps-control", *words]
        result = subprocess.run(command, env=env | changes, capture_output=True, text=True, timeout=60)
        return result.stdout + result.stderr

    assert control("compute-policy", "get", "timeslice") == "long\n"
    assert control("server", "get", server, "timeslice-pct") == "75\n"
    assert "locality domains" in control("sm-partition", "create", "x", "--server=p2", "--device=0", "--chunks=1")


@needs_root
def test_a_card_with_pools_serves_one_account_at_a_time(pooled, short_dir):
    shared = Shared(short_dir, pooled(SPLIT))
    shared.start_daemon()
    applied(shared.admin, *TENANTS)
    run = ("run", "--memory", "1Gi", "--pool", "chat", "--", "printenv", "CUDA_MPS_SM_PARTITION")
    assert all(shared.cli(account, *run).stdout.startswith("GPU-") for account in (ALICE, BOB))
    assert shared.apply(ALICE, partition("hers", "1Gi", "search", gpus={"pool": "bulk-work"})).returncode == 0
    assert "serves another account" in the_line(shared.cli(BOB, *run), 125)


@pytest.mark.parametrize(
    ("config", "changes", "cause"),
    [
        (SPLIT, {"TRANCHE_SIM_WITH": ""}, "needs MPS v3"),
        (WEIGHTED, {"TRANCHE_SIM_WITHOUT": "mps-weights"}, "driver 620"),
        (SPLIT.replace("32", "30"), {}, "in chunks of 8"),
        (SPLIT.replace("32", "40"), {}, "come to 128 SMs"),
        (SPLIT.replace("32", "64"), {}, "more than its 132 SMs"),
        (SPLIT.replace("sms: 32", "weight: 32"), {}, "would overlap"),
        (SPLIT.replace("sms: 32", "sms: 32, weight: 1"), {}, "choose one kind"),
        (SPLIT.replace("gpu: 0", "gpu: L4"), {}, "names 0 GPUs"),
        (SPLIT + "mig: {gpus: all}", {}, "also under mig.gpus"),
    ],
)
def test_pools_that_cannot_be_had_say_why(pooled, config, changes, cause):
    tranche = pooled(config, env=NEWER | changes)
    assert cause in refusal(tranche, "--pool", "a" if config == WEIGHTED else "chat")
    doctor = tranche.cli("doctor")
    assert doctor.returncode == 1 and cause in doctor.stdout


@pytest.mark.parametrize(("env", "words"), [({}, "CUDA 13.4"), (NEWER, "the driver has it")])
def test_doctor_says_whether_the_driver_has_it(make_tranche, env, words):
    (line,) = (line for line in make_tranche(env=env).cli("doctor").stdout.splitlines() if line.startswith("MPS v3"))
    assert " ok " in line and words in line
