"""A limit doesn't stall processes whose kernels wait for each other, or spoil a capture that one of them makes."""

import pytest

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("isolation", ["mps", "timeslice"])
def test_limited_ranks_meet_after_every_step(cuda_program, run_together, fences, record_property, isolation):
    command = cuda_program("ranks.cu")
    flags = ["--memory", "3Gi", "--isolation", isolation, "--compute-limit", "40%"]
    with fences(exclusive=False):
        reports = run_together({"unlimited": (None, command), "limited": (flags, command)})
    for name, report in reports.items():
        record_property(f"{name}_seconds", report.pop("seconds"))
    assert reports["limited"] == reports["unlimited"]
