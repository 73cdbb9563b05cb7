#!/bin/sh
# Fuzzes each target in turn, and prints a line for it. Usage: tests/fuzz/fuzz.sh BUILD_DIR SECONDS [TARGET...]
# The corpus stays in the build directory, so a later run carries on from it.
set -eu
fuzzer=$1/bin/tranche-fuzz
work=$1/fuzz
seconds=$2
shift 2
targets=${*:-$("$fuzzer")}
# Recording long stacks at each allocation is slow. A finding that is replayed has them.
export ASAN_OPTIONS=malloc_context_size=3 UBSAN_OPTIONS=print_stacktrace=1
# A target that crashes leaves its scratch directory behind.
TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT

mkdir -p "$work"
status=0
printf '%-16s %10s %7s\n' target executions edges
for target in $targets; do
  log=$work/$target.log
  # libFuzzer can deadlock while it reports that memory has run out.
  if timeout --foreground -s KILL $((seconds + 120)) "$fuzzer" "$target" "$work/$target" -max_total_time="$seconds" \
    -max_len=4096 -timeout=20 -artifact_prefix="$work/$target-" >"$log" 2>&1; then
    awk -v target="$target" '$2 == "DONE" { printf "%-16s %10s %7s\n", target, substr($1, 2), $4 }' "$log"
  else
    status=1
    echo "$target FAILED; see $log"
    grep -a -E -m 4 'what\(\)|runtime error|ERROR|Assertion|Test unit written' "$log" || true
  fi
done
exit $status
