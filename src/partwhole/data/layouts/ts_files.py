"""The .ts files of the UEA and UCR archives: channels between colons, and the label last."""

import re

import numpy as np

from partwhole.data.collection import Account, Array, Collection, Item, Known
from partwhole.data.kinds.base import Kind
from partwhole.data.layouts.labels import plain_number
from partwhole.data.layouts.place import Place
from partwhole.data.layouts.signal_tables import upright
from partwhole.data.readers.delimited import read_text
from partwhole.errors import DataError


def read_ts(place: Place, kind: type[Kind], known: Known | None) -> Collection:
    text, path = read_text(place.path, place.settings.encoding), place.path
    if not (start := re.search(r"^\s*@data\s*$", text, re.IGNORECASE | re.MULTILINE)):
        raise DataError(f"{path} has no line @data, so it is no .ts file of signals.")
    head = text[: start.end()]
    is_on = {
        name.lower()
        for name in re.findall(r"^\s*@(\w+)\s+true", head, re.IGNORECASE | re.MULTILINE)
    }
    if "targetlabel" in is_on and (known is None or known.needs_labels):
        raise DataError(f"{path} has a number to predict for each signal. Give it classes instead.")
    items = list[Item]()
    for line, row in enumerate(text[start.end() :].split("\n"), head.count("\n") + 1):
        if not (row := row.strip()) or row[0] in "#%":
            continue
        # With stamps, a value is (TIME,VALUE), and the time may hold colons.
        channels = re.sub(r"\([^()]*,([^,()]*)\)", r"\1", row).split(":")
        label = channels.pop().strip() if is_on & {"classlabel", "targetlabel"} else ""
        try:
            content = _signal(channels)
        except ValueError as error:
            raise DataError(f"{path}, line {line:,}, is cut off or faulty ({error}).") from error
        is_class = "classlabel" in is_on and label not in ("", "?")
        items.append(Item(len(items), content, plain_number(label) if is_class else None))
    return Collection(place.given, items, account=Account("a .ts file", is_of_one_kind=True))


def _signal(channels: list[str]) -> Array:
    rows = [np.array(own.replace("?", "nan").split(","), float) for own in channels]
    if not rows:
        raise ValueError("it has no label after a colon")
    signal = np.full((len(rows), max(map(len, rows))), np.nan)
    for own, row in zip(signal, rows, strict=True):
        own[: len(row)] = row
    return upright(signal)
