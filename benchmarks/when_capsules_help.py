"""The comparisons behind docs/when-capsules-help.md. Each goes on from where it stopped.

    python benchmarks/when_capsules_help.py [SETTING ...]

"questions" needs the trec.csv that benchmarks/trec.py writes.
"""

import sys
from pathlib import Path

import numpy as np
import torch

import partwhole as pw
from partwhole.comparison.writing import describe_comparison
from partwhole.data.staging import placed
from partwhole.datasets.named import NAMED
from partwhole.datasets.rendering import stereo_pairs
from partwhole.geometry.scenes import UPRIGHT, rotations


def unseen_viewpoints():
    """Solids within 60° of the front to train on, and other solids from the rest of the circle."""
    items, data, random = NAMED["solids"](), {}, np.random.default_rng(0)
    for part, count, yaws in ("train", 3000, (-60, 60)), ("test", 1000, (60, 300)):
        own = [item for item in items if item.split == part][:count]
        scenes = torch.from_numpy(np.stack([item.scene for item in own]))
        yaw, pitch = (
            torch.from_numpy(random.uniform(*zip(yaws, (10, 40), strict=True), (len(own), 2)))
            .deg2rad()
            .T
        )
        scenes[:, -1] = rotations(yaw, pitch, 0 * yaw).float() @ torch.tensor(UPRIGHT).float()
        data[f"x_{part}"] = (255 * stereo_pairs(scenes, (28, 28))).round().byte().numpy()
        data[f"y_{part}"] = [item.label for item in own]
    return data


def singles_then_pairs():
    """Single digits to train and validate on, and overlapping pairs to test on."""
    digits, generator = NAMED["mnist"](), torch.Generator().manual_seed(0)
    train, test = ([item for item in digits if item.split == part] for part in ("train", "test"))
    casts = {
        "train": [[item] for item in train[:20_000]],
        "test": [
            pair
            for pair in zip(test[:2500], test[2500:5000], strict=True)
            if pair[0].label != pair[1].label
        ],
    }
    data = {}
    for part, own in casts.items():
        objects = torch.from_numpy(np.array([[item.content for item in cast] for cast in own]))
        data[f"x_{part}"] = placed(objects, (36, 36), generator).sum(1).clamp(max=255).byte()
        data[f"y_{part}"] = [[item.label for item in cast] for cast in own]
    return data


def best_two(data, folder):
    """The same runs, told that there are two digits, so that the threshold plays no part."""
    for model in sorted(path for path in Path(folder).iterdir() if path.is_dir()):
        shares = []
        for run in sorted(model.iterdir()):
            scores = (row["scores"] for row in pw.load(run).predict(data["x_test"]))
            pairs = zip(scores, data["y_test"], strict=True)
            shares.append(np.mean([set(sorted(s, key=s.get)[-2:]) == set(y) for s, y in pairs]))
        print(model.name, "by its two best scores:", *(f"{share:.1%}" for share in shares))


def random_labels():
    images = [item.content for item in NAMED["mnist-mini"]()[:3000]]
    return images, np.random.default_rng(0).integers(0, 2, len(images))


STILL = {"config": {"data": {"augment": "none"}}}
SETTINGS = {
    "digits": ("mnist", {"steps": 500}),
    "clothes": ("fashion-mnist", {"steps": 500}),
    "overlapping": ("multimnist", {"steps": 400, "seeds": 5}),
    "singles-then-pairs": (singles_then_pairs, {"steps": 300, **STILL}),
    "viewpoints": (
        unseen_viewpoints,
        {"steps": 400, "batch_size": 32, "models": ["capsnet", "matrix-capsnet"]},
    ),
    "warps": (
        "mnist-affine",
        {"steps": 500, "batch_size": 32, "models": ["capsnet", "matrix-capsnet"]},
    ),
    "few-labels": ("mnist-mini", {"steps": 200, "per_class": 10, "batch_size": 32}),
    "few-labels-still": ("mnist-mini", {"steps": 200, "per_class": 10, "batch_size": 32, **STILL}),
    "questions": ("trec.csv", {"steps": 800, "models": ["text-capsnet:encoder=none"]}),
    "random-labels": (random_labels, {"steps": 100, "batch_size": 32}),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or SETTINGS:
        data, options = SETTINGS[name]
        options = {"models": ["capsnet"], "out": f"runs/compare-{name}", "quiet": True} | options
        data = data() if callable(data) else data
        results = pw.compare(data, **options)
        print(name, describe_comparison(results), sep="\n", flush=True)
        if name == "singles-then-pairs":
            best_two(data, options["out"])
