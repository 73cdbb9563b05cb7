"""A guest that writes garbage into its ledger, or sends it to its socket, harms only itself."""

import contextlib
import functools
import os
import signal

import pytest

from daemon.steps import daemon_pid, directory_of, ignore_sigterm, reasons
from daemon.test_elastic import keep_working, on_gpu, stop_working, wait_for_progress
from daemon.test_overcommit import CONTEXT, leave_room, lent, start, take
from support import gpu
from support.garbage import CHARGED, CONTEXTS, WAYS, keep_scribbling, put
from support.gpu import MiB
from support.manifests import states
from support.swap import is_intact, resume, suspend
from support.tranche import eventually


def looks_honest(tranche, name, used_bytes):
    statuses = [item["status"] for item in tranche.get("partitions") if item["metadata"]["name"] == name]
    return any((status["state"], status["memoryUsedBytes"]) == ("Running", used_bytes) for status in statuses)


def owner_has_its_compute(tranche):
    owner, borrower = on_gpu(tranche, "owner"), on_gpu(tranche, "borrower")
    if owner["timeShare"]:
        return float(owner["timeShare"].rstrip("%")) >= 60
    return owner["sms"] >= 76 and borrower["sms"] <= 132 - 76


@pytest.mark.parametrize("tier", ["mps", "timeslice"])
def test_neighbours_keep_their_memory_their_compute_and_their_data(tranche, tier):
    # All that is honest fits, with room for the 256 MiB by which a ledger may be wrong and still be believed.
    leave_room(tranche, 5 * CONTEXT + 256 + 3 * 8 + 128 + 256 + 32)
    flags = ("--isolation", tier)
    owner = start(tranche, "owner", 256, None, "--priority", "latency", "--compute", "60%", *flags)
    borrower, sleeper = start(tranche, "borrower", 8, 400, *flags), start(tranche, "sleeper", 8, None, *flags)
    holdings = [(owner, owner.call(take, 4)), (borrower, borrower.call(take, 128)), (sleeper, sleeper.call(take, 4))]
    for agent in (owner, borrower):
        agent.call(keep_working)
    daemon = daemon_pid(tranche)

    for name in WAYS:
        rogue = start(tranche, name, 8, 2500, *flags)
        rogue.call(ignore_sigterm)  # so that the garbage keeps coming while the daemon stops it
        seen_as_honest = functools.partial(looks_honest, tranche, name, rogue.call(gpu.used))
        eventually(seen_as_honest)
        suspend(tranche, "sleeper")
        rogue.send(keep_scribbling, name, tier)
        try:
            eventually(lambda seen=seen_as_honest: not seen())
            owner.call(gpu.free, owner.call(gpu.alloc, 250 * MiB))
            resume(tranche, "sleeper")
            newcomer = tranche.run("--memory", f"{CONTEXT}Mi", *flags, command=["true"])
            assert newcomer.returncode == 0, f"{name}: {newcomer.stderr}"
            eventually(lambda: owner_has_its_compute(tranche))
            for agent in (owner, borrower):
                wait_for_progress(agent, 3)
            assert reasons(tranche, "owner") == reasons(tranche, "borrower") == ["Admitted"], name
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.kill(rogue.pid, signal.SIGKILL)
        eventually(lambda name=name: name not in states(tranche))

    for agent in (owner, borrower):
        agent.call(stop_working)
    assert all(is_intact(agent, blocks) for agent, blocks in holdings)
    assert reasons(tranche, "sleeper") == ["Admitted", *["Suspended", "Resumed"] * len(WAYS)]
    assert daemon_pid(tranche) == daemon


@pytest.mark.parametrize(
    ("offset", "value", "form"),
    [(CHARGED, 0, "<Q"), (CONTEXTS, 0, "<I"), (CONTEXTS, 48, "<I")],
    ids=["nothing", "no context", "all contexts"],
)
def test_a_borrower_cannot_keep_a_loan_by_what_it_says_it_has(tranche, offset, value, form):
    owner, borrower, blocks = lent(tranche)
    with (directory_of(tranche, "borrower") / "ledger").open("r+b") as ledger:
        put(ledger.fileno(), offset, value, form)
    eventually(lambda: owner.call(gpu.try_alloc, 200 * MiB) == 0)
    owner.close()
    assert is_intact(borrower, blocks)
