"""One data set from a piece for each split. The first piece decides how the others are read."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from partwhole.data.collection import Collection, Item, Known
from partwhole.data.split_names import SplitName
from partwhole.errors import DataError, log
from partwhole.settings import DataSettings, updated


class Part(NamedTuple):
    read: Callable[[DataSettings, Known | None], Collection]
    split: SplitName | None
    """Of all its items. With "train" or None, it may name splits of its own."""
    name: str
    """Empty for data in memory."""


def joined(
    name: str, parts: Sequence[Part], settings: DataSettings, known: Known | None
) -> Collection:
    """Rows count through all. A held-out piece need not have labels."""
    first = parts[0].read(settings, known)
    account, items, start = first.account, list[Item](), 0
    if parts[1:]:
        settings, known = updated(settings, first.settled), known or _known_from(first)
    for at, part in enumerate(parts):
        own = _later(part, settings, known) if at and known else first
        is_held = part.split not in (None, "train")
        for reason, count in own.account.left_out.items() if at else ():
            account = account.counting(reason, count)
        items += (
            _moved(own.items, start, part if is_held else part._replace(split=None))
            if at or is_held
            else own.items
        )
        start += 1 + max(
            (item.id for item in own.items[-1:] if isinstance(item.id, int)), default=-1
        )
    files = [part.name for part in parts if part.name]
    return Collection(name, items, settled=first.settled, account=account._replace(files=files))


def _known_from(first: Collection) -> Known:
    sizes = {None if isinstance(item.content, Path) else item.content.size for item in first.items}
    return Known(first.classes, sizes.pop() if len(sizes) == 1 else None)


def _later(part: Part, settings: DataSettings, known: Known) -> Collection:
    try:
        return part.read(settings, known)
    except DataError as error:
        if part.split == "train":
            raise
        found = part.read(settings, known._replace(needs_labels=False))
        log.warning("%s is read without labels. %s", found.name, str(error).partition("\n")[0])
        return found


def _moved(items: Sequence[Item], start: int, part: Part) -> list[Item]:
    def name(item: Item) -> int | str:
        if isinstance(item.id, int):
            return start + item.id
        return item.id if isinstance(item.content, Path) else f"{part.name}: {item.id}"

    return [Item(name(i), i.content, i.label, part.split or i.split, *i[4:]) for i in items]
