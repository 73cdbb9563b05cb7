"""What the daemon does for the partition of a Kubernetes pod. tests/cluster has it with a real kubelet."""

import stat

from daemon.steps import directory_of
from support import gpu
from support.gpu import GiB, MiB
from support.manifests import applied, apply, partition

OUT_OF_MEMORY = 2


def test_each_process_has_its_own_cap_within_the_partitions(tranche):
    applied(tranche, partition("claim", "5Gi", pod={"name": "web-0", "processMemory": "3Gi"}))
    first, second = tranche.agent_in("claim"), tranche.agent_in("claim")
    for agent in (first, second):
        agent.call(gpu.start)
    assert first.call(gpu.memory)["total"] == 3 * GiB
    assert [first.call(gpu.try_alloc, size) for size in (2 * GiB, 1 * GiB)] == [0, OUT_OF_MEMORY]
    seen = second.call(gpu.memory)
    assert seen["total"] == 3 * GiB
    assert 1900 * MiB < seen["free"] < 2 * GiB  # what the partition has left, which is less than its own
    assert [second.call(gpu.try_alloc, size) for size in (2 * GiB, 1 * GiB)] == [OUT_OF_MEMORY, 0]


def test_its_pages_are_open_to_any_account_and_its_limits_are_not(tranche):
    applied(tranche, partition("open", "1Gi", pod={"name": "web-0"}), partition("closed", "1Gi"))

    def modes(name):
        directory = directory_of(tranche, name)
        return [
            stat.S_IMODE((directory / file).stat().st_mode) & 0o7 for file in (".", "ledger", "guest.sock", "grant")
        ]

    assert modes("open") == [1, 6, 6, 4]
    assert modes("closed") == [0, 0, 0, 4]


def test_only_its_names_and_memo_can_change(tranche):
    pod = {"name": "web-0", "processMemory": "1Gi"}
    applied(tranche, partition("claim", "2Gi", pod=pod), partition("plain", "1Gi"))
    changed = pod | {"name": "web-1", "container": "main", "memo": '{"a": 1}'}
    applied(tranche, partition("claim", "2Gi", pod=changed))
    assert tranche.get("partitions", "claim")[0]["spec"]["pod"] == changed
    for wrong in (partition("claim", "2Gi", pod={"name": "web-1"}), partition("plain", "1Gi", pod=pod)):
        result = apply(tranche, wrong)
        assert (result.returncode, "not its pod" in result.stderr) == (1, True)
