"""The tables of calls against NVIDIA's prototypes."""

import fnmatch
import re
import tomllib
from pathlib import Path

import pytest

from abi.headers import OURS, THEIRS, base_name, evaluate, rows, their_text

RISKY_NAME = re.compile(
    r"Alloc(?!ation)|Free|Launch|Memcpy|Memset|Trim|Ipc\w*Mem|Multicast|ExternalMemory"
    r"|^cuMem(Create|Release|Map|Unmap|Import|Pool(Create|Destroy|Import))"
    r"|Ctx(Create|Destroy|Attach|Detach|Retain|Release|Reset$)|Array(3D)?(Create|Destroy)"
    r"|(Module|Library)(Load|Unload)|GraphInstantiate"
)
RISKY_PARAMETER = re.compile(r"\b(CUstream|CUgraphExec) \w")


@pytest.mark.parametrize(("table", "result"), [("TRANCHE_CUDA", "CUresult"), ("TRANCHE_NVML", "nvmlReturn_t")])
def test_every_row_has_nvidias_parameters(table, result):
    assert rows(table)
    ours = evaluate(OURS, {row.symbol: f"shape<{result}({row.parameters})>()" for row in rows(table)})
    assert ours == evaluate(THEIRS, {row.symbol: f"shape<decltype({row.symbol})>()" for row in rows(table)})


def unhooked_risky_calls():
    hooked = {row.symbol for row in rows("TRANCHE_CUDA") if row.hooked}
    prototypes = dict(re.findall(r"CUresult (cu\w+)\s*\(([^)]*)\)", their_text()))
    assert hooked <= prototypes.keys()
    return {
        symbol
        for symbol, parameters in prototypes.items()
        if symbol not in hooked and (RISKY_NAME.search(base_name(symbol)) or RISKY_PARAMETER.search(parameters))
    }


def exceptions():
    groups = tomllib.loads((Path(__file__).parent / "not_hooked.toml").read_text())["group"]
    assert all(group["reason"] for group in groups)
    return [pattern for group in groups for pattern in group["symbols"]]


def test_every_call_that_allocates_launches_or_takes_a_stream_is_hooked_or_excused():
    calls = unhooked_risky_calls()
    excused = {symbol for pattern in exceptions() for symbol in fnmatch.filter(calls, pattern)}
    assert not calls - excused, f"hook these, or give a reason in not_hooked.toml: {sorted(calls - excused)}"


def test_every_exception_is_still_needed():
    calls = unhooked_risky_calls()
    assert [pattern for pattern in exceptions() if not fnmatch.filter(calls, pattern)] == []
