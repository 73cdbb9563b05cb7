"""Measures every published figure that needs a GPU, each with the settings that it was published with.

A step that has finished is skipped, so run it again to go on. The exit status is 1 if a step failed.
"""

import argparse
import ctypes
import hashlib
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from benchmarks.harness.process import REPOSITORY, BenchmarkError
from benchmarks.pieces import PIECES, cycles

Steps = Mapping[str, Sequence[str]]

SECONDS = {"alone": 4, "eager": 4, "readings": 6, "autosize": 6, "profiles": 4, "mixes": 4}
UNPUBLISHED = ("mixed",)  # `elastic` measures all that it does
PINNED = {"swap": (), "neighbour": (), "sleepers": (), "cycles": ("--arms", "llm")}  # once more, with suspendPinned
PINNED_GIB = 72
NEVER_SKIPPED = ("curve",)  # it may have been drawn from an `elastic` that failed half way
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
PR_SET_PDEATHSIG = 1


def steps(build: Path, out: Path) -> Steps:
    def module(name: str, *words: object) -> list[str]:
        return [sys.executable, "-m", name, *map(str, words)]

    def piece(name: str, directory: Path, *flags: object) -> list[str]:
        return module("benchmarks", name, *flags, "--tranche", build / "bin/tranche", "--out", directory)

    def test(name: str, path: str, *flags: str) -> list[str]:
        return module("pytest", "--gpu", "-m", "gpu or contract", path, *flags, f"--junitxml={out / name}.xml")

    found = {
        "cap": test("cap", "tests/guest/test_cap.py"),
        "moves": test("moves", "tests/gpu/test_moves.py"),
        "chaos": test("chaos", "tests/chaos/test_chaos.py::test_on_a_card", "-s"),
        "ferry": [str(build / "test-bin/ferry_rate"), "4"],
        "serving": module("benchmarks.serving", "--tranche", build / "bin/tranche", "--out", out / "serving"),
    }
    for name in PIECES:
        if name == "cycles":  # together, its programs slow each other
            found |= {f"cycles-{arm}": piece(name, out / f"cycles-{arm}", "--arms", arm) for arm in cycles.ARMS}
        elif not PIECES[name].simulated and name not in UNPUBLISHED:
            found[name] = piece(name, out, *(["--seconds", SECONDS[name]] if name in SECONDS else []))
    for name, flags in PINNED.items():
        found[f"{name}-pinned"] = piece(name, out / f"{name}-pinned", *flags, "--pinned-gib", PINNED_GIB)
    return found | {"curve": module("benchmarks.curve", out / "elastic.json", out / "curve.svg")}


def claim(out: Path, build: Path) -> bool:
    """Whether the directory is new, or has this build's results."""
    programs = [(build / path).read_bytes() for path in ("bin/tranche", "lib/libtranche.so")]
    digest, mark = hashlib.sha256(b"".join(programs)).hexdigest(), out / "build.sha256"
    out.mkdir(parents=True, exist_ok=True)
    if not mark.exists():
        mark.write_text(digest)
    return mark.read_text() == digest


def require_no_skips(junit: Path) -> None:
    """pytest calls it a success when a framework is missing."""
    if junit.exists() and (skipped := ElementTree.parse(junit).find(".//skipped")) is not None:
        raise BenchmarkError(f"a test was skipped: {skipped.text or skipped.get('message')}")


def leave(number: int, _frame: object) -> None:
    """Only once: `timeout` sends its signal twice, and the second must not end the wait for the step."""
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    sys.exit(128 + number)


def run_step(command: Sequence[str], output: IO[str], env: Mapping[str, str]) -> None:
    """However this process ends, the step gets one SIGINT, on which it keeps its results and stops its daemons."""
    prctl = ctypes.CDLL(None).prctl
    step = subprocess.Popen(
        command,
        stdout=output,
        env=env,
        cwd=REPOSITORY,
        start_new_session=True,
        preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGINT),
    )
    try:
        step.wait()
    except SystemExit:
        step.send_signal(signal.SIGINT)
        step.wait()
        raise
    if step.returncode != 0:
        raise BenchmarkError(f"ended with status {step.returncode}")


def run(chosen: Steps, out: Path, env: Mapping[str, str]) -> list[str]:
    """Returns the steps that failed. One failure does not cost the others their turn on the card."""
    failed = []
    for name, command in chosen.items():
        report, draft = out / f"{name}.txt", out / f"{name}.unfinished.txt"
        if name in NEVER_SKIPPED or not report.exists():
            print(f"{name}: {shlex.join(command)}", file=sys.stderr, flush=True)
            try:
                with draft.open("w") as output:
                    run_step(command, output, env)
                require_no_skips(out / f"{name}.xml")
                draft.replace(report)
            except (OSError, BenchmarkError) as error:
                print(f"{name}: {error}", file=sys.stderr)
                failed.append(name)
        print((draft if name in failed else report).read_text(), flush=True)
    return failed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m benchmarks.figures", description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help="default: all")
    parser.add_argument("--out", type=Path, default=REPOSITORY / "results/figures", metavar="DIR")
    parser.add_argument("--build", type=Path, default=REPOSITORY / "build", metavar="DIR")
    parser.add_argument("--list", action="store_true", help="print the steps, and run none")
    arguments = parser.parse_args()
    build, out = arguments.build.resolve(), arguments.out.resolve()
    known = steps(build, out)
    if unknown := [name for name in arguments.steps if name not in known]:
        parser.error(f"no step is called {unknown[0]}; choose from {', '.join(known)}")
    chosen = {name: known[name] for name in arguments.steps or known}
    if arguments.list:
        print("\n".join(f"{name:20} {shlex.join(command)}" for name, command in chosen.items()))
        return 0
    if not (build / "bin/tranche").is_file():
        parser.error(f"{build} has no bin/tranche; run make, or pass --build")
    if not claim(out, build):
        parser.error(f"{out} has the results of another build; move it aside, or pass another --out")
    for number in STOP_SIGNALS:
        signal.signal(number, leave)
    if failed := run(chosen, out, os.environ | {"TRANCHE_BUILD_DIR": str(build)}):
        print(f"failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
