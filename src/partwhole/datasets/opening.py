"""Telling what the user gave, and handing it to its layout."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from partwhole.data import Collection, Kind
from partwhole.data.collection import Account, Known
from partwhole.data.file_names import refuse_file_names
from partwhole.data.layouts.archives import by_its_own_name, shown
from partwhole.data.layouts.array_files import read_array_files
from partwhole.data.layouts.arrays import Arrays, read_arrays
from partwhole.data.layouts.folders import read_folder
from partwhole.data.layouts.objects import Given, as_given
from partwhole.data.layouts.place import Place
from partwhole.data.layouts.recordings import with_recordings
from partwhole.data.layouts.scenes import read_lone_crop, read_scene_table
from partwhole.data.layouts.splitting import Part, joined
from partwhole.data.layouts.table_folders import read_table_folder
from partwhole.data.layouts.tables import read_table
from partwhole.data.usable import without_placeholders
from partwhole.datasets.named import NAMED
from partwhole.datasets.published import read_published
from partwhole.errors import DataError, nearest
from partwhole.settings import DataSettings

Data: TypeAlias = Any
"""A path, a data set's name, `x`, `(x, y)`, a dict like an .npz file, a frame, or a Dataset."""
Layout = Callable[[Place, type[Kind], Known | None], Collection | None]
"""It lists the items at a path, or gives None if they are not laid out in its way."""

LAYOUTS: list[Layout] = [
    read_published,
    read_array_files,
    read_table_folder,
    read_folder,
    read_lone_crop,
    read_scene_table,
    read_table,
]


def open_data(
    data: Data, kind: type[Kind], settings: DataSettings | None = None, known: Known | None = None
) -> Collection:
    """List a data set, with whatever labels and splits it has. Every command comes this way."""
    if isinstance(data, Collection):
        return data
    settings = settings or DataSettings()
    return opened(list_data(as_given(data, settings), kind, settings, known), kind, settings, known)


def opened(
    collection: Collection, kind: type[Kind], settings: DataSettings, known: Known | None
) -> Collection:
    """With what only its files tell."""
    if "steps" in kind.columns:
        collection = with_recordings(collection, settings, known)
    return kind.opened(collection, settings, known)


def list_data(
    given: Given, kind: type[Kind], settings: DataSettings, known: Known | None
) -> Collection:
    collection = _listed(given, kind, settings, known)
    if not collection.items:
        raise DataError(f"{collection.name} is empty.")
    if "text" in kind.columns:
        refuse_file_names(collection, settings, is_training=known is None)
    return collection if kind.is_read_late else without_placeholders(collection, settings, known)


def _listed(
    given: Given, kind: type[Kind], settings: DataSettings, known: Known | None
) -> Collection:
    if isinstance(given, Arrays):
        found = read_arrays(given, kind.from_string, settings, known)
        return replace(found, name=given.name[0].upper() + given.name[1:])
    if isinstance(given, Place):
        with by_its_own_name(given):
            return _list_place(
                replace(given, settings=settings) if given.settings != settings else given,
                kind,
                known,
            )
    parts = [Part(partial(_listed, own, kind), split, "") for split, own in given.values()]
    return joined("The data", parts, settings, known)


def _list_place(place: Place, kind: type[Kind], known: Known | None) -> Collection:
    given, path = place.given, Place(place.given, place.settings).path
    if place.held is not None:
        found = read_scene_table(place, kind, known) or read_table(place, kind, known)
        assert found is not None
        return replace(found, name="The data")
    if not path.exists():
        if (name := given.lower()) in NAMED:
            return Collection(name, NAMED[name](), name, account=Account("a named set"))
        siblings = [str(p) for p in path.parent.iterdir()] if path.parent.is_dir() else []
        guess = nearest(given, [*siblings, *NAMED], cutoff=0.75)
        raise DataError(
            f"{given} does not exist." + (f" Did you mean {guess!r}?" if guess else "") + "\n"
            f"Give a folder, a table, an archive, an .npz file, or one of: {', '.join(NAMED)}."
        )
    # A link to a file stays one: its own suffix and folder decide how it is read.
    location = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    for layout in LAYOUTS:
        if (found := layout(place, kind, known)) is not None:
            return _as_named(replace(found, name=given, location=str(location)), place)
    raise DataError(
        f"{given} is a {path.suffix} file, which is not a data set. Give a folder, a table such as "
        "a .csv, .parquet or .xlsx file, a .zip or .tar archive, or an .npz file."
    )


def _as_named(found: Collection, place: Place) -> Collection:
    """An archive's files go by their paths within it."""
    if not place.unpacked:
        return found
    items = [i._replace(id=shown(place, i.id)) if isinstance(i.id, str) else i for i in found.items]
    files = [shown(place, name) for name in found.account.files]
    account = found.account._replace(files=files, doubt=shown(place, found.account.doubt))
    return replace(found, items=items, account=account)
