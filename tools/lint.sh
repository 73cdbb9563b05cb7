#!/bin/sh
# Runs every static check. Usage: tools/lint.sh BUILD_DIR VENV_DIR
set -eu
build=$1
venv=$2

git ls-files '*.h' '*.cpp' '*.cu' | xargs clang-format --dry-run --Werror
"$venv/bin/ruff" check
"$venv/bin/ruff" format --check
"$venv/bin/mypy"
"$venv/bin/python" tools/check_layers.py src

# Largest first, so that no core is left waiting for one slow file at the end.
git ls-files '*.cpp' | xargs ls -S |
  xargs -P "$(nproc)" -n 1 clang-tidy -p "$build" --quiet
echo "lint: clean"
