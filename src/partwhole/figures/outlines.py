"""Drawing found objects on their scene."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

COLOURS = "#56b4e9", "#e69f00", "#2fcf9a", "#f0e442", "#ee8fc4", "#ff6a3d", "#b3a2ff", "#a6e05a"
"""Light enough for black text, and told apart without seeing red from green."""
LEAST_SIDE_FOR_TEXT = 200


def outlined(
    image: Image.Image, objects: Sequence[Mapping[str, Any]], classes: Sequence[str]
) -> Image.Image:
    """Each object's box, a line from its centre to its example's top, and its label and score."""
    pen = ImageDraw.Draw(image := image.convert("RGB"))
    boxes = [np.array(found["corners"]) for found in objects]
    size = float(np.median([np.linalg.norm(box[2] - box[0]) for box in boxes])) if boxes else 1
    width = max(round(min(size / 50, max(image.size) / 400)), 1)
    font = ImageFont.load_default(max(min(size / 6, max(image.size) / 50), 10))
    places = {name: at % len(COLOURS) for at, name in enumerate(classes)}
    colours = [COLOURS[places.get(found.get("label", ""), 1)] for found in objects]
    for box, colour in zip(boxes, colours, strict=True):
        path = np.array([box.mean(0), box[:2].mean(0), *box[[1, 2, 3, 0]], box[:2].mean(0)]) - 0.5
        pen.line(path.ravel().tolist(), colour, width, joint="curve")
    for found, box, colour in zip(objects, boxes, colours, strict=True):
        if "label" in found and max(image.size) >= LEAST_SIDE_FOR_TEXT:
            text = f"{' '.join(found['label'].split())} {found['score']:.2f}"
            extent = np.array(pen.textbbox((0, 0), text, font)[2:]) + 2
            at = np.minimum(box[box[:, 1].argmin()] - extent * (0.5, 1), image.size - extent).clip(
                0
            )
            pen.rectangle([*at, *(at + extent)], colour)
            pen.text((at[0] + 1, at[1]), text, "black", font)
    return image
