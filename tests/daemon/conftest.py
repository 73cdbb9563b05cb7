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
