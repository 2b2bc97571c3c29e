"""Telling what kind of item some data holds, where the model does not settle it."""

import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from partwhole.data import KINDS, Array, Collection, Kind
from partwhole.data.file_names import names_a_file
from partwhole.data.kinds.base import Claim
from partwhole.data.layouts.place import Place
from partwhole.data.layouts.signal_tables import holds_signals, paired_tables
from partwhole.data.layouts.tables import find_header
from partwhole.data.readers.images import has_pictures
from partwhole.datasets.opening import Data, as_arrays, as_place, list_data, open_data
from partwhole.errors import DataError, SettingError, log, unknown
from partwhole.settings import DataSettings

Kinds = Sequence[type[Kind]]
FILES_LOOKED_AT, ARRAYS_LOOKED_AT = 2000, 16


def open_as_one_of(
    data: Data, kinds: Kinds | None, settings: DataSettings
) -> tuple[Collection, type[Kind]]:
    """The data as the one of `kinds` that it looks like, or else as the first. None is all."""
    kinds = kinds or list(KINDS.values())
    if settings.kind:
        if (named := KINDS.get(settings.kind.lower())) is None:
            raise unknown("data.kind", settings.kind, KINDS)
        if named not in kinds:
            nouns = " or ".join(kind.noun for kind in kinds)
            raise SettingError(
                f"This model reads {nouns}, not {settings.kind}. Leave out --data.kind."
            )
        kinds = [named]
    if len(kinds) == 1:
        return open_data(data, kinds[0], settings), kinds[0]
    data = as_place(data, settings)
    kind = next((kind for kind in _by_layout(data) if kind in kinds), kinds[0])
    collection = list_data(data, kind, settings, None)
    contents = [item.content for item in collection.items[:FILES_LOOKED_AT]]
    claims = _claims(arrays := _arrays(contents))
    likely = [*claims] or _by_files([content for content in contents if isinstance(content, Path)])
    kind = next((kind for kind in likely if kind in kinds), kind)
    for name, other in KINDS.items():
        if other is kind or kind not in claims:
            continue
        if claims.get(other) == Claim.UNORDERED:
            raise DataError(
                f"{collection.name} has items of shape {arrays[0].shape} whose rows are in no "
                f"order, as those of {other.noun} are.\nTo read them as {kind.noun}, pass "
                f"--data.kind {kind.noun}. Or choose a model of {other.noun}."
            )
        if claims.get(other) == Claim.POSSIBLE and other in kinds:
            log.warning(
                "Read as %s. If they are %s, pass --data.kind %s.", kind.noun, other.noun, name
            )
    return kind.opened(collection, settings, None), kind


def _by_layout(data: Data) -> Kinds:
    """What it may be before it is listed, the likeliest first."""
    if not isinstance(data, Place):
        arrays = as_arrays(data)
        rows = (arrays[k] for k in arrays if k[:1] in "xX") if isinstance(arrays, Mapping) else ()
        with suppress(TypeError, StopIteration):
            first: object = next(iter(next(iter(rows))))
            if isinstance(first, str | Path):
                is_file = isinstance(first, Path) or names_a_file(first)
                return _by_files([Path(first)]) if is_file else [*_claims([np.array(first)])]
    elif data.path.is_dir():
        files = data.files[:FILES_LOOKED_AT]
        is_pair = not has_pictures(files) and paired_tables(data.path)
        return _held_as("steps") if is_pair else _by_files(files)
    elif data.is_table and not find_header(data, "path"):
        return (
            _held_as("text")
            if find_header(data, "text")
            else _held_as("steps") * holds_signals(data)
        )
    return []


def _held_as(column: str) -> list[type[Kind]]:
    return [kind for kind in KINDS.values() if column in kind.columns]


def _by_files(files: list[Path]) -> Kinds:
    """By their arrays, or else the one that claims the most of them."""
    if claims := _claims(_arrays(files)):
        return [*claims]
    return [max(KINDS.values(), key=lambda kind: kind.claim_files(files))] if files else []


def _claims(arrays: Sequence[Array]) -> dict[type[Kind], Claim]:
    """The strongest first, whichever model asks."""
    claims = [(kind, kind.claim_arrays(arrays)) for kind in KINDS.values()] if arrays else []
    return {kind: claim for kind, claim in sorted(claims, key=lambda pair: -pair[1]) if claim}


def _arrays(contents: Sequence[Path | Array]) -> list[Array]:
    """A few of the items, if most are arrays or .npy files."""
    found = [c for c in contents if isinstance(c, np.ndarray) or c.suffix.lower() == ".npy"]
    if 2 * len(found) > len(contents):
        with suppress(OSError, ValueError, EOFError):
            some = random.Random(0).sample(found, min(len(found), ARRAYS_LOOKED_AT))
            return [np.load(c, "r", allow_pickle=False) if isinstance(c, Path) else c for c in some]
    return []
