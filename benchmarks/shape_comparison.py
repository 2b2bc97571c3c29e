"""Any orientation by construction, against training on turned shapes, at equal time.

    python benchmarks/shape_comparison.py modelnet40.npz

Every test shape is turned at random. 200 other training shapes choose each run's checkpoint. No run
learns partial scans, which would only slow it here.
"""

import sys
import tempfile

import numpy as np
from shape_orientation import labels, turned

import partwhole as pw

MINUTES = {5: 1, 20: 2, None: 4}
"""By the number of shapes of each class, of which None is all."""
TURNING = {"model": {"scans": 0}, "data": {"augment": "turn"}}
ENTRANTS = {
    "any": ("point2spatialcapsule", {"model": {"orientation": "any", "scans": 0}}),
    "upright, on turned shapes": ("point2spatialcapsule", TURNING),
    "pointnet, on turned shapes": ("pointnet", TURNING),
}

if __name__ == "__main__":
    with np.load(sys.argv[1]) as file:
        x, y, test, truth = (file[key] for key in ("x_train", "y_train", "x_test", "y_test"))
    held, rest = np.split(np.random.default_rng(0).permutation(len(x)), [200])
    for each, minutes in MINUTES.items():
        kept = np.concatenate([rest[y[rest] == name][:each] for name in np.unique(y)])
        data = {"x_train": x[kept], "y_train": y[kept]}
        data |= {"x_val": turned(x[held], 1)[0], "y_val": y[held]}
        for name, (model, config) in ENTRANTS.items():
            options = {"minutes": minutes, "test": False, "report": False, "quiet": True}
            with tempfile.TemporaryDirectory() as out:
                run = pw.train(model, data, config=config, out=out, **options)
            right = labels(run, turned(test, 0)[0]) == truth
            print(f"{each or 'all'}  {name}: {right.mean():.1%} at step {run.step:,}", flush=True)
