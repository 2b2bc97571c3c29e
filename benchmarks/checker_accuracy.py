"""The checker's ROC AUC and false alarms on a set in MVTec's layout, by number of good pictures.

    python benchmarks/checker_accuracy.py DATA --examples 1 4 16 0 [--draws 5] [--yardstick FILE]

Zero is all. Each number is tried with the first pictures by name, and then with random ones. The
yardstick is a script with `patches(network, path)`: a bag of ResNet-18 patches, after PatchCore.
"""

import argparse
import hashlib
import logging
import random
import runpy
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

import partwhole as pw
from partwhole.models.checker.encoders import Encoders


def remember_features():
    """Runs that do not straighten encode the same pictures, so each is encoded once."""
    encode, known = Encoders.forward, {}

    def remembered(self, images):
        key = hashlib.sha256(images.detach().contiguous().numpy()).digest()
        if key not in known:
            known[key] = encode(self, images)
            while len(known) > 1000:
                del known[next(iter(known))]
        return known[key]

    Encoders.forward = remembered


def checker(good, tests, is_faulty, settings, with_bag):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "good").mkdir()
        for path in good:
            shutil.copy(path, Path(folder, "good"))
        options = {"config": {"model": settings}, "report": False, "quiet": True}
        run = pw.train("checker", Path(folder, "good"), out=Path(folder, "run"), **options)
        task = run.model.task
        seen = (task.examine if with_bag else task.see)(run.model, run.read(tests))
        is_flagged = seen.inspected.scores.numpy() > task.limit(run.model)
    row = {"checker": roc_auc_score(is_faulty, seen.inspected.scores)}
    row |= {
        "false alarms": is_flagged[~is_faulty].mean(),
        "misses": 1 - is_flagged[is_faulty].mean(),
    }
    return row | ({"bag": roc_auc_score(is_faulty, seen.inspected.bag)} if with_bag else {})


def farthest_patch(own, memory):
    """`cdist(own, memory).amin(1).max()`, without finishing the patches that cannot be the one."""
    bounds, found = torch.cdist(own, memory[:: len(memory) // 3000 + 1]).amin(1), 0
    for some in bounds.argsort(descending=True).split(32):
        if bounds[some[0]] <= found:
            break
        nearest = [torch.cdist(own[some], rows).amin(1) for rows in memory.split(8192)]
        found = max(found, torch.stack(nearest).amin(0).max().item())
    return found


def bag_of_patches(script):
    from transformers import AutoModel

    network, patches = (
        AutoModel.from_pretrained("microsoft/resnet-18").eval(),
        runpy.run_path(script),
    )
    features = cache(lambda path: patches["patches"](network, path))

    def area(good, tests, is_faulty):
        memory = torch.cat([*map(features, good)])
        scores = [farthest_patch(features(path), memory) for path in tests]
        return roc_auc_score(is_faulty, scores)

    return area


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--examples", type=int, nargs="+", default=[1, 4, 16, 0])
    parser.add_argument("--draws", type=int, default=0)
    parser.add_argument("--yardstick")
    parser.add_argument("--bag", action="store_true", help="score the run's own baseline too")
    parser.add_argument("--detail", type=float, default=1)
    given = parser.parse_args()
    logging.getLogger("partwhole").setLevel(logging.ERROR)
    remember_features()
    good, tests = sorted(given.data.glob("train/good/*")), sorted(given.data.glob("test/*/*"))
    is_faulty = np.array([path.parent.name != "good" for path in tests])
    yardstick = given.yardstick and bag_of_patches(given.yardstick)
    for count in given.examples:
        draws = [
            sorted(random.Random(n).sample(good, count)) for n in range(given.draws * bool(count))
        ]
        for name, choices in ("first", [good[: count or None]]), (f"mean of {len(draws)}", draws):
            rows = [
                checker(
                    some, tests, is_faulty, {"detail": given.detail}, given.bag and name == "first"
                )
                | ({"yardstick": yardstick(some, tests, is_faulty)} if yardstick else {})
                for some in choices
            ]
            if rows:
                told = (f"{key} {np.mean([row[key] for row in rows]):.1%}" for key in rows[0])
                print(f"{given.data.name}, {count or 'all'}, {name}:", ", ".join(told), flush=True)
