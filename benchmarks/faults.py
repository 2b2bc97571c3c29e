"""Make a validation set for the checker from good pictures alone.

    python benchmarks/faults.py GOOD OUT [--held 60] [--faults local|logical]

The last pictures by name are held out. Each stays as it is in test/good, and gets two made-up
faults in the other folders of test. Local faults are marks and bends. Logical
ones change a whole patch of one colour, which stands for a part.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage


class Piece:
    """A picture, and a place on its object: mostly at edges, and never on a plain ground."""

    def __init__(self, pixels, other, random):
        self.pixels, self.other, self.random = pixels, other, random
        self.side = np.sqrt(pixels[..., 0].size)
        self.grid = np.indices(pixels.shape[:2]).astype(float)
        edges = ndimage.gaussian_gradient_magnitude(pixels.mean(2), 1.5)
        edges = ndimage.gaussian_filter(1.0 * (edges > 0.15 * edges.max()), self.side / 100)
        self.side *= min(3 * np.sqrt(np.mean(edges > 0.3)), 1.4)
        halves = np.array(pixels.shape[:2])[:, None, None] / 2
        weights = (edges * np.exp(-6 * np.square(self.grid / halves - 1).sum(0))).ravel()
        at = random.choice(len(weights), p=weights / weights.sum())
        self.centre = self.grid.reshape(2, -1)[:, at, None, None]

    def size(self, low, high):
        return self.side * self.random.uniform(low, high)

    def step(self, low, high):
        angle = self.random.uniform(0, 2 * np.pi)
        return self.size(low, high) * np.array([np.sin(angle), np.cos(angle)])[:, None, None]

    def blob(self, low, high):
        radii = np.array([self.size(low, high), self.size(low, high)])[:, None, None]
        inside = np.square((self.grid - self.centre) / radii).sum(0) < 1
        return ndimage.gaussian_filter(1.0 * inside, 1.2)

    def at(self, places):
        layers = self.pixels.transpose(2, 0, 1)
        return np.dstack(
            [ndimage.map_coordinates(c, places, order=3, mode="nearest") for c in layers]
        )

    def mixed(self, matte, pixels):
        return self.pixels + matte[..., None] * (pixels - self.pixels)


class Part(Piece):
    """The same, and a patch of one colour on the object, which stands for one of its parts."""

    def __init__(self, pixels, other, random, least=0.002, most=0.2):
        super().__init__(pixels, other, random)
        smooth = Image.fromarray(ndimage.gaussian_filter(pixels, (2, 2, 0)).astype(np.uint8))
        colours = np.array(smooth.quantize(random.integers(4, 10), Image.MAXCOVERAGE, kmeans=5))
        mattes, weights = [], []
        for colour in np.unique(colours):
            numbers, count = ndimage.label(ndimage.binary_opening(colours == colour, iterations=3))
            for matte in (numbers == number for number in range(1, count + 1)):
                offset = np.argwhere(matte).mean(0) / matte.shape * 2 - 1
                if least < matte.mean() < most and not matte[[0, -1]].any():
                    mattes.append(matte)
                    weights.append(np.exp(-4 * np.square(offset).sum()) + 1e-9)
        self.matte = self.blob(0.04, 0.06) > 0.5
        if mattes:
            self.matte = mattes[random.choice(len(mattes), p=weights / np.sum(weights))]
        self.centre = np.argwhere(self.matte).mean(0)[:, None, None]

    def around(self, reach, blur, matte=None):
        matte = ndimage.binary_fill_holes(self.matte) if matte is None else matte
        return ndimage.gaussian_filter(
            1.0 * (ndimage.distance_transform_edt(~matte) <= reach), blur
        )


def recoloured(*given):
    part = Part(*given, least=0.005)
    gains = np.exp(part.random.normal(0, 0.3, 3 if part.pixels.std(2).any() else 1))
    return part.mixed(part.around(2, 2, part.matte), part.pixels * gains)


def mixed(*given):
    """A part takes the colour that another good piece has there."""
    part = Part(*given, least=0.005)
    gains = (part.other[part.matte].mean(0) + 5) / (part.pixels[part.matte].mean(0) + 5)
    return part.mixed(part.around(2, 2, part.matte), part.pixels * gains)


def grafted(*given):
    """A part is replaced by what another good piece has there, in this one's light."""
    part = Part(*given, most=0.03)
    matte = part.around(10, 3)
    rim = (matte > 0.1) & (matte < 0.9)
    steps = [(down, across) for down in range(-12, 13, 2) for across in range(-12, 13, 2)]
    others = (np.roll(part.other, step, (0, 1)) for step in steps)
    other = min(others, key=lambda other: (other - part.pixels)[rim].std(0).sum())
    return part.mixed(matte, other + (part.pixels - other)[rim].mean(0))


def removed(*given):
    part = Part(*given, most=0.03)
    matte = part.around(7, 1.5)
    known = (matte < 0.1)[..., None] * 1.0
    sums, counts = (
        ndimage.gaussian_filter(each, (9, 9, 0), truncate=9)
        for each in (known * part.pixels, known)
    )
    return part.mixed(matte, sums / (counts + 1e-30) + part.random.normal(0, 1.5, known.shape))


def moved(*given):
    part = Part(*given, most=0.08)
    step = (
        part.size(0.03, 0.06)
        * np.eye(2)[int(part.random.random() < 0.3)]
        * part.random.choice([-1, 1])
    )
    return part.at(
        part.grid + step[:, None, None] * part.around(2 * abs(step).max(), abs(step).max())
    )


def twisted(*given):
    part = Part(*given, most=0.06)
    angles = part.around(16, 7) * part.random.uniform(0.3, 0.6) * part.random.choice([-1, 1])
    (y, x), cos, sin = part.grid - part.centre, np.cos(angles), np.sin(angles)
    return part.at(part.centre + np.stack([cos * y - sin * x, sin * y + cos * x]))


def shortened(*given):
    """A part's upper or lower end moves, as a level does."""
    part = Part(*given, least=0.005)
    rows, step = part.matte.any(1).nonzero()[0], part.size(0.03, 0.06) * part.random.choice([-1, 1])
    end = part.matte & (abs(part.grid[0] - rows[part.random.choice([0, -1])]) < 8)
    return part.at(
        part.grid + np.stack([step * part.around(1.3 * abs(step), abs(step) / 1.5, end), 0 * end])
    )


def scratch(piece):
    canvas = Image.new("F", piece.pixels.shape[1::-1])
    half = piece.step(0.015, 0.04)
    points = piece.centre - half, piece.centre + piece.step(0, 0.008), piece.centre + half
    ImageDraw.Draw(canvas).line([tuple(p.ravel()[::-1]) for p in points], 1, 3)
    shade = piece.random.uniform(50, 100) * piece.random.choice([-1, 1])
    return piece.mixed(ndimage.gaussian_filter(np.array(canvas), 0.8), piece.pixels + shade)


def chip(piece):
    return piece.mixed(piece.blob(0.012, 0.025), piece.at(piece.grid + piece.step(0.04, 0.1)))


def bend(piece):
    pull = np.exp(-np.square((piece.grid - piece.centre) / piece.size(0.05, 0.09)).sum(0))
    return piece.at(piece.grid + pull * piece.step(0.025, 0.05))


def gap(piece):
    matte = piece.blob(0.025, 0.06)
    rim = (ndimage.maximum_filter(matte, 13) > 0.5) & (matte < 0.5)
    return piece.mixed(
        matte, np.median(piece.pixels[rim], 0) + piece.random.normal(0, 2, (*matte.shape, 1))
    )


def shift(piece):
    """The middle of a large patch slides as one, and its surroundings stretch."""
    matte = ndimage.gaussian_filter(piece.blob(0.12, 0.22), piece.side / 40)
    return piece.at(piece.grid + matte * piece.step(0.04, 0.08))


def slide(piece):
    """A band across the picture moves up or down, as a level or a label may."""
    band = np.abs(piece.grid[0] - piece.centre[0]) < piece.size(0.06, 0.14)
    matte = ndimage.gaussian_filter(1.0 * band, piece.side / 18)
    step = piece.size(0.04, 0.08) * piece.random.choice([-1, 1])
    return piece.at(piece.grid + np.stack([matte * step, 0 * matte]))


def turn(piece):
    return piece.mixed(piece.blob(0.04, 0.09), piece.at(2 * piece.centre - piece.grid))


def stain(piece):
    tints = (
        piece.random.uniform(0.6, 0.8)
        + piece.random.uniform(-0.15, 0.15, 3) * piece.pixels.std(2).any()
    )
    return piece.mixed(ndimage.gaussian_filter(piece.blob(0.03, 0.08), 4), piece.pixels * tints)


def swap(piece):
    """A patch of another good piece, where the two differ."""
    gaps = ndimage.gaussian_filter(piece.pixels - piece.other, (5, 5, 0))
    weights = np.abs(gaps).sum(2).ravel() ** 3
    at = piece.random.choice(len(weights), p=weights / weights.sum())
    piece.centre = piece.grid.reshape(2, -1)[:, at, None, None]
    return piece.mixed(piece.blob(0.05, 0.1), piece.other)


FAULTS = {
    "local": [scratch, chip, bend, gap, shift, slide, turn, stain, swap],
    "logical": [recoloured, mixed, grafted, removed, moved, twisted, shortened],
}


def save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8)).save(path, compress_level=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("good", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--held", type=int, default=60)
    parser.add_argument("--faults", choices=FAULTS, default="local")
    given, random = parser.parse_args(), np.random.default_rng(0)
    paths, faults = sorted(given.good.iterdir()), FAULTS[given.faults]
    (given.out / "train/good").mkdir(parents=True)
    for path in paths[: -given.held]:
        (given.out / "train/good" / path.name).write_bytes(path.read_bytes())
    held = [np.array(Image.open(path).convert("RGB"), float) for path in paths[-given.held :]]
    for at, pixels in enumerate(held):
        save(pixels, given.out / f"test/good/{at:03}.png")
        hues = [np.abs(other.mean((0, 1)) - pixels.mean((0, 1))).sum() for other in held]
        other = held[random.choice(np.argsort(hues)[len(held) // 2 :])]
        for fault in (faults * 2)[2 * at % len(faults) :][:2]:
            name = f"{fault.__name__}/{at:03}"
            for _ in range(30):
                shown = (
                    [Piece(pixels, other, random)]
                    if given.faults == "local"
                    else [pixels, other, random]
                )
                spoiled = fault(*shown).clip(0, 255)
                if (changed := np.abs(spoiled - pixels).max(2) > 30).sum() >= 100:
                    break
            else:
                continue
            save(spoiled, given.out / f"test/{name}.png")
            save(
                255.0 * ndimage.maximum_filter(changed, 3),
                given.out / f"ground_truth/{name}_mask.png",
            )
