"""Point2SpatialCapsule with one thing changed, at equal steps, on a fifth of the training shapes.

python benchmarks/shape_ablation.py modelnet40.npz [STEPS]
"""

import sys
import tempfile

import numpy as np

import partwhole as pw

VARIANTS = {
    "default": {},
    "no shuffling": {"shuffle": False},
    "no spatial branch": {"spatial": False},
    "Gaussian mixture": {"assignment": "gaussian"},
    "max pooling": {"pooling": "max"},
    "three iterations": {"iterations": 3},
    "no context": {"blocks": 0},
    "no votes of centres": {"centre_votes": False},
    "no mixing or bending": {"mixing": 0, "bending": 0},
    "points for moments": {"local": "points"},
    "margin loss": {"loss": "margin", "reconstruction_weight": 0.005},
    "pointnet": {},
}

if __name__ == "__main__":
    with np.load(sys.argv[1]) as file:
        x, y = file["x_train"], file["y_train"]
    held = np.arange(len(x)) % 5 == 0
    # A few shapes choose the checkpoint, so that the held-out fifth chooses nothing.
    few = np.arange(len(x)) % 50 == 1
    data = {
        "x_train": x[~held & ~few],
        "y_train": y[~held & ~few],
        "x_val": x[few],
        "y_val": y[few],
    }
    data |= {"x_test": x[held], "y_test": y[held]}
    options = {"steps": int((sys.argv[2:] or [600])[0]), "report": False, "quiet": True}
    for name, change in VARIANTS.items():
        model = name if name == "pointnet" else "point2spatialcapsule"
        with tempfile.TemporaryDirectory() as out:
            scores = pw.train(model, data, config={"model": change}, out=out, **options).evaluate()
        keys = "count", "accuracy", "accuracy_low", "accuracy_high", "map"
        print(name, {key: round(scores[key], 4) for key in keys}, flush=True)
