"""The defaults beside what a practised user would write.

python benchmarks/ten_lines.py photos        CIFAR-10 from 1,000 labels
python benchmarks/ten_lines.py time          The whole command against a plain script
python benchmarks/ten_lines.py splits DATA   capsnet on five splits
python benchmarks/ten_lines.py signals DIR   DIR has the UCR archive's NAME_TRAIN.txt files
python benchmarks/ten_lines.py texts DATA [RATE]
python benchmarks/ten_lines.py clusters      scae on CIFAR-10's 10,000 test images
python benchmarks/ten_lines.py counts        --model.clusters auto on some of their classes
python benchmarks/ten_lines.py unfamiliar RUN
python benchmarks/ten_lines.py masks
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

import numpy as np
import torch

import partwhole as pw
from partwhole.datasets.named import NAMED

PLAIN = """
import sys, numpy as np, torch, torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from transformers import AutoModel
data, dino = np.load(sys.argv[1]), AutoModel.from_pretrained("facebook/dinov2-small").eval()
mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
@torch.inference_mode()
def embed(x):
    batches = (torch.tensor(x) / 255).split(32)
    large = (F.interpolate(b, int(sys.argv[2]), mode="bicubic") for b in batches)
    return torch.cat([dino((b - mean) / deviation).pooler_output for b in large])
fitted = LogisticRegression(max_iter=1000).fit(embed(data["x_train"]), data["y_train"])
print("accuracy", fitted.score(embed(data["x_test"]), data["y_test"]))
"""


def arrays(name, split):
    items = [item for item in NAMED[name]() if item.split == split]
    return np.stack([item.content for item in items]), np.array([item.label for item in items])


def few_labels(path, tests):
    """The first hundred training images of each class."""
    (x, y), (x_test, y_test) = arrays("cifar10", "train"), arrays("cifar10", "test")
    kept = np.concatenate([np.flatnonzero(y == name)[:100] for name in np.unique(y)])
    np.savez(path, x_train=x[kept], y_train=y[kept], x_test=x_test[:tests], y_test=y_test[:tests])
    return path


def scored(scratch, model, data, metric="accuracy", **options):
    start, out = time.monotonic(), tempfile.mkdtemp(dir=scratch)
    scores = pw.train(model, data, out=out, quiet=True, report=False, **options).evaluate()
    told = {metric: scores[metric], **scores["baselines"]}
    cells = (f"{name} {score:.2%}" for name, score in told.items())
    print(Path(data).name, *cells, f"{time.monotonic() - start:.0f} s", sep="  ", flush=True)
    return told


def means(rows):
    print("mean", *(f"{name} {fmean(row[name] for row in rows):.2%}" for name in rows[0]), sep="  ")


def photos(scratch):
    scored(scratch, "capsnet", few_labels(scratch / "cifar.npz", 10_000))


def timed(scratch):
    """With 1,000 test images, nothing cached but the encoder's weights, and the report."""
    data = few_labels(scratch / "cifar.npz", 1000)
    commands = {
        "partwhole": ["-m", "partwhole", "train", "capsnet", data, "--out", scratch / "run"],
        "plain, at our 168 pixels": ["-c", PLAIN, data, "168"],
        "plain, at DINOv2's usual 224": ["-c", PLAIN, data, "224"],
    }
    for name, words in commands.items():
        start, empty = time.monotonic(), os.environ | {"PARTWHOLE_DATA": str(scratch / "cache")}
        told = subprocess.run([sys.executable, *words], env=empty, capture_output=True, check=True)
        line = next(
            own for own in told.stdout.decode().splitlines() if own.split()[0] == "accuracy"
        )
        print(f"{name}: {time.monotonic() - start:.0f} s, {' '.join(line.split()[:2])}", flush=True)


def splits(scratch, data):
    means([scored(scratch, "capsnet", data, seed=seed) for seed in range(5)])


def signals(scratch, folder):
    means([scored(scratch, "capsnet", path) for path in sorted(Path(folder).glob("*_TRAIN.txt"))])


def texts(scratch, data, rate=None):
    scored(scratch, "text-capsnet", data, config={"model": {"encoder_rate": rate}})


def clusters(scratch):
    np.savez(
        path := scratch / "cifar.npz", **dict(zip("xy", arrays("cifar10", "test"), strict=True))
    )
    scored(scratch, "scae", path, "cluster_accuracy")


def counts(scratch):
    """Three draws of classes for each number, with 300 images a class."""
    (x, y), random = arrays("cifar10", "test"), np.random.default_rng(0)
    for count in 3, 3, 3, 5, 5, 5, 10:
        names = random.choice(np.unique(y), count, replace=False)
        kept = np.concatenate([np.flatnonzero(y == name)[:300] for name in names])
        options = {"steps": 1, "out": tempfile.mkdtemp(dir=scratch), "report": False, "quiet": True}
        run = pw.train("scae", {"x": x[kept]}, config={"model": {"clusters": "auto"}}, **options)
        print(*names, f"are counted as {len(run.classes)}", flush=True)


def unfamiliar(scratch, run):
    noise = np.random.default_rng(0).integers(0, 256, (1000, 28, 28), np.uint8)
    sets = {name: arrays(name, "test")[0] for name in ("mnist", "fashion-mnist")} | {"noise": noise}
    for name, images in sets.items():
        print(name, f"{fmean(row['unfamiliar'] for row in pw.load(run).predict(images)):.2%}")


def masks(scratch):
    """Forward and backward at the paper's size, in turns."""
    poses = pw.ops.squash(torch.randn(128, 1152, 8)).requires_grad_()
    layer, lengths = pw.nn.RoutedCapsules(1152, 8, 10, 16), torch.randint(1, 1153, (128, 1))
    given = {
        "no mask": None,
        "random mask": torch.rand(128, 1152) < 0.7,
        "padding": torch.arange(1152) < lengths,
        "learned presence": torch.rand(128, 1152, requires_grad=True),
    }
    seconds = {name: [] for name in given}
    for _ in range(60):
        for name, presence in given.items():
            start = time.perf_counter()
            layer(poses, presence=presence).square().sum().backward()
            seconds[name].append(time.perf_counter() - start)
    for name, own in seconds.items():
        print(
            f"{name}: {1000 * median(own):.1f} ms, {median(own) / median(seconds['no mask']):.2f}x"
        )


if __name__ == "__main__":
    jobs = photos, splits, signals, texts, clusters, counts, unfamiliar, masks
    with tempfile.TemporaryDirectory() as folder:
        job = ({own.__name__: own for own in jobs} | {"time": timed})[sys.argv[1]]
        job(Path(folder), *sys.argv[2:])
