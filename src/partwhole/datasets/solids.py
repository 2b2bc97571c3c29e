"""Ten families of solids, each built from labelled parts of random proportions.

x runs along a solid, y across it, and z up.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from partwhole.data import Array

Triple = tuple[float, float, float]
Draw = Callable[[float, float], float]
"""A uniform draw between two numbers."""

# The axes along which a piece is round.
BOX, BALL = (0, 0, 0), (1, 1, 1)
ROD_X, ROD_Y, ROD_Z = (0, 1, 1), (1, 0, 1), (1, 1, 0)
MOST_PIECES = 8


class Piece(NamedTuple):
    part: str
    round: Triple
    centre: Triple
    half: Triple
    """Half of its extent along each axis."""


def _legs(u: Draw, x: float, y: float, height: float) -> Iterator[Piece]:
    radius, form = u(0.05, 0.11), ROD_Z if u(0, 1) < 0.5 else BOX
    for i, j in product((-1, 1), repeat=2):
        centre = i * (x - radius), j * (y - radius), height / 2
        yield Piece("leg", form, centre, (radius, radius, height / 2))


def table(u: Draw) -> Iterator[Piece]:
    x, y, height, thick, inset = u(0.5, 1), u(0.35, 0.8), u(0.4, 1.4), u(0.03, 0.12), u(0.55, 0.72)
    is_round = u(0, 1) < 0.3
    inset = inset if is_round else u(0.7, 1)
    yield Piece("top", ROD_Z if is_round else BOX, (0, 0, height + thick), (x, y, thick))
    yield from _legs(u, x * inset, y * inset, height)
    if u(0, 1) < 0.5:
        yield Piece("shelf", BOX, (0, 0, height * u(0.2, 0.7)), (x * inset, y * inset, 0.025))


def chair(u: Draw) -> Iterator[Piece]:
    x, y, height, thick, back = u(0.3, 0.6), u(0.3, 0.7), u(0.25, 1.1), u(0.04, 0.12), u(0.2, 0.6)
    seat = height + 2 * thick
    yield Piece("seat", BOX, (0, 0, height + thick), (x, y, thick))
    yield Piece("back", BOX, (0.05 - x, 0, seat + back), (0.05, y, back))
    yield from _legs(u, x, y, height)
    arm = back * u(0.3, 0.7)
    for side in (-1, 1) if u(0, 1) < 0.5 else ():
        yield Piece("arm", BOX, (0.05, side * (y - 0.04), seat + arm), (x - 0.05, 0.04, arm))


def lamp(u: Draw) -> Iterator[Piece]:
    base = u(0.2, 0.5)
    foot = u(0.04, 0.2)
    pole = u(0.15, 0.8)
    shade = u(0.25, 0.6)
    tall = u(0.15, 0.5)
    radius, top = u(0.04, 0.1), 2 * foot + 2 * pole
    yield Piece("base", ROD_Z if u(0, 1) < 0.6 else BOX, (0, 0, foot), (base, base, foot))
    yield Piece("pole", ROD_Z, (0, 0, 2 * foot + pole), (radius, radius, pole))
    form = BALL if u(0, 1) < 0.4 else ROD_Z
    yield Piece("shade", form, (shade * u(0, 0.4), 0, top + 0.8 * tall), (shade, shade, tall))


def airplane(u: Draw) -> Iterator[Piece]:
    length, radius, span, chord = u(0.8, 1.2), u(0.12, 0.24), u(0.6, 1.3), u(0.1, 0.28)
    wing, fin, engine = length * u(-0.2, 0.4), u(0.14, 0.3), u(0.07, 0.12)
    yield Piece("body", BALL, (0, 0, 0), (length, radius, radius))
    yield Piece("wing", BOX, (wing, 0, 0), (chord, span, 0.03))
    yield Piece("tail", BOX, (0.15 - length, 0, fin), (0.11, 0.025, fin))
    yield Piece("tail", BOX, (0.15 - length, 0, fin * u(0, 2)), (0.1, span * u(0.25, 0.45), 0.025))
    out = radius + engine + (span - radius - 2 * engine) * u(0.1, 0.8)
    for side in (-1, 1) if u(0, 1) < 0.7 else ():
        yield Piece("engine", ROD_X, (wing + chord / 2, side * out, -engine), (0.2, engine, engine))


def car(u: Draw) -> Iterator[Piece]:
    x, y, z, wheel = u(0.8, 1.2), u(0.35, 0.55), u(0.12, 0.28), u(0.15, 0.3)
    cabin, tall, axle = x * u(0.3, 0.6), u(0.12, 0.26), x * u(0.5, 0.75)
    yield Piece("body", BOX, (0, 0, z), (x, y, z))
    yield Piece(
        "cabin", BOX, ((x - cabin) * u(-0.9, 0.6), 0, 2 * z + tall), (cabin, 0.85 * y, tall)
    )
    for i, j in product((-1, 1), repeat=2):
        yield Piece("wheel", ROD_Y, (i * axle, j * y, 0), (wheel, 0.09, wheel))


def mug(u: Draw) -> Iterator[Piece]:
    radius, z, reach, thick = u(0.3, 0.6), u(0.35, 0.8), u(0.12, 0.25), u(0.05, 0.09)
    grip = z * u(0.35, 0.7)
    level = (z - grip - thick) * u(-0.8, 0.8)
    yield Piece("body", ROD_Z, (0, 0, 0), (radius, radius, z))
    yield Piece("handle", ROD_Z, (radius + 2 * reach, 0, level), (thick, thick, grip + thick))
    for side in -1, 1:
        centre = radius + reach - 0.02, 0, level + side * grip
        yield Piece("handle", ROD_X, centre, (reach + 0.02, thick, thick))


def rocket(u: Draw) -> Iterator[Piece]:
    radius, z, nose, span = u(0.14, 0.32), u(0.45, 1), u(0.3, 0.6), u(0.15, 0.4)
    fin = z * u(0.2, 0.5)
    yield Piece("body", ROD_Z, (0, 0, 0), (radius, radius, z))
    yield Piece("nose", BALL, (0, 0, z), (0.8 * radius, 0.8 * radius, nose))
    yield Piece("fin", BOX, (0, 0, fin - z), (radius + span, 0.025, fin))
    yield Piece("fin", BOX, (0, 0, fin - z), (0.025, radius + span, fin))


def hammer(u: Draw) -> Iterator[Piece]:
    radius, z, x, thick = u(0.06, 0.12), u(0.5, 1), u(0.25, 0.7), u(0.13, 0.3)
    grip, form = z * u(0.2, 0.6), ROD_X if u(0, 1) < 0.5 else BOX
    yield Piece("shaft", ROD_Z, (0, 0, 0), (radius, radius, z))
    yield Piece("grip", ROD_Z, (0, 0, grip - z - 0.02), (radius + 0.06, radius + 0.06, grip))
    yield Piece("head", form, (x * u(0, 0.5), 0, z + thick / 2), (x, thick, thick))


def bottle(u: Draw) -> Iterator[Piece]:
    radius, z, neck, cap = u(0.28, 0.6), u(0.3, 0.8), u(0.1, 0.4), u(0.06, 0.16)
    thin, form = radius * u(0.25, 0.5), (BOX, BALL, ROD_Z)[int(u(0, 3))]
    yield Piece("body", form, (0, 0, 0), (radius, radius * u(0.6, 1), z))
    yield Piece("neck", ROD_Z, (0, 0, 0.9 * z + neck), (thin, thin, neck + 0.05 * z))
    yield Piece("cap", ROD_Z, (0, 0, 0.95 * z + 2 * neck + cap), (thin + 0.07, thin + 0.07, cap))


def guitar(u: Draw) -> Iterator[Piece]:
    low = u(0.35, 0.6)
    high = u(0.25, 0.4)
    deep = u(0.08, 0.2)
    neck = u(0.25, 0.7)
    head = u(0.1, 0.25)
    top = low + 1.2 * high
    yield Piece("body", ROD_Y, (0, 0, 0), (low, deep, low))
    yield Piece("body", ROD_Y, (0, 0, top - high), (high, 0.99 * deep, high))
    yield Piece("neck", BOX, (0, 0, top + neck - 0.02), (u(0.05, 0.09), 0.04, neck))
    yield Piece("head", BOX, (0, 0, top + 2 * neck + head - 0.02), (u(0.13, 0.2), 0.05, head))


FAMILIES = (table, chair, lamp, airplane, car, mug, rocket, hammer, bottle, guitar)


class Solid(NamedTuple):
    family: str
    parts: list[str]
    pieces: Array
    """[pieces, 3, 3]: each piece's round axes, centre and half extent, within the unit ball."""


def solids(count: int, seed: int) -> Iterator[Solid]:
    """The families in turn."""
    random = np.random.default_rng(seed)
    for index in range(count):
        family = FAMILIES[index % len(FAMILIES)]
        parts, *numbers = zip(*family(random.uniform), strict=True)
        rounded, centres, halves = np.array(numbers, float)
        centres -= ((centres + halves).max(0) + (centres - halves).min(0)) / 2
        radius = np.linalg.norm(abs(centres) + halves, axis=1).max()
        pieces = np.stack([rounded, centres / radius, halves / radius], 1)
        yield Solid(family.__name__, list(parts), pieces)
