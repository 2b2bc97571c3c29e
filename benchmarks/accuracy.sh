#!/usr/bin/env bash
# The runs behind the published accuracies: about five hours.
# Give the folder that holds modelnet40.npz and modelnet10.npz, Omniglot's folder of alphabets,
# GunPoint_TRAIN.txt, and the table that trec.py writes.
set -euo pipefail

for seed in 0 1 2; do
  partwhole train scae mnist --minutes 10 --seed "$seed"
done
OMP_NUM_THREADS=1 partwhole train scae fashion-mnist --minutes 10
OMP_NUM_THREADS=1 partwhole train ccae constellations --minutes 10

export OMP_NUM_THREADS=1
partwhole train capsnet mnist-mini --minutes 1
partwhole train capsnet mnist --minutes 5 --data.ink
partwhole train capsnet fashion-mnist --minutes 5
partwhole train capsnet multimnist --minutes 15
for model in capsnet cnn; do
  partwhole train "$model" mnist-affine --minutes 5
done
partwhole train capsnet "$3" --minutes 1 --model.encoder none
partwhole train efficient-capsnet mnist --minutes 10
partwhole train matrix-capsnet mnist --minutes 15
partwhole train text-capsnet "$4" --minutes 5 --model.encoder none
partwhole train scae mnist --minutes 10 --data.ink
for transform in shift affine; do
  partwhole train tae mnist --model.transform "$transform" --minutes 5
done
partwhole train tae solids --model.transform viewpoint --minutes 5
partwhole train aet cifar10 --minutes 20
OMP_NUM_THREADS=2 partwhole train point2spatialcapsule "$1/modelnet40.npz" --minutes 30
partwhole train point2spatialcapsule "$1/modelnet10.npz" --minutes 10
partwhole train point2spatialcapsule "$1/modelnet40.npz" --model.orientation any --minutes 30
partwhole train point2spatialcapsule solid-parts --model.task segment --model.orientation any --minutes 10
partwhole train capsnet "$2" --data.class-depth 2 --minutes 5
