"""A reader's shell, in a directory that has the programs which the manual supposes them to have."""

import contextlib
import os
import re
import signal
import subprocess
import sys

from docs.manual import ROOT
from support.gateway import PROGRAM as ENGINE
from support.tranche import BUILD_DIR, eventually, free_port

# A program ends by itself unless the reader has put it in the background.
PYTHON = """#!/bin/sh
[ -z "$STAYS" ] || exec tranche-demo 256
exec {python} -I -c 'from cuda.bindings import driver as cu; assert cu.cuInit(0) == (0,)'
"""
VLLM = """#!/bin/sh
[ -z "$PORT" ] || exec {python} -I {engine} "$PORT" vllm
"""
END = "-- the command ended with "


def furnish(directory):
    """Returns the PATH that goes with it."""
    (directory / "bin").mkdir()
    for name, script in [("python", PYTHON), ("vllm", VLLM)]:
        (directory / "bin" / name).write_text(script.format(python=sys.executable, engine=ENGINE))
        (directory / "bin" / name).chmod(0o755)
    for name, target in [("build", BUILD_DIR), (".venv", sys.prefix), ("examples", ROOT / "examples")]:
        (directory / name).symlink_to(target)
    return f"{directory}/bin:{BUILD_DIR}/bin:{sys.prefix}/bin:/usr/bin:/bin"


class Shell:
    def __init__(self, tranche, directory):
        self.tranche, self.directory = tranche, directory
        self.port = free_port()
        # The manual's hosts and ports become this machine's.
        self.instead = {r"(0\.0\.0\.0|127\.0\.0\.1|gpu1\.example):8470": f"127.0.0.1:{self.port}"}
        tranche.env |= {"PATH": furnish(directory), "HOME": str(directory), "TMPDIR": str(directory)}
        self._log = directory / "terminal.log"
        with self._log.open("a") as log:
            self._bash = subprocess.Popen(
                ["bash", "--norc", "-o", "pipefail"],
                env=tranche.env | {"PYTHONPATH": str(ROOT), "no_proxy": "*"},
                cwd=directory,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                text=True,
                start_new_session=True,
            )

    def type(self, command):
        """Returns all that was printed until it ended well, or for a `run` in the background, had got going."""
        for pattern, replacement in self.instead.items():
            command = re.sub(pattern, replacement, command)
        behind, start = command.endswith("&"), len(self._log.read_text())
        working = self._working() if behind and "tranche run" in command else None
        prefix = "STAYS=1 " if behind or " --stop " in command else ""
        print(f'{{ {prefix}{command}\n}} </dev/null; echo "{END}$?"', file=self._bash.stdin, flush=True)

        def printed():
            return self._log.read_text()[start:]

        eventually(lambda: re.search(f"{END}\\d+\n", printed()) or self._bash.poll() is not None, 240)
        status = re.search(f"{END}(\\d+)\n", printed())
        assert status and status[1] == "0", f"{command}\n{printed()}"
        if working is not None:
            eventually(lambda: self._working() > working)
        return printed().replace(status[0], "")

    def _working(self):
        return self._log.read_text().count("and is working")

    def close(self):
        self.tranche.cli("shutdown")
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._bash.pid, signal.SIGTERM)
        self._bash.communicate(timeout=60)
