import errno
import os
import subprocess

import pytest


@pytest.fixture
def compile_c(short_dir):
    """Builds a small C program or library, and returns its path."""

    def build(name, source, *flags):
        path = short_dir / name
        subprocess.run(["cc", "-x", "c", "-", "-o", path, *flags], input=source, text=True, check=True)
        return path

    return build


@pytest.fixture
def small_disk(tranche):
    """Puts the state directory on a file system of its own, and returns a function that fills it."""
    tranche.state_dir.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m,mode=700", "tmpfs", tranche.state_dir]
    if subprocess.run(mount, capture_output=True).returncode != 0:
        pytest.skip("needs to mount a tmpfs")
    filler = tranche.state_dir / "filler"

    def fill():
        with filler.open("ab", buffering=0) as file, pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            while file.write(bytes(4096)):
                pass
        return filler

    yield fill
    filler.unlink(missing_ok=True)
    leaks = tranche.shut_down()
    subprocess.run(["umount", "--lazy", tranche.state_dir], check=True)
    assert leaks == []
