#!/bin/sh
# Builds a target of the release before this one, from git's history, into DIRECTORY/build. The target `product` gives
# test_upgrade.py the old daemon as well as the old guest library. Usage: previous.sh DIRECTORY [TARGET]
set -eu
commit=$(cat "$(dirname "$0")/previous-commit")
if ! git cat-file -e "$commit" 2>/dev/null; then
  echo "This checkout lacks the commit $commit, so the test of upgrades will skip." >&2
  exit 0
fi
if [ "$(cat "$1/commit" 2>/dev/null)" != "$commit" ]; then
  rm -rf "$1/source" "$1/build"
  mkdir -p "$1/source"
  git archive "$commit" | tar -x -C "$1/source"
  cmake -S "$1/source" -B "$1/build" -G Ninja -DTRANCHE_TESTS=OFF >/dev/null
  echo "$commit" >"$1/commit"
fi
cmake --build "$1/build" --target "${2:-tranche_guest}"
