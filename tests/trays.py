"""Drawn objects and scenes of them at known poses. Pillow does the geometry, not partwhole."""

import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

FINE = 4
STEEL, BRASS = (200, 200, 200), (205, 165, 60)


def _ring(count, *radii, at=(0, 0)):
    angles = np.arange(count) * 2 * math.pi / count
    lengths = np.resize(radii, count)
    return np.stack([lengths * np.cos(angles), lengths * np.sin(angles)], 1) + at


def _box(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _capsule(one, other):
    return [
        (one, _ring(48, 15, at=(-22, 0))),
        (other, _ring(48, 15, at=(22, 0))),
        (one, _box(-22, -15, 0, 15)),
        (other, _box(0, -15, 22, 15)),
    ]


def _chip(text):
    pins = [(STEEL, _box(x, y, x + 5, y + 8)) for x in range(-32, 32, 12) for y in (-26, 18)]
    return [*pins, ((45, 45, 45), _box(-40, -19, 40, 19)), ((230, 230, 230), text)]


# Each is painted in order. None cuts a hole.
THINGS = {
    "washer": [(STEEL, _ring(90, 30)), (None, _ring(90, 14))],
    "big washer": [(STEEL, _ring(90, 41)), (None, _ring(90, 26))],
    "nut": [(STEEL, _ring(6, 32)), (None, _ring(60, 15))],
    "gear": [(STEEL, _ring(40, 38, 38, 29, 29)), (None, _ring(60, 9))],
    "bracket": [
        (STEEL, _box(-36, -22, -18, 22)),
        (STEEL, _box(-36, 6, 36, 22)),
        (None, _ring(30, 4, at=(26, 14))),
    ],
    "key": [
        (STEEL, _ring(60, 19, at=(-28, 0))),
        (STEEL, _box(-12, -5, 48, 5)),
        (STEEL, _box(38, 0, 46, 16)),
        (STEEL, _box(22, 0, 30, 12)),
        (None, _ring(40, 8, at=(-32, 0))),
    ],
    "hook": [
        (STEEL, _ring(60, 24, at=(-14, 0))),
        (None, _ring(60, 15, at=(-14, 0))),
        (None, _box(-14, 0, 20, 30)),
        (STEEL, _box(0, -8, 44, 0)),
    ],
    "coin": [
        (BRASS, _ring(90, 34)),
        ((150, 115, 30), _ring(90, 30)),
        (BRASS, _ring(90, 28)),
        ((90, 65, 10), "7"),
    ],
    "red pill": _capsule((215, 40, 40), (235, 235, 235)),
    "green pill": _capsule((30, 145, 40), (235, 235, 235)),
    "blue pill": _capsule((60, 90, 230), (235, 235, 235)),
    "white tablet": [((240, 240, 240), _ring(60, 24)), ((170, 170, 170), _box(-24, -1.5, 24, 1.5))],
    "chip 47K": _chip("47K"),
    "chip R10": _chip("R10"),
    "pin": [(STEEL, _box(-70, -2.5, 70, 2.5)), (STEEL, _ring(30, 8, at=(-70, 0)))],
    "bead": [(STEEL, _ring(3, 13)), (None, _ring(20, 3))],
    "plate": [
        (STEEL, _box(-130, -80, 130, 80)),
        (None, _ring(60, 36, at=(-50, 0))),
        (None, _box(40, -50, 100, 10)),
    ],
    "star": [(STEEL, _ring(10, 38, 16))],
}
SYMMETRY = {
    "washer": 0,
    "big washer": 0,
    "nut": 6,
    "gear": 10,
    "white tablet": 2,
    "bead": 3,
    "star": 5,
}


def sprite(name, margin=6):
    """RGBA at `FINE` times its size, on a canvas of whole pixels that is centred on its origin."""
    shapes = [np.array(shape) for _, shape in THINGS[name] if not isinstance(shape, str)]
    half = FINE * (np.ceil(abs(np.concatenate(shapes)).max(0)).astype(int) + margin)
    pen = ImageDraw.Draw(image := Image.new("RGBA", tuple(2 * half)))
    for colour, shape in THINGS[name]:
        if isinstance(shape, str):
            pen.text(
                half, shape, colour, ImageFont.load_default(FINE * (24 if shape[1:] else 44)), "mm"
            )
        else:
            pen.polygon(
                (FINE * np.array(shape) + half - 0.5).round().ravel().tolist(),
                colour or (0, 0, 0, 0),
            )
    return image


def paste(scene, thing, x, y, angle=0, scale=1, mirrored=False, fine=FINE):
    """Its centre goes to (x, y). It is flipped left to right, and then turned anticlockwise."""
    reach = math.ceil(scale * math.hypot(*thing.size) / fine / 2) + 2
    left, top = round(x) - reach, round(y) - reach
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    matrix = np.array([[cos, -sin], [sin, cos]]) * [[-1 if mirrored else 1], [1]] * fine / scale
    offset = matrix @ (left - x, top - y) + np.array(thing.size) / 2
    inverse = np.column_stack([matrix / FINE, offset]).ravel()
    drawn = thing.convert("RGBa").transform(
        (2 * reach * FINE,) * 2, Image.AFFINE, inverse, Image.BILINEAR
    )
    drawn = drawn.reduce(FINE).convert("RGBA")
    scene.paste(drawn, (left, top), drawn)
    return scene


def plain(size, shade=90):
    return Image.new("RGB", size, (shade,) * 3)


def crop(name, shade=90, angle=0):
    thing = sprite(name)
    size = [side // FINE for side in thing.rotate(angle, expand=True).size]
    return paste(plain(tuple(size), shade), thing, size[0] / 2, size[1] / 2, angle)


def write_examples(root, names, angles=(0,)):
    for name in names:
        Path(root, name).mkdir(parents=True)
        for at, angle in enumerate(angles):
            crop(name, angle=angle).save(Path(root, name, f"{at}.png"))
    return Path(root)


def jumble(thing):
    """Its quarters, each moved on by one place."""
    pixels = np.array(thing.crop(thing.getbbox()))
    rows, columns = pixels.shape[0] // 2, pixels.shape[1] // 2
    (a, b), (c, d) = (
        np.hsplit(half, 2) for half in np.vsplit(pixels[: 2 * rows, : 2 * columns], 2)
    )
    return Image.fromarray(np.vstack([np.hstack([c, a]), np.hstack([d, b])]))


def ground(size, random, kind):
    """0 is plain, 1 wood, 2 gravel and 3 a grid."""
    width, height = size

    def noise(across, down):
        coarse = random.normal(size=(height // down + 2, width // across + 2)).astype(np.float32)
        return np.array(Image.fromarray(coarse).resize(size, Image.BICUBIC))

    lines = (np.indices((height, width)) % 37 < 2).any(0)
    pattern = [0 * lines, 12 * noise(90, 3), 14 * noise(5, 5) + 8 * noise(30, 30), 35.0 * lines][
        kind
    ]
    colour = random.uniform(70, 125) * random.uniform(0.8, 1.15, 3)
    return Image.fromarray((colour + pattern[..., None]).clip(0, 255).astype(np.uint8))


def photographed(scene, random):
    """Out of focus, in dim and uneven light, and with noise."""
    pixels = np.array(scene.filter(ImageFilter.GaussianBlur(random.uniform(0, 1.2)))) / 255
    y, x = np.mgrid[-1 : 1 : scene.height * 1j, -1 : 1 : scene.width * 1j]
    light = random.uniform(0.5, 1) * (
        1 + random.uniform(-0.3, 0.3) * x - random.uniform(0, 0.2) * y**2
    )
    pixels = pixels ** random.uniform(0.75, 1.3) * light[..., None] * random.uniform(0.92, 1.08, 3)
    pixels += random.normal(0, random.uniform(0, 0.03), pixels.shape)
    return Image.fromarray((255 * pixels).clip(0, 255).astype(np.uint8))


def cover(scene, thing, at, angle, scale, share, random):
    """Lay a card of any colour over this share of a thing's area, from any side."""
    side = random.uniform(0, 360)
    turned = thing.rotate(angle - side, expand=True)
    y, x = np.nonzero(np.array(turned)[..., 3])
    x, y = ((v - size / 2) * scale / FINE for v, size in zip((x, y), turned.size, strict=True))
    edge, width = np.quantile(x, 1 - share), int(x.max() - np.quantile(x, 1 - share)) + 14
    card = Image.new(
        "RGBA", (width, int(2 * abs(y).max()) + 10), (*random.integers(0, 255, 3), 255)
    )
    way = np.array([math.cos(math.radians(side)), -math.sin(math.radians(side))])
    paste(scene, card, *(at + (edge + width / 2) * way), side, fine=1)


def tray(names, random, count=12, size=(800, 600), scene=None, others=(), gap=1.0, hidden=None):
    """A scene, and a row for each object: its name, x, y, angle and scale.

    `others` are sprites to strew among them. With a `gap` under 1, things may overlap. Cards hide
    a share of each that is in the range `hidden`.
    """
    scene, things, placed, truth = (
        scene or plain(size),
        {name: sprite(name) for name in names},
        [],
        [],
    )
    for name in [*others, *random.choice(names, count).tolist()]:
        thing, scale = things[name] if isinstance(name, str) else name, random.uniform(0.82, 1.22)
        radius = scale * max(thing.size) / FINE / 2
        for _ in range(200):
            at = random.uniform(radius, np.array(scene.size) - radius)
            if all(math.dist(at, other) > gap * (radius + own) for other, own in placed):
                angle = random.uniform(0, 360)
                placed.append((at, radius))
                paste(scene, thing, *at, angle, scale)
                if isinstance(name, str):
                    truth.append((name, *at, angle, scale))
                    if hidden:
                        cover(scene, thing, at, angle, scale, random.uniform(*hidden), random)
                break
    return scene, truth
