"""A process that runs functions on a test's behalf, so that the test can use CUDA from inside a partition.

`agent.call(function, *args)` imports the function's file in the agent and calls it there. Arguments and results
travel as JSON. Run as a program, this file is the agent.
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path


class AgentError(Exception):
    pass


class Agent:
    def __init__(self, process, errors):
        self.process = process
        self._errors = errors
        self.pid = self.receive()

    @classmethod
    def start(cls, prefix, env):
        errors = tempfile.TemporaryFile("a+")  # noqa: SIM115 - closed in close()
        command = [*prefix, sys.executable, "-P", __file__]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
        return cls(subprocess.Popen(command, env=env, text=True, **pipes), errors)

    @property
    def stderr(self):
        return os.pread(self._errors.fileno(), 1 << 20, 0).decode(errors="replace")

    def send(self, function, *args):
        print(json.dumps([function.__code__.co_filename, function.__name__, args]), file=self.process.stdin, flush=True)

    def receive(self):
        line = self.process.stdout.readline()
        if not line:
            raise AgentError(f"the agent ended with status {self.process.wait()}:\n{self.stderr}")
        reply = json.loads(line)
        if "error" in reply:
            raise AgentError(reply["error"] + self.stderr)
        return reply["value"]

    def call(self, function, *args):
        self.send(function, *args)
        return self.receive()

    def close(self):
        """Ends the agent's input, on which it exits, and returns its status."""
        if not self.process.stdout.closed:
            try:
                self.process.communicate(timeout=30)
            except subprocess.TimeoutExpired:
                self.process.kill()
                raise
            finally:
                self._errors.close()
        return self.process.returncode


def module_at(path):
    root = Path(__file__).parents[1]
    name = ".".join(Path(path).relative_to(root).with_suffix("").parts)
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def serve():
    sys.path.insert(0, str(Path(__file__).parents[1]))
    print(json.dumps({"value": os.getpid()}), flush=True)
    for line in sys.stdin:
        path, name, args = json.loads(line)
        try:
            reply = json.dumps({"value": getattr(module_at(path), name)(*args)})
        except Exception:
            reply = json.dumps({"error": traceback.format_exc()})
        print(reply, flush=True)


if __name__ == "__main__":
    serve()
