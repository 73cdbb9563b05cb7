"""The daemon is killed at random moments under a stream of changes."""

import itertools
import os
import random
import signal
import threading
import time

from daemon.steps import alive
from support import gpu
from support.gpu import OUT_OF_MEMORY, GiB
from support.manifests import applied, apply, partition

KILLS = 200
PAIRS = 4


def declared(tranche):
    return {item["metadata"]["name"]: item["spec"]["memory"]["limit"] for item in tranche.get("partitions")}


def keep_killing(tranche, rng, killed):
    while len(killed) < KILLS:
        time.sleep(rng.uniform(0.02, 0.08))
        try:
            pid = int((tranche.state_dir / "daemon.pid").read_text())
            if pid not in killed and alive(pid):
                os.kill(pid, signal.SIGKILL)
                killed.append(pid)
        except (FileNotFoundError, ProcessLookupError):
            continue


def test_no_acknowledged_change_is_lost_and_none_is_half_made(tranche):
    applied(tranche, partition("tenant", "2Gi"))
    agent = tranche.agent_in("tenant")
    agent.call(gpu.start)
    rng, killed, acknowledged = random.Random(1), [], 0
    killer = threading.Thread(target=keep_killing, args=(tranche, random.Random(2), killed), daemon=True)
    killer.start()

    # Each pair is applied as one, and some pairs are too large to run together, so that the queue takes part.
    possible = [{None} for _ in range(PAIRS)]
    for step in itertools.takewhile(lambda _: killer.is_alive(), itertools.count()):
        pair, size = rng.randrange(PAIRS), f"{rng.choice([1001, 12_001]) + 2 * (step % 400)}Mi"
        names = [f"p{pair}-{half}" for half in "ab"]
        result = apply(tranche, *(partition(name, size) for name in names))
        acknowledged += result.returncode == 0
        possible[pair] = {size} if result.returncode == 0 else possible[pair] | {size}
        check_if_answered(tranche, possible)
        assert agent.call(gpu.try_alloc, 2 * GiB) == OUT_OF_MEMORY

    assert check_if_answered(tranche, possible)
    assert acknowledged > 20
    assert tranche.status("tenant")["processes"] == 1
    assert tranche.cli("audit", "--verify").returncode == 0


def check_if_answered(tranche, possible):
    try:
        sizes = declared(tranche)
    except AssertionError:
        return False
    for pair, allowed in enumerate(possible):
        assert sizes.get(f"p{pair}-a") == sizes.get(f"p{pair}-b")
        assert sizes.get(f"p{pair}-a") in allowed
        possible[pair] = {sizes.get(f"p{pair}-a")}
    return True
