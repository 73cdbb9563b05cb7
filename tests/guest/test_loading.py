"""The guest library is reached by every route, and is harmless to everything else in the process."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.tranche import BUILD_DIR, GUEST_LIBRARY, clean_env

PROGRAMS = BUILD_DIR / "test-bin"
CAPPED = {"dlerror": "0", "init": "0", "small": "0", "large": "2"}
ROUTES = ["link", "dlsym", "default", "next", "next-from-library", "11.8", "12", "13"]


def output_of(command, env=None):
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def fields(text):
    return dict(line.split("=") for line in text.splitlines())


@pytest.mark.contract
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_to_the_driver_is_capped(pages, driver_env, route):
    assert fields(output_of([PROGRAMS / "reach", route], driver_env | pages.env)) == CAPPED


def test_the_same_request_succeeds_without_a_cap(driver_env):
    assert fields(output_of([PROGRAMS / "reach", "link"], driver_env))["large"] == "0"


@pytest.mark.contract
def test_lookups_get_the_version_and_stream_variant_that_they_ask_for(pages, driver_env):
    names = ["cuGetProcAddress", "cuCtxCreate", "cuLaunchKernel", "cuMemAllocAsync", "cuMemcpyHtoD", "cuDeviceGet"]
    command = [PROGRAMS / "reach", "symbols", *names, "cuGraphInstantiate", "cuGraphExecUpdate"]
    guest = fields(output_of(command, driver_env | pages.env))
    assert guest == fields(output_of(command, driver_env))
    assert guest["cuLaunchKernel/12000/2"] == "cuLaunchKernel_ptsz"
    assert (guest["cuCtxCreate/11080/1"], guest["cuCtxCreate/13000/1"]) == ("cuCtxCreate_v3", "cuCtxCreate_v4")


def test_existing_preload_keeps_working_beside_the_cap(tranche):
    env = {"LD_PRELOAD": str(PROGRAMS / "libtracer.so")}
    result = tranche.run("--memory", "2Gi", command=[PROGRAMS / "reach", "link"], env=env)
    assert fields(result.stdout) == CAPPED | {"traced": "1"}


@pytest.mark.parametrize("guest_first", [False, True])
def test_rtld_next_is_resolved_from_its_caller(guest_first):
    libraries = [str(PROGRAMS / "libtracer.so"), str(GUEST_LIBRARY)]
    env = clean_env() | {"LD_PRELOAD": " ".join(libraries[::-1] if guest_first else libraries)}
    assert output_of([sys.executable, "-c", "import os; print(os.getppid())"], env) == "4242\n"


def call_lookalikes():
    library = ctypes.CDLL(str(PROGRAMS / "libbystander.so"))
    return library.cuSomethingElse(), library.cuMemPoolDestroy()


def test_other_libraries_functions_are_left_alone(guest):
    assert guest.call(call_lookalikes) == [7, 8]


def probe_for_driver():
    return [hasattr(ctypes.CDLL(None), name) for name in ("cuInit", "nvmlDeviceGetCount_v2", "printf")]


def process_state():
    status = dict(line.split(":\t") for line in Path("/proc/self/status").read_text().splitlines() if ":\t" in line)
    return [status[key] for key in ("Umask", "Threads", "SigCgt", "SigBlk")], os.listdir("/proc/self/fd")


def test_program_without_cuda_sees_no_trace_of_the_library(pages, start_agent, tmp_path):
    unusual = tmp_path / "ünusual" / "renamed.so.7"
    unusual.parent.mkdir()
    shutil.copy(GUEST_LIBRARY, unusual)
    env = clean_env() | pages.env | {"LD_PRELOAD": str(unusual)}
    assert output_of(["sh", "-c", "echo one | cat"], env) == "one\n"
    with_guest, without = start_agent(env), start_agent(clean_env())
    assert with_guest.call(probe_for_driver) == [False, False, True]
    assert with_guest.call(process_state) == without.call(process_state)
    assert with_guest.stderr == ""


def test_library_needs_only_glibc_2_28_and_exports_only_its_hooks():
    needed = set(re.findall(r"NEEDED\s+(\S+)", output_of(["objdump", "-p", GUEST_LIBRARY])))
    assert {name for name in needed if not name.startswith("ld-linux")} == {
        "libc.so.6",
        "libdl.so.2",
        "libpthread.so.0",
    }
    symbols = output_of(["objdump", "-T", GUEST_LIBRARY])
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", symbols)) <= 28

    tables = "".join(path.read_text() for path in (Path(__file__).parents[2] / "src" / "abi").glob("*_calls.def"))
    hooks = {"dlsym", *re.findall(r"^HOOK(?:_PT)?\(\w+, (\w+)", tables, re.M)}
    hooks |= {f"{name}_{suffix}" for name, suffix in re.findall(r"^HOOK_PT\(\w+, (\w+), (\w+)", tables, re.M)}
    assert set(output_of(["nm", "-D", "--defined-only", "-j", GUEST_LIBRARY]).split()) == hooks


def test_library_loads_and_interposes_under_glibc_2_28(pages):
    if "TRANCHE_OLD_GLIBC" not in os.environ:
        pytest.skip("set TRANCHE_OLD_GLIBC to the root of a glibc 2.28 tree with its headers")
    root = Path(os.environ["TRANCHE_OLD_GLIBC"])
    (loader,) = (root / "lib64").glob("ld-linux*")
    program = pages.directory.parent / "old"
    source = Path(__file__).parent / "programs" / "old_glibc.cpp"
    paths = [f"-B{root}/usr/lib64", f"-L{root}/lib64", f"-Wl,--dynamic-linker={loader},-rpath={root}/lib64"]
    output_of(["gcc", f"--sysroot={root}", *paths, "-Wl,--disable-new-dtags", source, "-ldl", "-o", program])
    assert fields(output_of([program], clean_env() | pages.env)) == {
        "glibc": "2.28",
        "guest": "1",
        "next": "1",
        "driver": "0",
    }


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="needs musl-gcc: tools/install-packages.sh test")
def test_musl_child_runs_without_cuda_and_is_told_why(tranche, tmp_path):
    source = Path(__file__).parent / "programs" / "musl.c"
    program, driver = tmp_path / "on-musl", tmp_path / "libcuda.so.1"
    output_of(["musl-gcc", source, "-o", program])
    output_of(["musl-gcc", source, "-DDRIVER", "-shared", "-fPIC", "-o", driver])
    assert fields(output_of([program, driver])) == {"next": "1", "init": "0"}

    result = tranche.run("--memory", "1Gi", command=["env", program, driver])
    assert (result.returncode, fields(result.stdout)) == (0, {"next": "1", "init": "100"})
    assert "tranche: CUDA is off in on-musl because it is linked with musl" in result.stderr


def test_a_program_that_closes_the_ledger_is_told_so(tranche):
    program = (
        "import ctypes, os; driver = ctypes.CDLL('libcuda.so.1'); ctypes.CDLL('libnvidia-ml.so.1').nvmlInit_v2();"
        "ctypes.CDLL('libnvidia-ml.so.1').nvmlDeviceGetCount_v2(ctypes.byref(ctypes.c_uint()));"
        "[os.close(fd) for fd in range(3, 64) if os.path.realpath(f'/proc/self/fd/{fd}').endswith('/ledger')];"
        "print(driver.cuInit(0))"
    )
    result = tranche.run("--memory", "1Gi", command=[sys.executable, "-c", program])
    assert int(result.stdout) != 0
    assert "cannot lock its partition's ledger: Bad file descriptor" in result.stderr
