"""Builds the tests' image from this machine's own files, so that no registry is needed."""

import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from support.tranche import BUILD_DIR, GUEST_LIBRARY, SIM_DIR

IMAGE = "localhost/tranche-test"
OWN_LIBRARY = "/opt/own/libown.so"

MUSL_PROGRAM = """
#include <dlfcn.h>
#include <stdio.h>
int main(void) { return dlopen("libcuda.so.1", RTLD_NOW) ? 0 : (puts(dlerror()), 1); }
"""


def needed_by(path):
    listing = subprocess.run(["ldd", path], capture_output=True, text=True, check=True).stdout
    return re.findall(r"(/\S+) \(0x", listing)


def compiled(compiler, source, path, *flags):
    subprocess.run([compiler, "-x", "c", "-", "-o", path, *flags], input=source, text=True, check=True)
    return path


def build_image(directory):
    """Returns a tar file with glibc and a few programs, and with no ld.so.cache, driver or guest library."""
    files = {f"/bin/{name}": shutil.which(name) for name in ("sh", "env", "sleep", "cat")}
    files["/bin/probe"] = BUILD_DIR / "test-bin" / "container_probe"
    for user in [*files.values(), GUEST_LIBRARY, SIM_DIR / "libcuda.so.1", BUILD_DIR / "bin" / "tranche-demo"]:
        files |= {library: library for library in needed_by(user)}
    files[OWN_LIBRARY] = compiled("cc", "int own;", directory / "libown.so", "-shared")
    if shutil.which("musl-gcc"):
        files["/bin/musl-probe"] = compiled("musl-gcc", MUSL_PROGRAM, directory / "musl-probe")
        files |= {str(loader): loader for loader in Path("/lib").glob("ld-musl-*.so.1")}

    with tarfile.open(directory / "image.tar", "w", dereference=True) as tar:
        for inside, source in files.items():
            tar.add(source, inside)
    return directory / "image.tar"


def build_old_image(directory, sysroot):
    """Returns a tar file with only the glibc of `sysroot`, and /bin/old, which says what was loaded into it."""
    source = Path(__file__).parents[1] / "guest" / "programs" / "old_glibc.cpp"
    flags = [f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/lib64"]
    subprocess.run(["gcc", *flags, source, "-ldl", "-o", directory / "old"], check=True)
    (loader,) = (sysroot / "lib64").glob("ld-linux*")
    with tarfile.open(directory / "old.tar", "w", dereference=True) as tar:
        tar.add(directory / "old", "/bin/old")
        for name in (loader.name, "libc.so.6", "libdl.so.2", "libpthread.so.0"):
            tar.add(sysroot / "lib64" / name, f"/lib64/{name}")
    return directory / "old.tar"
