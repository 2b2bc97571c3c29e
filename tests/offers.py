"""Reading data as a user would, and following what a refusal offers."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import partwhole as pw
from partwhole.cli import flags
from partwhole.data.usable import labelled_part
from partwhole.datasets.detection import open_as_one_of
from partwhole.settings import DataSettings


def opened(data, **settings):
    return open_as_one_of(data, None, DataSettings(**settings))[0]


def seen(data, **settings):
    """The content, labels and split of each item that a classifier would get."""
    items = labelled_part(opened(data, **settings), DataSettings(**settings)).items
    return [
        (
            item.content.read_bytes() if isinstance(item.content, Path) else item.content.tolist(),
            item.labels,
            item.split,
        )
        for item in items
    ]


def offers(data, match=None, **settings):
    """The settings of each flag that the refusal offers, parsed by the command line."""
    with pytest.raises(pw.DataError, match=match) as refusal:
        labelled_part(opened(data, **settings), DataSettings(**settings)).learnable_classes()
    found = [shlex.split(offer) for offer in re.findall(r"--data\..*", str(refusal.value))]
    parsed = [vars(flags.parse("inspect", flags.Inspect, ["d", *words]).data) for words in found]
    usual = vars(DataSettings())
    return [{name: own[name] for name in own if own[name] != usual[name]} for own in parsed]


def table(columns, separator=",", header=True):
    rows = [list(columns)] * header + list(zip(*columns.values(), strict=True))
    cells = ([f'"{c}"' if separator in str(c) else str(c) for c in row] for row in rows)
    return "".join(separator.join(row) + "\n" for row in cells)


def numbered(rows, form="t{}"):
    return {form.format(at): column for at, column in enumerate(np.transpose(rows))}
