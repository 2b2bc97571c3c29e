"""A finder that was trained on upright MNIST, on turned digits, jumbles, clothes and scenes.

    python benchmarks/finder_digits.py RUN [--cnn RUN] [--validation]
    python benchmarks/finder_digits.py --few FOLDER [--validation]

`--cnn` is the baseline. It is trained here if it does not exist, on the same digits turned at
random, for as long as the finder was, but at most four minutes.
`--few` trains both on ten labels a class.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import partwhole as pw
from partwhole.data.kinds.images.movements import rearranged
from partwhole.datasets.named import NAMED
from partwhole.evaluation.equivariance import separation
from partwhole.evaluation.finding import posing


def digits(name, split):
    items = [item for item in NAMED[name]() if item.split == split]
    return np.stack([i.content for i in items]).reshape(-1, 28, 28), np.array(
        [i.label for i in items]
    )


def turned(images, random):
    return np.stack(
        [
            np.array(Image.fromarray(i).rotate(random.uniform(0, 360), Image.BILINEAR))
            for i in images
        ]
    )


def answers(run, images):
    rows = run.predict(list(images))
    scores = np.array([[*row["scores"].values()] for row in rows])
    return (
        np.array([row["label"] or "" for row in rows]),
        np.array(run.classes)[scores.argmax(1)],
        scores.max(1),
    )


def singles(run, images, labels, clothes):
    random = np.random.default_rng(0)
    called, best, scores = answers(run, turned(images, random))
    torch.manual_seed(0)
    some = images[:2000]
    jumbles = rearranged(torch.from_numpy(some)[:, None].float())[:, 0].byte().numpy()
    real, false = (torch.from_numpy(answers(run, each)[2]) for each in (some, jumbles))
    worn, _, worn_scores = answers(run, clothes)
    return {
        "turned, none is wrong": (called == labels).mean(),
        "turned, best class": (best == labels).mean(),
        "labelled": (called != "").mean(),
        "jumbles AUC": separation(real, false),
        "clothes unlabelled": (worn == "").mean(),
        "clothes below 97% of digits": (worn_scores < np.quantile(scores, 0.03)).mean(),
    }


def scene(images, labels, random, size, count, enlarged, gap):
    canvas, truth = np.zeros(size[::-1], np.uint8), []
    while len(truth) < count:
        scale, at = random.uniform(*enlarged), random.integers(len(images))
        side = 2 * round(14 * scale)
        x, y = random.integers(side // 2, np.array(size) - side // 2 + 1)
        if all(np.hypot(x - o[1], y - o[2]) > gap * (scale + o[4]) / 2 for o in truth):
            digit = Image.fromarray(images[at]).resize((side, side), Image.BICUBIC)
            digit = digit.rotate(angle := random.uniform(0, 360), Image.BILINEAR)
            view = canvas[y - side // 2 : y + side // 2, x - side // 2 : x + side // 2]
            np.maximum(view, np.array(digit), out=view)
            truth.append((int(labels[at]), x, y, angle, side / 28))
    return canvas, np.array(truth)


def f1(run, made, invert=False, **options):
    start = time.perf_counter()
    results = run.find([255 - image if invert else image for image, _ in made], **options)
    seconds = (time.perf_counter() - start) / len(made)
    found = [
        np.array(
            [[int(o["label"]), o["x"], o["y"], o["angle"], o["scale"]] for o in r["objects"]]
        ).reshape(-1, 5)
        for r in results
    ]
    got = posing(found, [truth for _, truth in made], np.full(10, 6.0), np.ones(10, int))
    return f"{got['f1']:.4f} (precision {got['precision']:.4f}, {1000 * seconds:.0f} ms each)"


def scenes(run, images, labels):
    random = np.random.default_rng(0)
    small = [scene(images, labels, random, (96, 96), 8, (1, 1), 16) for _ in range(300)]
    pages = [scene(images, labels, random, (4000, 3000), 200, (1.5, 3), 28) for _ in range(3)]
    return {"8 on 96 x 96": f1(run, small), "pages": f1(run, pages, invert=True, scales=(1.5, 3))}


def baseline(path, images, labels, seconds):
    """Each digit comes in as many turns as make 240,000 in all, and validation has other digits."""
    if not Path(path).exists():
        random, spare = np.random.default_rng(0), digits("mnist", "train")
        copies = min(240_000 // len(images), 200)
        data = {
            "x_train": turned(images.repeat(copies, 0), random),
            "y_train": labels.repeat(copies),
            "x_val": turned(spare[0][-1000:], random),
            "y_val": spare[1][-1000:],
        }
        pw.train("cnn", data, out=path, minutes=min(seconds / 60, 4), report=False, quiet=True)
    return pw.load(path)


def show(title, results):
    print(
        title,
        *(f"  {n}: {v if isinstance(v, str) else f'{v:.4f}'}" for n, v in results.items()),
        sep="\n",
        flush=True,
    )


def seconds_of(run):
    return json.loads((run.path / "metrics.jsonl").read_text().splitlines()[-1])["seconds"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?")
    parser.add_argument("--cnn")
    parser.add_argument("--few", type=Path)
    parser.add_argument("--validation", action="store_true", help="tune on this, not on the test")
    given = parser.parse_args()
    known, held = digits("mnist", "train"), digits("mnist", "test")
    clothes = digits("fashion-mnist", "train" if given.validation else "test")[0]
    if given.few:
        places = np.concatenate(
            [np.flatnonzero(known[1] == name)[:10] for name in np.unique(known[1])]
        )
        held = [each[50_000:53_000] for each in known] if given.validation else held
        known, given.cnn = [each[places] for each in known], given.cnn and given.few / "cnn"
        if not (given.few / "finder").exists():
            pw.train("finder", tuple(known), out=given.few / "finder", report=False, quiet=True)
    run = pw.load(given.run or given.few / "finder")
    if given.validation and not given.few:
        held = [each[run.record.split.validation] for each in known]
    clothes = clothes[: len(held[0])]
    show(f"finder, {seconds_of(run):.0f} s", singles(run, *held, clothes) | scenes(run, *held))
    if given.cnn:
        known = known if given.few else [each[:-1000] for each in known]
        show("cnn", singles(baseline(given.cnn, *known, seconds_of(run)), *held, clothes))
