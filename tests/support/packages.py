"""The three forms in which Tranche is installed, made from the build."""

import subprocess

from support.tranche import BUILD_DIR


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(prefix):
    output_of("cmake", "--install", BUILD_DIR, "--prefix", prefix)
    return prefix


def pack(generator, directory):
    """`generator` is DEB or TGZ."""
    output_of("cpack", "--config", BUILD_DIR / "CPackConfig.cmake", "-G", generator, "-B", directory)
    (package,) = directory.glob("tranche*")
    return package
