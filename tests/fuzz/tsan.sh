#!/bin/sh
# Runs the concurrent parts of a build with ThreadSanitizer, and fails on a report from any process.
# Usage: tests/fuzz/tsan.sh BUILD_DIR VENV_DIR [pytest's arguments, in place of the chosen files]
set -eu
build=$(realpath "$1")
venv=$2
shift 2
[ $# -gt 0 ] || set -- \
  tests/daemon/test_api.py tests/daemon/test_audit.py tests/daemon/test_elastic.py tests/daemon/test_engines.py \
  tests/daemon/test_faults.py tests/daemon/test_garbage.py tests/daemon/test_mig_tier.py tests/daemon/test_mps.py \
  tests/daemon/test_overcommit.py tests/daemon/test_queue.py tests/daemon/test_stream.py tests/daemon/test_tcp.py \
  tests/daemon/test_tokens.py tests/daemon/test_watchdog.py tests/gateway/test_lifecycle.py tests/gateway/test_sleep.py \
  tests/telemetry/test_autosizing.py tests/telemetry/test_metrics.py

# Under root, the gateway writes there as another account.
reports=$build/tsan
rm -rf "$reports"
mkdir -m 1777 "$reports"

status=0
ctest --test-dir "$build" --output-on-failure --no-tests=error -R '^(control|guest|host|store|telemetry)$' || status=1
# These bound a process's memory. The sanitizer's allocator takes more, and ignores malloc_trim.
bounds='does_not_read_holds_the_engine_back or gives_back_the_memory_in_which_it_read'
TRANCHE_BUILD_DIR=$build "$venv/bin/pytest" -n "${JOBS:-1}" -k "not ($bounds)" "$@" || status=1

if [ -n "$(ls "$reports")" ]; then
  cat "$reports"/*
  echo "tsan: $(find "$reports" -type f | wc -l) processes have reports in $reports" >&2
  exit 1
fi
[ $status != 0 ] || echo "tsan: no reports"
exit $status
