"""Check that each published preset learns: a short real run beside the untrained model.

python benchmarks/presets.py [MODEL ...]

text-capsnet needs the trec.csv that benchmarks/trec.py writes.
"""

import json
import sys
import tempfile

import numpy as np
import torch

import partwhole as pw
from partwhole.datasets.named import NAMED

PUBLISHED = ("paper", "official")
SMALL_ALEXNET = {"steps": 40, "batch_size": 16, "config": {"data": {"size": 80}}}
FEW = {
    "few digits": ("mnist-mini", 700, 16),
    "few clothes": ("fashion-mnist", 2000, 12),
    "few solids": ("solid-parts", 200, None),
}
CHECKS = [
    ("capsnet", PUBLISHED, "mnist-mini", {"steps": 30, "batch_size": 16}),
    ("efficient-capsnet", ["paper"], "mnist-mini", {"steps": 100}),
    ("matrix-capsnet", ["paper"], "few digits", {"steps": 150, "batch_size": 8}),
    ("matrix-capsnet", ["paper-small"], "few digits", {"steps": 400, "batch_size": 16}),
    ("text-capsnet", ["paper", "paper-a"], "trec.csv", {"steps": 300, "batch_size": 16}),
    ("scae", PUBLISHED, "mnist-mini", {"steps": 200, "batch_size": 32}),
    ("pcae", PUBLISHED, "mnist-mini", {"steps": 200, "batch_size": 32}),
    ("ccae", PUBLISHED, "constellations", {"steps": 500}),
    ("tae", ["paper"], "mnist-mini", {"steps": 1000}),
    ("aet", PUBLISHED, "few clothes", {"steps": 300, "batch_size": 32, "lr": 0.05}),
    ("rotnet", ["paper"], "few digits", {"steps": 60, "batch_size": 8}),
    ("cnn", ["nin"], "few digits", {"steps": 60, "batch_size": 32}),
    ("aet", ["alexnet"], "few clothes", SMALL_ALEXNET | {"steps": 150, "batch_size": 32}),
    ("rotnet", ["alexnet"], "few digits", SMALL_ALEXNET | {"batch_size": 8, "lr": 0.002}),
    ("cnn", ["alexnet"], "few digits", SMALL_ALEXNET | {"lr": 0.002}),
    ("point2spatialcapsule", ["official"], "few solids", {"steps": 25, "batch_size": 8}),
]


def few(name):
    """Small sets of small items, for the networks that are slow on a CPU."""
    named, count, side = FEW[name]
    items = NAMED[named]()[:count]
    x = torch.from_numpy(np.stack([item.content for item in items]))
    if side:
        x = torch.nn.functional.adaptive_avg_pool2d(x[:, None] / 255, side)
    return x, [item.label for item in items]


def scores(model, preset, data, **options):
    with tempfile.TemporaryDirectory() as out:
        run = pw.train(model, data, preset=preset, out=out, report=False, quiet=True, **options)
        metrics = run.evaluate().items()
    return {
        k: round(v, 4)
        for k, v in metrics
        if isinstance(v, float) and not k.endswith(("_low", "_high"))
    }


if __name__ == "__main__":
    for model, presets, data, options in CHECKS:
        if model in (sys.argv[1:] or [model]):
            data = few(data) if data in FEW else data
            for preset in presets:
                # One step too small to change a weight leaves the model as it was initialised.
                untrained = scores(model, preset, data, **options | {"steps": 1, "lr": 1e-30})
                results = {
                    "untrained": untrained,
                    "trained": scores(model, preset, data, **options),
                }
                print(json.dumps([model, preset, results]), flush=True)
