"""How well copies, families and learned items are found, and what that costs.

python benchmarks/leaks.py whole DATA ...    What is joined or left out of sets as they are
python benchmarks/leaks.py found DATA ...    Shots and copies made from the first 300 images
python benchmarks/leaks.py record            What a run stores of a million images
"""

import sys
import time

import numpy as np
from PIL import Image

import partwhole as pw
from partwhole.data import Collection, Item
from partwhole.data.checks import check_data
from partwhole.data.kinds.images import ImageKind
from partwhole.data.leakage.groups import bundles
from partwhole.data.leakage.learned import Exposure
from partwhole.data.readers.images import read_pixels
from partwhole.datasets import open_data
from partwhole.settings import DataSettings

RANDOM = np.random.default_rng(1)


def whole(*sets):
    for data in sets:
        facts = pw.inspect(data, class_depth=2 if "omniglot" in data else None)
        copies = facts["count"] - facts["unique"]
        print(f"{data}: {copies} copies, {len(facts['families'])} families, {facts['split']}")


def exposed(image):
    moved = np.roll(image, RANDOM.integers(-2, 3, 2), (0, 1))
    lit = 255 * (moved / 255) ** RANDOM.uniform(0.6, 1.6) * RANDOM.uniform(0.6, 1.1)
    return (lit + RANDOM.normal(0, 15, image.shape)).clip(0, 255).astype(np.uint8)


def augmented(image):
    turned = Image.fromarray(image).rotate(RANDOM.uniform(-25, 25), Image.BILINEAR)
    size = np.array(turned.size) * RANDOM.uniform(0.8, 1)
    corner = RANDOM.uniform(0, turned.size - size)
    cropped = turned.resize(turned.size, Image.BILINEAR, (*corner, *(corner + size)))
    return np.asarray(cropped)[:, :: RANDOM.choice([1, -1])]


def checked(items):
    return check_data(Collection("The images", items), ImageKind, DataSettings())


def found(*sets):
    """The share of the four variants of each image that end on its side of a split."""
    for data in sets:
        originals = open_data(data, ImageKind).items[:300]
        images = [read_pixels(item.content).squeeze() for item in originals]
        for vary, has_names in (exposed, True), (augmented, True), (augmented, False):
            items = [
                Item(f"piece{at}_{n}.png" if has_names else 0, vary(x) if n else x, item.label)
                for at, (x, item) in enumerate(zip(images, originals, strict=True))
                for n in range(5)
            ]
            made = checked(items)
            numbers = bundles(made.collection, made.copies, made.families).reshape(-1, 5)
            share = (numbers[:, 1:] == numbers[:, :1]).mean()
            print(f"{data}, {vary.__name__}, {'named' if has_names else 'as arrays'}: {share:.0%}")


def record():
    images = RANDOM.integers(0, 256, (1_010_000, 12, 12), np.uint8)
    own, later = (
        checked([Item(*row) for row in enumerate(x)]) for x in (images[:-10_000], images[-20_000:])
    )
    start = time.perf_counter()
    learned = own.learned(np.full(1_000_000, Exposure.FITTED))
    made = time.perf_counter()
    known = later.exposures(learned) > 0
    size = sum(values.nbytes for values in learned.arrays.values())
    print(f"{size / 1e6:.0f} MB, made in {made - start:.1f} s")
    print(
        f"20,000 looked up in {time.perf_counter() - made:.1f} s: {known[:10_000].sum():,} of "
        f"10,000 learned ones are known, and {known[10_000:].sum():,} of 10,000 new ones"
    )


if __name__ == "__main__":
    {"whole": whole, "found": found, "record": record}[sys.argv[1]](*sys.argv[2:])
