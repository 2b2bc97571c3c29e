"""Telling what kind of item some data holds, where the model does not settle it."""

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from partwhole.data import KINDS, Array, Collection, Kind
from partwhole.data.file_names import names_a_file
from partwhole.data.kinds.base import Claim
from partwhole.data.layouts.archives import by_its_own_name
from partwhole.data.layouts.array_files import array_files
from partwhole.data.layouts.array_labels import plain
from partwhole.data.layouts.array_names import array_role
from partwhole.data.layouts.arrays import Arrays
from partwhole.data.layouts.objects import Given, as_given
from partwhole.data.layouts.place import Place
from partwhole.data.layouts.table_folders import FEWEST_FILES, loose_files, own_tables
from partwhole.data.layouts.tables import contents_of
from partwhole.datasets.opening import Data, list_data, open_data, opened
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
    with by_its_own_name(given := as_given(data, settings)):
        kind = next((kind for kind in _by_layout(given) if kind in kinds), kinds[0])
    collection = list_data(given, kind, settings, None)
    if collection.account.is_of_one_kind:
        return opened(collection, kind, settings, None), kind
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
    return opened(collection, kind, settings, None), kind


def _by_layout(given: Given) -> Iterator[type[Kind]]:
    """What it may be before it is listed, the likeliest first."""
    if isinstance(given, Arrays):
        rows = (plain(own) for key, own in given.arrays.items() if array_role(key) == "x")
        with suppress(TypeError, StopIteration):
            first: object = next(iter(next(iter(rows))))
            if isinstance(first, str | Path):
                is_file = isinstance(first, Path) or names_a_file(first)
                yield from _by_files([Path(first)]) if is_file else _claims([np.array(first)])
    elif not isinstance(given, Place):
        yield from _by_layout(next(iter(given.values()))[1])
    elif given.is_table:
        for content in contents_of(given):
            if content in ("path", "items"):
                return
            yield from (kind for kind in KINDS.values() if content in kind.columns)
    elif given.is_folder and not array_files(given):
        files = loose_files(given)
        by_files = _by_files(files[:: len(files) // FILES_LOOKED_AT + 1])
        has_items = by_files and by_files[0].claim_files(files[:FILES_LOOKED_AT]) >= FEWEST_FILES
        if not has_items and given.settings.layout not in ("folders", "names"):
            with suppress(DataError):
                for path in [*own_tables(given, None)][:1]:
                    yield from _by_layout(given.within(path))
        yield from by_files if has_items else _by_files(given.files[:FILES_LOOKED_AT])


def _by_files(files: list[Path]) -> Kinds:
    """By their arrays, or else those that claim any of them, by how many."""
    if claims := _claims(_arrays(files)):
        return [*claims]
    counts = {kind: kind.claim_files(files) for kind in KINDS.values()}
    ranked = sorted(counts, key=lambda kind: -counts[kind])
    return ranked[:1] + [kind for kind in ranked[1:] if counts[kind]] if files else []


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
