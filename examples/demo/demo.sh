#!/usr/bin/env bash
# Two partitions at work, a third program stopped by its cap, and who uses what. Usage: demo.sh BIN_DIR
set -euo pipefail
PATH=$(realpath "$1"):$PATH

# A daemon of its own, so that the demonstration disturbs none that is running.
work=$(mktemp -d /tmp/tranche-demo.XXXXXX)
export TRANCHE_STATE_DIR=$work/state
trap 'tranche shutdown >/dev/null 2>&1; wait; rm -rf "$work"' EXIT

if [ -n "${TRANCHE_SIMULATE:-}" ]; then
  echo "Using the simulated GPU ($TRANCHE_SIMULATE), as TRANCHE_SIMULATE asks."
elif card=$(nvidia-smi -L 2>/dev/null) && [[ $card == GPU* ]]; then
  echo "Using the real GPU."
else
  echo "There is no NVIDIA GPU here, so this uses the simulated one (an H100)."
  export TRANCHE_SIMULATE=h100
fi

show() { printf '\n$ %s\n' "$*"; }

# Starts a partition in the background, and waits for its program's first line.
start() {
  show tranche run "$@" '&'
  mkfifo "$work/line"
  tranche run "$@" >"$work/line" &
  read -r line <"$work/line"
  rm "$work/line"
  echo "$line"
  [[ $line == *working ]]
}

start --name chat --memory 3Gi --priority latency -- tranche-demo 2048
start --name train --memory 2Gi --priority batch --compute-limit 40% -- tranche-demo 1024

greedy=(tranche run --name greedy --memory 1536Mi -- tranche-demo 8192)
show "${greedy[@]}"
"${greedy[@]}" | tee "$work/greedy" || true
grep -q CUDA_ERROR_OUT_OF_MEMORY "$work/greedy"

sleep 1 # SM activity is an average over time
for kind in partitions gpus; do
  show tranche get $kind
  tranche get $kind
done
