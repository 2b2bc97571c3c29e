"""Showing where a piece is faulty: as regions, and as colour over its picture."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage

Heat = NDArray[np.float32]

CLEARLY = 1.1
"""A good piece's hottest spot is above its score, so other spots than the worst need a margin."""
STOPS = 1.0, 1.1, 1.3, 1.6
COLOURS = (255, 220, 0, 0), (255, 200, 0, 90), (255, 110, 0, 130), (230, 0, 30, 160)
"""At so many times the threshold, in every picture of a run."""


def regions_of(heat: Heat, threshold: float, size: tuple[int, int]) -> list[list[int]]:
    """[left, top, right, bottom] of each hot spot, the hottest first, in a picture of this size.

    A spot ends halfway from its peak down to the threshold, since the heat of a bad fault spreads.
    """
    level, boxes = min(threshold, 0.98 * float(heat.max())), []
    numbers, _ = ndimage.label(heat >= level, np.ones((3, 3)))
    for number, where in enumerate(ndimage.find_objects(numbers), 1):
        own = heat[where] * (numbers[where] == number)
        if (peak := float(own.max())) >= min(CLEARLY * threshold, float(heat.max())):
            places = np.argwhere(own >= level + 0.4 * (peak - level)) + [w.start for w in where]
            steps = np.divide(size, heat.shape)
            (top, left), (bottom, right) = places.min(0) * steps, (places.max(0) + 1) * steps
            boxes.append(
                (
                    -peak,
                    [int(left), int(top), int(np.ceil(right - 1e-6)), int(np.ceil(bottom - 1e-6))],
                )
            )
    return [box for _, box in sorted(boxes)]


def marked(
    image: Image.Image, heat: Heat, threshold: float, regions: Sequence[Sequence[float]]
) -> Image.Image:
    """Nothing is coloured below the threshold."""
    layers = [np.interp(heat / threshold, STOPS, channel) for channel in zip(*COLOURS, strict=True)]
    colour = Image.fromarray(np.dstack(layers).round().astype(np.uint8))
    colour = colour.resize(image.size, Image.Resampling.BILINEAR)
    (image := image.convert("RGB")).paste(colour, mask=colour)
    pen, width = ImageDraw.Draw(image), max(round(max(image.size) / 250), 1)
    for left, top, right, bottom in regions:
        pen.rectangle(
            [left, top, max(right - 1, left), max(bottom - 1, top)], outline="#ff2040", width=width
        )
    return image
