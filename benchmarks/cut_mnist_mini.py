"""Cut the bundled mnist-mini from the published MNIST files."""

from pathlib import Path

import numpy as np

from partwhole.data.kinds.images import ImageKind
from partwhole.datasets import open_data

BUNDLED = Path(__file__).parents[1] / "src/partwhole/datasets/bundled/mnist-mini.npz"

if __name__ == "__main__":
    mnist = open_data("mnist", ImageKind)
    arrays = {}
    for part, per_digit in ("train", 500), ("test", 100):
        items = mnist.subset(mnist.indices(part)).items
        y = np.array([int(item.label) for item in items], np.uint8)
        rows = np.sort(np.concatenate([np.flatnonzero(y == d)[:per_digit] for d in range(10)]))
        arrays[f"x_{part}"] = np.stack([items[row].content for row in rows])
        arrays[f"y_{part}"] = y[rows]
    np.savez_compressed(BUNDLED, **arrays)
