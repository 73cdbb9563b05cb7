"""An installation is replaced under running tenants, which go on with the guest library that they have loaded."""

import contextlib
import hashlib
import os
import shutil
import signal
from pathlib import Path

import pytest

from daemon.steps import alive, daemon_pid, get_busy, kill, reasons
from support import engines, gpu, marks, swap
from support.gateway import Gateway
from support.gpu import OUT_OF_MEMORY, GiB, MiB
from support.manifests import applied
from support.packages import install
from support.tranche import BUILD_DIR, GUEST_LIBRARY, eventually

PREVIOUS = Path(f"{BUILD_DIR}-previous") / "build"
pytestmark = pytest.mark.skipif(not (PREVIOUS / "lib/libtranche.so").exists(), reason="needs `make previous`")


def put_in_place(build, prefix):
    """By renaming, as a package manager does."""
    for path in ("bin/tranche", "lib/libtranche.so"):
        if (build / path).exists():
            Path(shutil.copy(build / path, prefix / "new")).replace(prefix / path)


def digest_of_library():
    (line,) = [
        line for line in Path("/proc/self/maps").read_text().splitlines() if "r-xp" in line and "libtranche" in line
    ]
    start, end = (int(address, 16) for address in line.split()[0].split("-"))
    with open("/proc/self/mem", "rb") as memory:
        return hashlib.sha256(os.pread(memory.fileno(), end - start, start)).hexdigest()


@pytest.mark.parametrize("isolation", ["mps", "timeslice"])
def test_tenants_of_the_previous_release_outlive_an_upgrade(tranche, short_dir, isolation):
    assert (PREVIOUS / "lib/libtranche.so").read_bytes() != GUEST_LIBRARY.read_bytes()
    prefix = install(short_dir / "prefix")  # whose simulated GPU stays, as a driver would
    put_in_place(PREVIOUS, prefix)
    tranche.binary = prefix / "bin/tranche"
    old = tranche.agent("--name", "job", "--memory", "2Gi", "--isolation", isolation)
    blocks = old.call(swap.filled, 8 * MiB, 4096)
    sleeper = tranche.agent("--name", "sleeper", "--memory", "1Gi", "--isolation", isolation)
    slept_on = sleeper.call(swap.filled, 8 * MiB)
    swap.suspend(tranche, "sleeper")
    applied(tranche, engines.engine("chat", spec={"isolation": isolation}))
    engine = engines.ready(tranche, "chat")

    put_in_place(BUILD_DIR, prefix)
    kill(daemon_pid(tranche), signal.SIGTERM)
    new = tranche.agent_in("job")
    assert new.call(digest_of_library) != old.call(digest_of_library)
    assert engines.ready(tranche, "chat") == engine
    swap.resume(tranche, "sleeper")
    assert swap.is_intact(sleeper, slept_on)

    # Old and new share one cap, which moves for both.
    new.call(gpu.start)
    assert [agent.call(gpu.try_alloc, 600 * MiB) for agent in (new, old)] == [0, OUT_OF_MEMORY]
    assert tranche.cli("resize", "job", "--memory", "3Gi").returncode == 0
    large = old.call(gpu.alloc, 800 * MiB)
    assert new.call(gpu.try_alloc, 800 * MiB) == OUT_OF_MEMORY
    assert old.call(gpu.memory)["total"] == 3 * GiB

    assert tranche.cli("resize", "job", "--memory", "1Gi").returncode == 0
    assert old.call(gpu.try_alloc, 4 * MiB) == OUT_OF_MEMORY
    assert tranche.cli("resize", "job", "--memory", "3Gi").returncode == 0
    new.close()
    old.call(gpu.free, large)
    swap.suspend(tranche)
    swap.resume(tranche)
    assert swap.is_intact(old, blocks)

    if isolation == "mps":
        assert old.call(marks.sms_now) == 132
        tranche.agent("--memory", "1Gi", "--compute", "50%").call(get_busy)
        eventually(lambda: old.call(marks.sms_now) == tranche.status("job")["gpus"][0]["sms"] <= 132 - 64)
    engines.make_exit(engine, 1)
    assert engines.ready(tranche, "chat", restarts=1)["pid"] != engine["pid"]
    assert not {"Bypass", "Evicted", "LedgerDamaged", "OverLimit"} & set(reasons(tranche))
    assert old.close() == 0
    eventually(lambda: "Ended" in reasons(tranche, "job"))


def test_gateway_is_replaced_and_finishes_its_streams(tranche, short_dir):
    prefix = install(short_dir / "prefix")
    put_in_place(PREVIOUS, prefix)
    tranche.binary = prefix / "bin/tranche"
    with contextlib.ExitStack() as stack:
        gateway = Gateway(tranche, stack)
        engine, old = gateway.serve(), gateway.pid
        stream = gateway.a.hold(after=1)
        assert stream.event()

        put_in_place(BUILD_DIR, prefix)
        kill(daemon_pid(tranche), signal.SIGTERM)
        tranche.get("partitions")
        assert os.readlink(f"/proc/{gateway.pid}/exe") == str(tranche.binary)
        assert gateway.a.send().json()["choices"]
        engine.release("all")
        assert stream.events()[-1] == "[DONE]"
        eventually(lambda: not alive(old))
