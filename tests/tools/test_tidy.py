import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CLANG_TIDY = os.environ.get("TRANCHE_CLANG_TIDY") or shutil.which("clang-tidy-22") or "clang-tidy"

pytestmark = pytest.mark.skipif(not shutil.which(CLANG_TIDY), reason="needs clang-tidy, which `make lint` installs")

HALF = "double half(int n) { return n / 2 * 1.0; }\n"
COPY = "struct Big { Big(const Big&); int n; };\nint count(Big big) { return big.n; }\n"
NULL = "int read() {\n  int* p = nullptr;\n  return *p;\n}\n"


@pytest.fixture
def tidy(tmp_path):
    def run(files, *paths, flags=None, unbuilt=()):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        commands = [
            {
                "directory": str(tmp_path / "build"),
                "command": f"c++ -I{tmp_path}/src {(flags or {}).get(name, '')} -o {name}.o -c {tmp_path / name}",
                "file": str(tmp_path / name),
            }
            for name in files
            if name.endswith((".cpp", ".cxx")) and name not in unbuilt
        ]
        (tmp_path / "build").mkdir(exist_ok=True)
        (tmp_path / "build/compile_commands.json").write_text(json.dumps(commands))
        shutil.copy(ROOT / ".clang-tidy", tmp_path)
        subprocess.run("git init -q && git add .", shell=True, cwd=tmp_path, check=True)
        result = subprocess.run(
            [sys.executable, ROOT / "tools/tidy.py", "-v", "-j1", "--clang-tidy", CLANG_TIDY, *paths],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        result.units = sorted(re.findall(r"^unit: (.*)", result.stdout, re.MULTILINE))
        finding = rf"^{re.escape(str(tmp_path))}/(\S+:\d+):\d+: error: .*\[([^],]+)"
        result.findings = set(re.findall(finding, result.stdout, re.MULTILINE))
        return result

    return run


def test_files_merge_unless_they_clash_or_differ_in_flags(tidy):
    result = tidy(
        {
            "src/a.cpp": "namespace { int n; }\n#define LOCAL 1\n",
            "src/b.cpp": "namespace { int n; }\n",
            "src/c.cpp": "int LOCAL;\nint main() {}\n",
            "src/d.cpp": "int main() {}\n",
            "src/e.cpp": "int e = OWN;\n",
        },
        flags={"src/c.cpp": "-O2 -fPIC -include /build/cmake_pch.hxx", "src/e.cpp": "-DOWN=1"},
    )
    assert result.units == ["src/a.cpp src/c.cpp", "src/b.cpp src/d.cpp", "src/e.cpp"]
    assert result.returncode == 0, result.stdout


def test_a_clash_that_no_name_foretells_hides_no_finding(tidy):
    files = {"src/a.h": "#pragma once\n#define OWN() static int n = 0\n", "src/c.cpp": HALF}
    files |= {"src/a.cpp": '#include "a.h"\nOWN();\n' + NULL, "src/b.cpp": '#include "a.h"\nOWN();\n' + COPY}
    result = tidy(files)
    assert result.units == ["src/a.cpp src/c.cpp", "src/b.cpp"]
    assert result.findings == {
        ("src/a.cpp:5", "clang-analyzer-core.NullDereference"),
        ("src/b.cpp:4", "performance-unnecessary-value-param"),
        ("src/c.cpp:1", "bugprone-integer-division"),
    }


def test_a_source_that_the_build_merges_keeps_its_own_flags(tidy, tmp_path):
    unit = "build/Unity/unity_0_cxx.cxx"
    files = {"src/a.cpp": "", "src/b.cpp": "int b = OWN;\n", unit: f'#include "{tmp_path}/src/b.cpp"\n'}
    result = tidy(files, flags={unit: "-DOWN=1"}, unbuilt=["src/b.cpp"])
    assert (result.returncode, result.units) == (0, ["src/a.cpp", "src/b.cpp"])


@pytest.mark.parametrize("file", ["src/b.cpp", "src/b.h", "tests/b_test.cpp"])
def test_findings_in_a_merged_unit_name_their_own_file_and_line(tidy, file):
    files = {"src/a.cpp": '#include "b.h"\n', "src/b.h": "", "src/b.cpp": "", "tests/b_test.cpp": ""}
    files[file] = HALF + COPY + NULL
    if file.endswith(".h"):  # the analyzer enters a header only from a caller
        files["src/a.cpp"] += "int call() { return read(); }\n"
    result = tidy(files)
    assert len(result.units) == 1
    assert result.findings == {
        (f"{file}:1", "bugprone-integer-division"),
        (f"{file}:3", "performance-unnecessary-value-param"),
        (f"{file}:6", "clang-analyzer-core.NullDereference"),
    }
    assert result.returncode == 1


def test_a_caller_in_the_same_unit_hides_no_path(tidy):
    result = tidy(
        {
            "src/a.cpp": "int ratio(int n) { if (n) return 1; return 1 / n; }\n",
            "src/b.cpp": "int ratio(int);\nint call() { return ratio(1); }\n",
        }
    )
    assert result.units == ["src/a.cpp src/b.cpp"]
    assert result.findings == {("src/a.cpp:1", "clang-analyzer-core.DivideZero")}


def test_what_the_analyzer_finds_does_not_depend_on_the_grouping(tidy):
    result = tidy(
        {"src/a.cpp": "int zero() { return 0; }\n", "src/b.cpp": "int zero();\nint call() { return 1 / zero(); }\n"}
    )
    assert (result.returncode, result.units) == (0, ["src/a.cpp src/b.cpp"])


def test_a_using_declaration_that_only_another_file_uses_is_found(tidy):
    declared = '#include "a.h"\nusing n::f;\n'
    result = tidy(
        {
            "src/a.h": "#pragma once\nnamespace n { void f(); }\n",
            "src/a.cpp": declared,
            "src/b.cpp": declared + "void g() { f(); }\n",
        }
    )
    assert result.units == ["src/a.cpp src/b.cpp"]
    assert result.findings == {("src/a.cpp:2", "misc-unused-using-decls")}
    assert re.findall(r"^usings: (.*)", result.stdout, re.MULTILINE) == ["src/a.cpp"]
    assert result.returncode == 1


def test_files_that_do_not_compile_or_that_no_target_builds_are_reported(tidy):
    files = {"src/a.cpp": "int a = missing;\n", "src/b.cpp": "", "src/c.cpp": "", "src/d.cpp": HALF}
    result = tidy(files, unbuilt=["src/d.cpp"])
    assert result.findings == {("src/a.cpp:1", "clang-diagnostic-error"), ("src/d.cpp:1", "bugprone-integer-division")}
    assert result.returncode == 1


def test_paths_narrow_the_run(tidy):
    files = {"src/x/a.h": "", "src/a.cpp": '#include "x/a.h"\n', "src/b.cpp": HALF, "tests/c.cpp": ""}
    result = tidy(files, "src/x/a.h", "tests")
    assert (result.returncode, result.units) == (0, ["src/a.cpp tests/c.cpp"])
    result = tidy(files, "src/typo.cpp")
    assert result.returncode == 1
    assert "src/typo.cpp is not a tracked .cpp file" in result.stderr
