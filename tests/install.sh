#!/usr/bin/env bash
# Installs the package as users do, in a new environment, and trains and predicts with each install.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT
cd "$place"
python3 -m venv env
install() { env/bin/pip install --quiet --constraint "$root/constraints.txt" "$@"; }
again() { install --force-reinstall --no-deps --no-cache-dir "$@"; }

use() {
  env/bin/partwhole info | grep "^kernels *$2"
  env/bin/partwhole train capsnet mnist-mini --steps 20 --backend "$3" --out "$1" --no-report 2>"$1.log"
  env/bin/partwhole predict "$1" mnist-mini --out "$1.csv"
  env/bin/partwhole predict capsnet-mnist mnist-mini --out "$1-bundled.csv"
}

install "$(ls -t "$root"/dist/*.whl | head -1)"
use wheel fused fused
env/bin/partwhole report wheel

again "git+file://$root"
use git fused fused

CC=/nonexistent CXX=/nonexistent again "$(ls -t "$root"/dist/*.tar.gz | head -1)"
use plain none auto
grep "slower reference" plain.log
echo "All three installs work."
