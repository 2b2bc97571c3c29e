"""Signals that each have a table of their own, with a row for each moment."""

from dataclasses import replace
from pathlib import Path

from partwhole.data.collection import Collection, Item, Known
from partwhole.data.layouts.log_columns import LogColumns
from partwhole.data.layouts.place import SEPARATED, Place, suffix_of
from partwhole.data.layouts.signal_tables import upright
from partwhole.errors import DataError, Unreadable, leave_out
from partwhole.settings import DataSettings


def with_recordings(
    collection: Collection, settings: DataSettings, known: Known | None
) -> Collection:
    """Each such file is replaced by its values, or its windows. The first names the channels."""
    if not any(map(_is_recording, collection.items)):
        return collection
    items, problems = list[Item](), {}
    for item in collection.items:
        if not _is_recording(item):
            items.append(item)
            continue
        try:
            table = Place(str(item.content), settings).listed
            channels = LogColumns(table, settings).channels if table.body.lines[1:].size else None
            values = table.body.matrix(channels or table.body.numeric, table.path)
        except DataError as error:
            problems[item.name] = str(error).removeprefix(str(item.content)).strip(" ,")
            continue
        if channels and table.header and not settings.step_columns:
            settings = replace(settings, step_columns=tuple(table.names[at] for at in channels))
        signal, window = values.T if channels else values, settings.window
        if not window or signal.shape[1] < 2 * window:
            items.append(item._replace(content=upright(signal[:, :window])))
            continue
        items += [
            item._replace(
                id=f"{item.name}, from row {at + 1}",
                content=upright(signal[:, at : at + window]),
                group=item.group or "/".join(Path(item.name).parts[-2:]).casefold(),
            )
            for at in range(0, signal.shape[1] - window + 1, window)
        ]
    if problems and (len(problems) == len(collection) or (known and not known.needs_labels)):
        raise Unreadable(collection.name, problems)
    if problems and not settings.skip_bad:
        raise Unreadable(collection.name, problems, "To go on without them, pass --data.skip-bad")
    leave_out([f"{name}: {why}" for name, why in problems.items()], "files that cannot be read:")
    account = collection.account.counting("skipped", len(problems))
    account = account._replace(columns={"channels": ", ".join(settings.step_columns or ["all"])})
    settled = {"layout": "long", "step_columns": settings.step_columns}
    return replace(collection, items=items, settled=settled, account=account)


def _is_recording(item: Item) -> bool:
    return isinstance(item.content, Path) and suffix_of(item.content) in SEPARATED
