"""Runs clang-tidy on the tracked sources, many to a translation unit.

For a small file, most of clang-tidy's time goes on the library headers, which a merged unit reads only once.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import merge

# From version 21 on, the checks pass over the library headers, which is most of their work. Debian 12 has 22.
PROGRAM = shutil.which("clang-tidy-22") or "clang-tidy"

# Larger units save little more, and leave one core working alone at the end.
MAX_UNIT_BYTES = 260_000

# The analyzer normally skips a function that it has inlined somewhere, and so would check it only with the arguments
# that the other files of its unit happen to pass.
ANALYZE_EVERY_FUNCTION = ("--extra-arg=-Xclang", "--extra-arg=-analyzer-inlining-mode=all")
MERGED = (*ANALYZE_EVERY_FUNCTION, "--extra-arg=-ferror-limit=0")
# The one enabled check that ignores included files. It reads only using-declarations at namespace scope, which
# clang-format leaves unindented.
ONLY_USINGS = ("--checks=-*,misc-unused-using-decls",)
USING = re.compile(r"^using\s+(?!namespace\b|enum\b)[^=;]+::([^;]+);", re.MULTILINE)

# Flags that shape only the machine code, and would keep many targets apart.
IRRELEVANT = re.compile(r"-c|-O\w?|-fPI[CE]|-foptimize-sibling-calls|-D\w+_EXPORTS")

DEFINE = re.compile(r"^\s*#\s*define\s+(\w+)", re.MULTILINE)
INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)
NAMESPACE = re.compile(r"^(?:using )?namespace ([\w:]+)", re.MULTILINE)
FINDING = re.compile(r"^(?=\S.*?:\d+:\d+: (?:error|warning): )", re.MULTILINE)
COMPILER_ERROR = "[clang-diagnostic-"
# These checks follow calls, so in a merged unit they say things that depend on which files happen to share it.
FOLLOWS_CALLS = re.compile(r"\[(clang-analyzer-|bugprone-exception-escape)")

Files = tuple[Path, ...]


@dataclass(frozen=True)
class Command:
    directory: str
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Unit:
    files: Files
    command: Command
    options: tuple[str, ...] = ()


def size(files: Sequence[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def read_commands(build: Path) -> dict[Path, list[Command]]:
    """Gives each source's commands, less the compiler, the input, the output and the precompiled header."""
    database = build / "compile_commands.json"
    if not database.exists():
        sys.exit(f"{database} does not exist; run `make configure`, or name the build directory with -p")
    commands: dict[Path, list[Command]] = {}
    for entry in json.loads(database.read_text()):
        words = shlex.split(entry["command"])[1:]
        for index, word in enumerate(words):
            if word.endswith("/cmake_pch.hxx"):  # clang cannot read what g++ makes of it
                del words[index - 1 : index + 1]
                break
        output = words.index("-o")
        del words[output : output + 2]
        flags = tuple(word for word in words if word != entry["file"] and not IRRELEVANT.fullmatch(word))
        file = Path(entry["directory"], entry["file"]).resolve()
        merged = INCLUDE.findall(file.read_text()) if file.match("Unity/unity_*") else []
        for source in [Path(name).resolve() for name in merged] or [file]:
            commands.setdefault(source, []).append(Command(entry["directory"], flags))
    return commands


def nearest(source: Path, built: list[Path]) -> Path:
    """Picks the neighbour that lends its flags to a source which no target builds."""
    return max(built, key=lambda file: len(Path(os.path.commonpath([source, file])).parts))


def select(sources: list[Path], paths: list[Path]) -> list[Path]:
    """Narrows the sources to those named, those under a named folder and those that include a named header."""
    chosen: set[Path] = set()
    for path in paths:
        whole = path.resolve()
        found = [
            source
            for source in sources
            if source.is_relative_to(whole) or any(map(whole.match, INCLUDE.findall(source.read_text())))
        ]
        if not found:
            sys.exit(f"{path} is not a tracked .cpp file, a folder with one or a header that one includes")
        chosen.update(found)
    return sorted(chosen)


def findings(output: str) -> list[str]:
    """Cuts clang-tidy's output into findings, each with its notes."""
    return [finding for finding in FINDING.split(output) if finding]


def mentioned(files: Files, finding: str) -> list[Path]:
    return [file for file in files if f"\n{file}:" in f"\n{finding}"]


def culprits(files: Files, output: str) -> set[Path]:
    """Blames each compiler error on the last of the files that it mentions."""
    return {file for error in findings(output) if COMPILER_ERROR in error for file in mentioned(files, error)[-1:]}


@cache
def namespaces(file: Path) -> set[str]:
    """Gives every namespace whose names the file can use unqualified, by its innermost name."""
    return {"", *(name for path in NAMESPACE.findall(file.read_text()) for name in path.split("::"))}


@cache
def meanings(source: merge.Source) -> dict[str, set[str]]:
    """Gives the names that the file declares, or takes unqualified from a header, each with its using-declaration."""
    used, near = merge.read(source.file).unqualified, namespaces(source.file)
    found: dict[str, set[str]] = {}
    for each in (*source.own, *(each for each in source.included if each.name in used and each.scope in near)):
        found.setdefault(each.name, set()).add(each.alias)
    return found


def may_clash(earlier: merge.Source, later: merge.Source) -> bool:
    """Guesses from their names whether two files fail to compile as one. A wrong guess costs only time."""
    theirs, near = meanings(later), namespaces(later.file)
    for each in earlier.own:
        if each.name in theirs and each.scope in near and (each.private or each.name == "main"):
            repeated = each.alias and theirs[each.name] == {each.alias}
            if not repeated:
                return True
    return False


def may_have_unused_using(file: Path) -> bool:
    return not merge.read(file).unqualified.issuperset(USING.findall(file.read_text()))


def unit_of(files: Sequence[Path], command: Command) -> Unit:
    return Unit(tuple(files), command, MERGED if len(files) > 1 else ())


def plan(root: Path, command: Command, files: Sequence[Path]) -> list[Unit]:
    """Puts each file in the first unit that has room, and no file with which it may clash."""
    groups: list[list[merge.Source]] = []
    for file in files:
        source = merge.load(file, (root / "src", root / "tests"))
        for group in groups:
            fits = size([each.file for each in (*group, source)]) <= MAX_UNIT_BYTES
            if fits and not any(may_clash(each, source) for each in group):
                group.append(source)
                break
        else:
            groups.append([source])
    units = [unit_of([source.file for source in group], command) for group in groups]
    merged = [file for unit in units if len(unit.files) > 1 for file in unit.files]
    return units + [Unit((file,), command, ONLY_USINGS) for file in merged if may_have_unused_using(file)]


@dataclass(frozen=True)
class Linter:
    program: str
    root: Path
    build: Path

    def run(self, unit: Unit) -> subprocess.CompletedProcess[str]:
        # The analyzer follows paths through included .cpp files only if their includer has this in its name.
        with tempfile.NamedTemporaryFile("w", dir=self.build, prefix="UnifiedSource-", suffix=".cpp") as merged:
            for file in unit.files:
                print(f'#include "{file}"  // NOLINT(bugprone-suspicious-include)', file=merged)
                for macro in sorted(set(DEFINE.findall(file.read_text()))):
                    print(f"#undef {macro}", file=merged)
            merged.flush()
            source = merged.name if len(unit.files) > 1 else str(unit.files[0])
            config = f"--config-file={self.root / '.clang-tidy'}"
            return subprocess.run(
                [self.program, "--quiet", config, *unit.options, source, "--", *unit.command.flags],
                cwd=unit.command.directory,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )

    def lint(self, unit: Unit) -> dict[Unit, list[str]]:
        """Gives the findings of the unit, or of its parts if its files turn out not to compile as one."""
        result = self.run(unit)
        if len(unit.files) == 1 or COMPILER_ERROR not in result.stdout:
            return {unit: self.judge(unit, result)}
        blamed = culprits(unit.files, result.stdout)
        if not blamed or blamed == set(unit.files):
            blamed = set(unit.files[len(unit.files) // 2 :])
        kept = [file for file in unit.files if file not in blamed]
        moved = [file for file in unit.files if file in blamed]
        return self.lint(unit_of(kept, unit.command)) | self.lint(unit_of(moved, unit.command))

    def judge(self, unit: Unit, result: subprocess.CompletedProcess[str]) -> list[str]:
        """Gives the findings, which are none if the unit is clean."""
        if result.returncode == 0:
            return []
        if result.returncode != 1 or not FINDING.search(result.stdout):
            return [f"{result.stdout}{self.program} ended with status {result.returncode} on {self.names(unit)}\n"]
        found = []
        doubted: set[Path] = set()
        for finding in findings(result.stdout):
            if len(unit.files) > 1 and FOLLOWS_CALLS.search(finding) and (files := mentioned(unit.files, finding)):
                doubted.update(files)
            else:
                found.append(finding)
        alone = [unit_of([file], unit.command) for file in sorted(doubted)]
        return found + [finding for each in alone for finding in self.judge(each, self.run(each))]

    def names(self, unit: Unit) -> str:
        return " ".join(str(file.relative_to(self.root)) for file in unit.files)


def git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="sources, folders or headers (default: every source)")
    parser.add_argument("-p", "--build", type=Path, default=Path("build"), help="the build directory")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)), help="processes at a time")
    parser.add_argument("-v", "--verbose", action="store_true", help="name the files of each unit")
    parser.add_argument("--clang-tidy", default=PROGRAM, help="the program to run")
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")

    root = Path(git("rev-parse", "--show-toplevel").strip())
    tracked = [root / name for name in git("-C", str(root), "ls-files", "-z", "*.cpp").split("\0") if name]
    sources = select([file for file in tracked if file.exists()], arguments.paths or [root])
    linter = Linter(arguments.clang_tidy, root, arguments.build.resolve())
    commands = read_commands(linter.build)
    alike: dict[Command, list[Path]] = {}
    built = [file for file in tracked if file in commands]
    if not built:
        sys.exit(f"{linter.build} builds no source of {root}; name this tree's build directory with -p")
    for source in sources:
        for command in dict.fromkeys(commands.get(source) or commands[nearest(source, built)]):
            alike.setdefault(command, []).append(source)

    units = [unit for command, files in alike.items() for unit in plan(root, command, files)]
    # Largest first, so that no core is left waiting for one slow unit at the end.
    units.sort(key=lambda unit: (unit.options == ONLY_USINGS, -size(unit.files)))
    reported: set[str] = set()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for unit, found in (part for parts in pool.map(linter.lint, units) for part in parts.items()):
            if arguments.verbose:
                print("usings:" if unit.options == ONLY_USINGS else "unit:", linter.names(unit), flush=True)
            for finding in found:
                if finding not in reported:
                    reported.add(finding)
                    print(finding, end="", flush=True)
    return 1 if reported else 0


if __name__ == "__main__":
    sys.exit(main())
