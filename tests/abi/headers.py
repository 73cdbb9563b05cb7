"""NVIDIA's headers, Tranche's tables, and a way to ask the compiler the same questions about both."""

import functools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

SRC = Path(__file__).parents[2] / "src"
COMPILER = os.environ.get("CXX", "g++")

OURS = """
#include "abi/nvml_types.h"
#include "sim/cuda/types.h"
using namespace tranche::sim;
"""

# With these macros the headers declare every version and variant under its own symbol's name.
THEIRS = """
#define __CUDA_API_VERSION_INTERNAL
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <cuda.h>
#include <cudaTypedefs.h>
#include <nvml.h>
"""

SHAPES = """
#include <cstddef>
#include <iostream>
#include <string>
#include <type_traits>
template <typename T> std::string kind() {
  if constexpr (std::is_pointer_v<T>) return " pointer";
  else return (std::is_class_v<T> ? " struct" : " number") + std::to_string(sizeof(T));
}
template <typename R, typename... A> std::string shape(R (*)(A...)) { return (kind<R>() + ... + kind<A>()); }
template <typename F> std::string shape() { return shape(static_cast<std::decay_t<F>>(nullptr)); }
"""


class Row(NamedTuple):
    symbol: str
    parameters: str
    hooked: bool


@functools.cache
def include_flags():
    places = [place for entry in sys.path for place in sorted(Path(entry).glob("nvidia/cu[0-9]*/include"))]
    for place in [*places, Path("/usr/local/cuda/include")]:
        complete = all((place / name).exists() for name in ("cuda.h", "cudaTypedefs.h", "nvml.h"))
        if complete and re.search(r"#define CUDA_VERSION 1[3-9]", (place / "cuda.h").read_text()):
            return [f"-I{SRC}", f"-isystem{place}"]
    pytest.skip("needs the headers of CUDA 13: pip install nvidia-cuda-runtime nvidia-nvml-dev")


def compile_text(source, *arguments):
    command = [COMPILER, "-std=c++20", "-w", *arguments, "-xc++", "-"]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    assert result.returncode == 0, "\n".join(line for line in result.stderr.splitlines() if "error" in line)
    return result.stdout


def evaluate(prelude, expressions):
    """The printed value of each C++ expression, under the same key."""
    body = "".join(f"std::cout << ({expression}) << '\\n';\n" for expression in expressions.values())
    with tempfile.TemporaryDirectory() as directory:
        program = f"{directory}/probe"
        compile_text(f"{SHAPES}{prelude}int main() {{\n{body}}}", *include_flags(), "-o", program)
        return dict(zip(expressions, subprocess.check_output(program, text=True).splitlines(), strict=True))


@functools.cache
def their_text():
    return " ".join(compile_text(THEIRS, *include_flags(), "-E", "-P").split())


@functools.cache
def rows(table):
    """The rows of TRANCHE_CUDA or TRANCHE_NVML, as the preprocessor expands them."""
    source = f"""
    #define {table}
    #define TRANCHE_CALL(Result, symbol, ...) call symbol(__VA_ARGS__);
    #define TRANCHE_HOOK(Result, handler, symbol, per_thread, ...) hook symbol(__VA_ARGS__);
    #include "abi/calls.def"
    """
    found = re.findall(r"(call|hook) (\w+)\((.*?)\);", compile_text(source, f"-I{SRC}", "-E", "-P"), re.S)
    return [Row(symbol, parameters, kind == "hook") for kind, symbol, parameters in found]


def base_name(symbol):
    return symbol.split("_")[0]
