"""Drawn circuit boards, good and faulty, for the checker's tests and benchmarks.

A board is red, with a red lamp and a round label, or blue, with a blue lamp and a square label.
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

FAULTS = "missing", "extra", "swapped", "moved", "mixed", "scratched", "pin", "colour", "bent"
WIDTH, HEIGHT, FINE = 200, 130, 3
LAMPS = (215, 40, 40), (50, 90, 235)
STAMP = 78, 104, 126, 120
SITES = {
    "missing": (40, 95), "extra": (160, 102), "swapped": (40, 32), "moved": (150, 72),
    "mixed": (170, 28), "scratched": (100, 22), "pin": (100, 82), "colour": (40, 95),
    "bent": (150, 72),
}  # fmt: skip


def _drawn(random, variant, fault, stamp):
    image = Image.new("RGBA", (FINE * WIDTH, FINE * HEIGHT))
    pen = ImageDraw.Draw(image)

    def part(shape, x, y, across, down, colour, play=0.5):
        x, y = random.normal((x, y), play)
        getattr(pen, shape)(
            [FINE * v for v in (x - across, y - down, x + across, y + down)], colour
        )

    pen.rounded_rectangle([0, 0, FINE * WIDTH - 1, FINE * HEIGHT - 1], 8 * FINE, (30, 105, 65))
    for x, y in (9, 9), (191, 9), (9, 121), (191, 121):
        part("ellipse", x, y, 4, 4, (200, 180, 110), 0)
    for pin in range(6):
        for y in (42, 82)[: 1 + ((fault, pin) != ("pin", 3))]:
            part("rectangle", 75 + 10 * pin, y, 2.5, 6, (205, 205, 210), 0.1)
    part("rectangle", 100, 62, 31, 15, (30, 30, 34))
    part("ellipse", 76, 70, 2, 2, (120, 120, 125), 0.1)
    can, block = ((40, 62), (40, 32))[:: 1 if fault == "swapped" else -1]
    part("ellipse", *can, 11, 11, (175, 180, 190))
    part("ellipse", *can, 6, 6, (60, 60, 70))
    part("rectangle", *block, 13, 8, (225, 140, 40))
    if fault != "missing":
        part("rectangle", 40, 95, 12, 6, (150, 70, 170) if fault == "colour" else (215, 195, 140))
    if fault == "extra":
        part("rectangle", 160, 102, 12, 6, (215, 195, 140))
    if fault == "bent":
        pen.line([FINE * v for v in (143, 58, 157, 86)], (225, 225, 225), 10 * FINE)
    else:
        part("rectangle", 150 + 12 * (fault == "moved"), 72, 5, 15, (225, 225, 225))
    part("ellipse", 170, 28, 9, 9, LAMPS[variant ^ (fault == "mixed")])
    part(["ellipse", "rectangle"][variant], 180, 78, 7, 10, LAMPS[variant])
    if fault == "scratched":
        pen.line([FINE * v for v in (86, 18, 100, 24, 114, 22)], (190, 200, 170), FINE + 1)
    if stamp:
        text = "".join(random.choice([*"0123456789ABHKMWX"], 4))
        pen.text((FINE * STAMP[0] + 4, FINE * STAMP[1]), text, "white", font_size=13 * FINE)
    return image


def board(seed, fault=None, *, variant=None, pose=None, size=(180, 260), stamp=False):
    """Bytes [height, width, 3]. `pose` is the centre's x and y, and degrees anticlockwise."""
    random = np.random.default_rng([seed, (None, *FAULTS).index(fault)])
    x, y, angle = pose or np.array([size[1] / 2, size[0] / 2, 0]) + random.normal(
        0, [1.5, 1.5, 0.4]
    )
    drawn = _drawn(random, seed % 2 if variant is None else variant, fault, stamp)
    drawn = drawn.rotate(angle, Image.BICUBIC, expand=True)
    canvas = Image.new("RGB", (FINE * size[1], FINE * size[0]), (190, 188, 182))
    canvas.paste(
        drawn, (round(FINE * x - drawn.width / 2), round(FINE * y - drawn.height / 2)), drawn
    )
    pixels = np.array(canvas.reduce(FINE)) * random.uniform(0.93, 1.07)
    return (pixels + random.normal(0, 2.5, pixels.shape)).clip(0, 255).astype(np.uint8)


def any_pose(seed, side=360):
    random = np.random.default_rng([seed, 99])
    return *(side / 2 + random.uniform(-1, 1, 2) * (side / 2 - 125)), random.uniform(0, 360)


def lying(seed, fault=None, **options):
    return board(seed, fault, pose=any_pose(seed), size=(360, 360), **options)


def site(fault, pose=(130, 90, 0)):
    """Where a fault is in the picture."""
    x, y = np.subtract(SITES[fault], (WIDTH / 2, HEIGHT / 2))
    cos, sin = np.cos(np.radians(pose[2])), np.sin(np.radians(pose[2]))
    return pose[0] + cos * x + sin * y, pose[1] - sin * x + cos * y


def write(root, pictures):
    Path(root).mkdir(parents=True)
    for at, picture in enumerate(pictures):
        Image.fromarray(picture).save(Path(root, f"{at:03}.png"), compress_level=1)
    return Path(root)


def write_set(root, train, good, each, draw=board, faults=FAULTS):
    """In MVTec's layout, with so many to train on, good ones to test, and of each fault."""
    write(Path(root, "train/good"), map(draw, range(train)))
    write(Path(root, "test/good"), map(draw, range(1000, 1000 + good)))
    for fault in faults:
        write(Path(root, "test", fault), (draw(2000 + at, fault) for at in range(each)))
    return Path(root)
