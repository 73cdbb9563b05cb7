#!/bin/bash
# Four runs of train.py side by side on one card, each with a quarter of its memory.
#SBATCH --gres=gpu:1
set -eu

TRANCHE_STATE_DIR=$(mktemp -d)
export TRANCHE_STATE_DIR
trap 'tranche shutdown && rm -r "$TRANCHE_STATE_DIR"' EXIT

runs=()
for seed in 1 2 3 4; do
  tranche run --name "seed-$seed" --memory 25% -- python train.py --seed "$seed" &
  runs+=($!)
done

status=0
for run in "${runs[@]}"; do wait "$run" || status=$?; done
exit $status
