"""`--compute-limit` confines kernels to a share of the SMs, as the kernels themselves see it."""

import pytest

pytestmark = pytest.mark.gpu

# Shares round to groups of SMs, which are at most this large.
GROUP_SMS = 8


def test_limited_partitions_run_on_disjoint_shares_of_the_sms(cuda_program, run_together, fences, tmp_path):
    command = [*cuda_program("sm_ids.cu"), str(tmp_path), "3"]
    limited = (["--memory", "2Gi", "--compute-limit", "40%"], command)
    with fences(exclusive=True):
        reports = run_together({"native": (None, command), "first": limited, "second": limited})

    native = reports.pop("native")
    for name, routes in reports.items():
        for route, sms in routes.items():
            share = 0.4 * len(native[route])
            assert max(0, share - GROUP_SMS) < len(sms) <= share, f"{name} partition, {route}"
    first, second = (set().union(*routes.values()) for routes in reports.values())
    assert max(len(first), len(second)) <= 0.4 * len(set().union(*native.values()))
    assert not first & second
