#!/usr/bin/env bash
# The runs behind the published accuracies: about 65 minutes, on a quiet machine.
set -euo pipefail

partwhole train capsnet mnist-mini --minutes 1
for data in mnist fashion-mnist; do
  partwhole train capsnet "$data" --minutes 5
done
for seed in 0 1 2; do
  partwhole train scae mnist --minutes 10 --seed "$seed"
done
OMP_NUM_THREADS=1 partwhole train scae fashion-mnist --minutes 10
OMP_NUM_THREADS=1 partwhole train ccae constellations --minutes 10
