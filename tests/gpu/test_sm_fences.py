"""On the `mps` tier `--compute-limit` confines kernels to a share of the SMs, as the kernels themselves see it.

Under MPS each fence numbers its SMs from 0, so equal numbers prove nothing there. What shows that two fences are apart
is that both partitions can fill all of their SMs at the same moment.
"""

import pytest

pytestmark = pytest.mark.gpu

# Shares round to groups of SMs, which are at most this large.
GROUP_SMS = 8


@pytest.fixture
def run_pair(cuda_program, run_together, fences, tmp_path):
    """Returns the card's SM count, and what two partitions with the same limit report."""

    def run(percent):
        program = cuda_program("sm_ids.cu")
        flags = ["--memory", "2Gi", "--isolation", "mps", "--compute-limit", f"{percent}%"]
        limited = (flags, [*program, str(tmp_path / "pair"), "2"])
        with fences(exclusive=True):
            native = run_together({"native": (None, [*program, str(tmp_path / "native"), "1"])})["native"]
            reports = run_together({"first": limited, "second": limited})
        return len(native["held"]), *reports.values()

    return run


def test_limited_partitions_run_on_disjoint_shares_of_the_sms(run_pair):
    card, first, second = run_pair(40)
    for routes in (first, second):
        assert routes == dict.fromkeys(routes, routes["own stream"])
        assert 0.4 * card - GROUP_SMS < len(routes["held"]) <= 0.4 * card


def test_limits_that_do_not_fit_together_share_sms(run_pair):
    card, first, second = run_pair(70)
    assert len(first["held"]) + len(second["held"]) <= card < len(first["own stream"]) + len(second["own stream"])
