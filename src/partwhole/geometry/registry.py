"""Transformation families by name, so that a run never names a module to import."""

import pkgutil
from collections.abc import Callable
from importlib.metadata import entry_points

from partwhole.errors import unknown
from partwhole.geometry.affine import Affine, Shift, Similarity
from partwhole.geometry.families import Family
from partwhole.geometry.functions import NonParametric, elastic
from partwhole.geometry.projective import Projective
from partwhole.geometry.scenes import Lighting, Rotation3D

Transformations = Family | NonParametric
Entry = Transformations | Callable[[int, int], Transformations]

_families: dict[str, Entry] = {
    "shift": Shift,
    "similarity": Similarity,
    "affine": Affine,
    "projective": Projective,
    "viewpoint": Rotation3D(),
    "lighting": Lighting(),
    "elastic": NonParametric(elastic),
}


def register_family(name: str, family: Entry) -> None:
    """Add a family, or a function that makes one for a height and a width.

    A package can do the same with an entry point in "partwhole.families".
    """
    _families[name.lower()] = family


def find_family(name: str, height: int, width: int) -> Transformations:
    points = {point.name: point.value for point in entry_points(group="partwhole.families")}
    known: dict[str, Entry | str] = {**points, **_families}
    if (found := known.get(name.lower())) is None:
        raise unknown("transform", name, sorted(known))
    entry: Entry = pkgutil.resolve_name(found) if isinstance(found, str) else found
    return entry if isinstance(entry, Family | NonParametric) else entry(height, width)
