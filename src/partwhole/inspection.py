"""What would be read from some data, and what looks wrong with it."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from partwhole.data import Kind, Source, Split
from partwhole.data.checks import Checked, check_data
from partwhole.data.leakage.groups import sets_of
from partwhole.data.splits import Ties
from partwhole.data.usable import labelled_part
from partwhole.datasets import Data
from partwhole.datasets.detection import open_as_one_of
from partwhole.errors import DataError, taken_warnings
from partwhole.figures import Figure, Passages, Sheet
from partwhole.files import write_file
from partwhole.report.pages import render_contact_sheet
from partwhole.seeding import CPU
from partwhole.settings import DataSettings

FEWEST_IN_A_CLASS = 5
ROWS, COLUMNS = 60, 12


def inspect_data(data: Data, settings: DataSettings, seed: int, out: Path | None) -> dict[str, Any]:
    with taken_warnings() as warned:
        collection, kind = open_as_one_of(data, None, settings)
    checked = check_data(collection, kind, replace(settings, skip_bad=True))
    collection = checked.collection
    problems = [*_problems(checked), *map(_of_warning, warned)]
    usable, train, sizes = checked, list(range(len(collection))), {}
    try:
        with taken_warnings():
            if (labelled := labelled_part(collection, settings)) is not collection:
                usable = check_data(labelled, kind, settings)
        train = list(range(len(labelled)))
        split = usable.split(seed, stratify=True)
        train, (shared, leaks) = split.train, _leaks(usable, split)
        sizes = {"train": len(train), "validation": len(split.validation), "test": len(split.test)}
        sizes |= {"crossing": shared, "left_out": len(split.unused)}
        problems += leaks
        labelled.require_classes(labelled.subset(labelled.indices("train")).classes)
    except DataError as error:
        problems.append(_problem("split", str(error)))
    preprocessing, account = usable.survey.fitted(train), collection.account
    counts = Counter(name for item in collection.items for name in item.labels)
    facts = {
        "layout": account.layout,
        "files": [*account.files],
        "columns": {**account.columns},
        "count": len(collection),
        "distinct": len(set(collection.digests)),
        "unique": len(collection) - sum(len(members) - 1 for members in checked.copy_sets),
        "groups": len({item.group for item in collection.items} - {None}),
        "families": [checked.names(members) for members in checked.family_sets],
        **checked.survey.facts(),
        "read_as": str(preprocessing),
        "split": sizes,
        "classes": {name: counts[name] for name in collection.classes},
        "problems": problems,
    }
    if out:
        sheets = list(_sheets(checked, preprocessing))
        write_file(out, render_contact_sheet(Path(collection.name).name, facts, sheets))
    return facts


def _problem(kind: str, message: str, items: list[str] | None = None) -> dict[str, Any]:
    return {"kind": kind, "message": message, "items": items or []}


def _of_warning(record: logging.LogRecord) -> dict[str, Any]:
    """What was left out is named in full."""
    if "items" in (own := vars(record)):
        return _problem("left out", own["told"].removesuffix(":"), own["items"])
    return _problem("layout", record.getMessage())


def _problems(checked: Checked) -> Iterator[dict[str, Any]]:
    collection, conflicts = checked.collection, checked.conflicts
    for name, reason in checked.unreadable.items():
        yield _problem("unreadable", reason, [name])
    for members in conflicts:
        yield _problem("conflict", "Copies have different labels.", checked.names(members))
    for members in checked.copy_sets:
        if len({collection.digests[at] for at in members}) == 1:
            yield _problem("copies", "These are the same bytes.", checked.names(members))
        else:
            yield _problem(
                "near copies",
                "These are the same, but resized, turned or saved again.",
                checked.names(members),
            )
    counts = Counter(name for item in collection.items for name in item.labels)
    if counts and (bare := [item.name for item in collection.items if item.label is None]):
        yield _problem("unlabelled", "These have no class, so a classifier leaves them out.", bare)
    if not counts and collection.account.doubt:
        yield _problem("no labels", collection.account.doubt)
    if rare := [name for name, count in counts.items() if count < FEWEST_IN_A_CLASS]:
        message = f"These classes have under {FEWEST_IN_A_CLASS} items, too few to be scored."
        yield _problem("rare classes", message, rare)
    spellings = Counter(name.casefold().strip() for name in counts)
    if alike := [name for name in counts if spellings[name.casefold().strip()] > 1]:
        yield _problem("class names", "These classes differ only in case or spaces.", alike)


def _leaks(checked: Checked, split: Split) -> tuple[int, list[dict[str, Any]]]:
    """How many held-out items are tied to the training split as it was given, and the problems."""
    ties = Ties(checked.collection, checked.copies, checked.families, None)
    held = split.test + split.validation
    shared = sorted(set(held).difference(ties.apart(held, list(split.unused))))
    message = "Training leaves out the copies of these held-out items, and their groups."
    problems = [_problem("leak", message, checked.names(shared))] * bool(shared)
    crossing = np.intersect1d(ties.likely[split.test or split.validation], ties.likely[split.train])
    for members in sets_of(ties.likely, np.flatnonzero(np.isin(ties.likely, crossing)).tolist()):
        message = "These are on both sides of the split, which flatters the scores."
        problems.append(_problem("crossing families", message, checked.names(members)))
    return len(shared), problems


def _sheets(checked: Checked, kind: Kind) -> Iterator[Figure]:
    collection = checked.collection

    def show(members: list[int]) -> Tensor | list[str]:
        source = Source.load(collection.subset(members), kind, CPU)
        return source.shown(torch.arange(len(members)))

    classes: dict[str, list[int]] = {name: [] for name in collection.classes}
    for at, item in enumerate(collection.items):
        for name in item.labels or ["no label"]:
            classes.setdefault(name, []).append(at)
    rows = [(f"{name} ({len(members):,})", members) for name, members in classes.items()]
    sheets = {
        "Classes": (
            f"Items spread evenly through each of the first {ROWS} classes, as a model gets them.",
            rows,
        ),
        "Conflicts": (
            "Each row is one item that has several labels.",
            _rows(checked, checked.conflicts),
        ),
        "Copies": ("Each row is one item, found several times.", _rows(checked, checked.copy_sets)),
        "Families": (
            "Each row is taken for one specimen or video, by its names and its content.",
            _rows(checked, checked.family_sets),
        ),
    }
    for title, (caption, shown) in sheets.items():
        with suppress(DataError):
            if shown and isinstance(show(shown[0][1][:1]), Tensor):
                spread = [
                    (n, own[:: max(len(own) // COLUMNS, 1)][:COLUMNS]) for n, own in shown[:ROWS]
                ]
                yield Sheet(
                    title, caption, [(n, cast(Tensor, show(own))) for n, own in spread], side=64
                )
            elif shown:
                firsts = [(at, name) for name, members in shown[:ROWS] for at in members[:3]]
                texts = cast(list[str], show([at for at, _ in firsts]))
                yield Passages(title, "The first texts of each.", texts, [[n] for _, n in firsts])


def _rows(checked: Checked, sets: list[list[int]]) -> list[tuple[str, list[int]]]:
    return [(", ".join(Path(name).name for name in checked.names(s[:3])), s) for s in sets[:ROWS]]
