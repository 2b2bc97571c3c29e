"""Time `run.find`, from a file to rows, beside template matching, and as its work grows.

    python benchmarks/finder_speed.py FOLDER [--photos DATA] [--yardstick FILE]

Runs and scenes are made in FOLDER, or used again. DATA holds `screws/` and `matching/`, real
photographs that are not part of the project. FILE is a plain matcher with `read` and `find`.
"""

import argparse
import csv
import runpy
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from speed import median_milliseconds
from template_search import Matcher

import partwhole as pw

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import trays

NAMES = ["key", "nut", "bracket"]


def trained(folder, name, examples):
    if not (folder / name).exists():
        pw.train("finder", examples(), out=folder / name, report=False, quiet=True)
    return pw.load(folder / name)


def matcher(paths):
    return Matcher([(label, cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)) for label, path in paths])


def show(title, works, **facts):
    for work in works.values():
        work()
    times = median_milliseconds(works)
    first = next(iter(times.values()))
    told = [f"{who} {ms:.1f} ms ({ms / first:.2f}x)" for who, ms in times.items()]
    print(
        f"{title}:",
        ", ".join(told + [f"{name} {fact}" for name, fact in facts.items()]),
        flush=True,
    )


def scribbles(folder, count):
    """So many classes: the three of `NAMES`, and jagged plates."""
    random, root = (
        np.random.default_rng(0),
        trays.write_examples(folder / f"examples-{count}", NAMES),
    )
    for at in range(count - len(NAMES)):
        angles = np.sort(random.uniform(0, 2 * np.pi, 12))
        outline = random.uniform(14, 40, (12, 1)) * np.stack([np.cos(angles), np.sin(angles)], 1)
        trays.THINGS[f"plate {at}"] = [(trays.STEEL, outline)]
        trays.write_examples(root, [f"plate {at}"])
    return root


def drawn(folder):
    run, many = (trained(folder, f"classes-{n}", partial(scribbles, folder, n)) for n in (3, 30))

    def scene(count, size):
        image, _ = trays.tray(NAMES, np.random.default_rng(0), count, size)
        image.save(path := folder / f"{count}-{size[0]}.jpg", quality=90)
        return path

    usual, large, full = scene(10, (1600, 1200)), scene(10, (5060, 3795)), scene(100, (1600, 1200))
    peer = matcher((name, folder / "examples-3" / name / "0.png") for name in NAMES)
    show("drawn", {"finder": partial(run.find, usual), "coarse to fine": partial(peer.find, usual)})
    grown = {"pixels": (run, large), "objects": (run, full), "classes": (many, usual)}
    show(
        "ten times the",
        {
            name: partial(own.find, path)
            for name, (own, path) in ({"usual": (run, usual)} | grown).items()
        },
        found=[len(own.find(path)[0]["objects"]) for own, path in grown.values()],
    )


def screws(folder, data, yardstick):
    crops = [(path.parent.name, path) for path in sorted((data / "examples").glob("*/*"))]
    with (data / "counts.csv").open() as file:
        truth = {
            data / row.pop("path"): Counter({n: int(c) for n, c in row.items()})
            for row in csv.DictReader(file)
        }
    runs = {
        name: trained(folder, name, partial(data.joinpath, name))
        for name in ("examples", "examples-as-cut")
    }
    finders = {"coarse to fine": matcher(crops).find}
    if yardstick:
        small = [(label, yardstick["read"](path, 0.36)) for label, path in crops]
        finders["yardstick"] = lambda path: yardstick["find"](
            small, yardstick["read"](path, 0.36), 0.8
        )
    wrong = {name: run.evaluate(data / "counts.csv")["miscounts"] for name, run in runs.items()}
    for who, find in finders.items():
        found = [(Counter(match[1] for match in find(path)), true) for path, true in truth.items()]
        wrong[who] = sum(((got - true) + (true - got)).total() for got, true in found)
    print("screws, miscounts:", wrong)
    for path in [*truth][::3]:
        show(
            path.name,
            {
                who: partial(find, path)
                for who, find in ({"finder": runs["examples"].find} | finders).items()
            },
        )


def matching(folder, data):
    for name in "clip", "led", "cell":
        example, (scene,) = data / f"{name}.png", data.glob(f"{name}s-scene.*")
        run, peer = trained(folder, name, partial(Path, example)), matcher([(name, example)])
        works = {
            "finder": partial(run.find, scene),
            "coarse to fine": partial(peer.find, scene),
            "decoding": lambda scene=scene: Image.open(scene).load(),
        }
        cuts = Counter(found["cut"] for found in run.find(scene)[0]["objects"])
        show(scene.name, works, whole=cuts[False], cut=cuts[True], peer=len(peer.find(scene)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--yardstick")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    drawn(given.folder)
    if given.photos:
        screws(
            given.folder,
            given.photos / "screws",
            given.yardstick and runpy.run_path(given.yardstick),
        )
        matching(given.folder, given.photos / "matching")
