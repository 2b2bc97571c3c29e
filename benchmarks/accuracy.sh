#!/usr/bin/env bash
# The runs behind the published accuracies: about three hours.
# Give the folder that holds modelnet10.npz and modelnet40.npz, and Omniglot's folder of alphabets.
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

export OMP_NUM_THREADS=1
for transform in shift affine; do
  partwhole train tae mnist --model.transform "$transform" --minutes 5
done
partwhole train tae solids --model.transform viewpoint --minutes 5
partwhole train aet cifar10 --minutes 20
partwhole train point2spatialcapsule "$1/modelnet10.npz" --minutes 10
partwhole train point2spatialcapsule "$1/modelnet40.npz" --minutes 30
partwhole train point2spatialcapsule solid-parts --model.task segment --minutes 5
partwhole train capsnet "$2" --data.class-depth 2 --minutes 5
