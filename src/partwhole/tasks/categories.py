"""Which parts each category of shape has. A shape is scored over its own category's parts."""

from collections.abc import Sequence
from statistics import fmean

from partwhole.data import Collection
from partwhole.data.collection import natural_order
from partwhole.data.kinds.shapes import ShapeKind
from partwhole.data.leakage.groups import components, sharing
from partwhole.errors import DataError, SettingError

MOST_ABSENT = 0.15
"""The share of a guessed category's parts that its shapes may lack, each of which scores 1."""


def find_parts(
    clouds: ShapeKind, data: Collection, given: Sequence[int]
) -> tuple[list[str], tuple[int, ...], list[str]]:
    """The classes, the category of each, and where categories reuse a part's name, each one's name.

    The categories are those `given`, or the shapes' classes, or else guessed from the parts.
    """
    shapes = [frozenset(labels) for labels in clouds.point_labels(data)]
    names = sorted(frozenset().union(*shapes), key=natural_order)
    if len(names) < 2:
        raise DataError(f"{data.name} has only the part {names[0]!r}, and needs at least two.")
    if given and len(given) != len(names):
        raise SettingError(f"--model.categories needs a number for each of the parts {names}.")
    if given or not data.is_labelled:
        return names, _numbered(given or _guessed(shapes, names, data.name)), []
    pairs = {
        (str(i.label), name) for i, own in zip(data.items, shapes, strict=True) for name in own
    }
    if len(pairs) == len(names):
        owners = {name: category for category, name in pairs}
        return names, _numbered([owners[name] for name in names]), []
    ordered = sorted(pairs, key=lambda pair: [*map(natural_order, pair)])
    classes = [f"{category}/{name}" for category, name in ordered]
    return classes, _numbered([key for key, _ in ordered]), [name for _, name in ordered]


def _numbered(keys: Sequence[object]) -> tuple[int, ...]:
    numbers: dict[object, int] = {}
    return tuple(numbers.setdefault(key, len(numbers)) for key in keys)


def _guessed(shapes: list[frozenset[str]], names: list[str], data: str) -> list[int]:
    """Parts that ever share a shape are of one category, unless that may have joined several.

    Numbers that fall into several such sets evidently run on through the categories.
    """
    places = {name: at for at, name in enumerate(names)}
    links = sharing((places[name], shape) for shape in set(shapes) for name in shape)
    numbers: list[int] = components(len(names), links).tolist()
    absent = fmean(1 - len(own) / numbers.count(numbers[places[min(own)]]) for own in shapes)
    run_on = max(numbers) > 0 and all(name.isdecimal() for name in names)
    if absent > MOST_ABSENT and not run_on:
        raise DataError(
            f"{data} does not name its shapes' categories, and they lack {absent:.0%} of the parts "
            "that they seem to share, each of which would score as right.\nIf categories reuse a "
            "part's number or name, put each in a folder of its own. If they do not, pass "
            f"--model.categories {' '.join(map(str, numbers))}"
        )
    return numbers
