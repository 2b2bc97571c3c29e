"""From the cells of a table's label column to classes."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from partwhole.data.collection import Known
from partwhole.errors import DataError, log
from partwhole.settings import DataSettings

USUAL_SEPARATORS = ";|"
ANSWERS = {"yes", "no", "true", "false"}
"""Words that mean the same in any letter case."""


def tidy(cell: str) -> str:
    return " ".join(re.sub("[\0\u200b]", "", unicodedata.normalize("NFC", cell)).split())


def label_key(cell: str) -> str:
    """What two spellings of one label or group share."""
    return re.sub(r"^(-?\d+)(\.0+|,00?)$", r"\1", tidy(cell)).casefold()


def labels_of(
    cells: Sequence[str], path: Path, settings: DataSettings, known: Known | None
) -> list[list[str]]:
    """Each cell's classes. Where they all are a trained run's, they are spelled as it has them."""
    counts = Counter(cells)
    classes = known and _as_known(counts, known.classes)
    if not classes:
        marks = _separators(counts, path, settings.label_separator)
        written = {cell: _pieces(cell, marks) for cell in counts}
        spellings = Counter(name for cell in cells for name in written[cell])
        usual = _usual_spellings(spellings, path, settings.label_case)
        classes = {cell: [usual[name] for name in names] for cell, names in written.items()}
    return [classes[cell] for cell in cells]


def _pieces(cell: str, marks: str) -> list[str]:
    pieces = re.split(f"[{re.escape(marks)}]", _whole(cell)) if marks else [cell]
    return [_whole(name) for name in map(tidy, pieces) if name]


def _whole(cell: str) -> str:
    """1 for the 1.0 or 1.00 that a spreadsheet makes of it."""
    return re.sub(r"^(-?\d+)(\.0+|,00)$", r"\1", cell)


def _as_known(cells: Collection[str], classes: Sequence[str]) -> dict[str, list[str]] | None:
    keys = Counter(map(label_key, classes))
    names = {label_key(name): name for name in classes if keys[label_key(name)] == 1}
    names |= {name: name for name in classes}
    found = {}
    for cell in cells:
        for marks in "", USUAL_SEPARATORS, f"{USUAL_SEPARATORS},":
            own = [names.get(p) or names.get(label_key(p), "") for p in _pieces(cell, marks)]
            if all(own):
                found[cell] = own
                break
    return found if len(found) == len(cells) else None


def _separators(cells: Collection[str], path: Path, named: str | None) -> str:
    """Commas part labels where the pieces are found alone, or in other places among each other.

    They are within names, such as "tench, Tinca tinca", where no piece is found anywhere else.
    """
    if named is not None:
        return "" if named.lower() == "none" else named
    names = {
        tuple(map(label_key, _pieces(name, ","))): name
        for cell in cells
        for name in _pieces(cell, USUAL_SEPARATORS)
    }
    counts = Counter(piece for pieces in names for piece in set(pieces))
    shared = {piece for piece, count in counts.items() if count > 1}
    lists = [pieces for pieces in names if len(pieces) > 1 and shared.intersection(pieces)]
    if not lists:
        return USUAL_SEPARATORS
    later = {piece for pieces in lists for piece in pieces[1:]}
    if any(pieces[0] in later or all((p,) in names for p in pieces) for pieces in lists):
        return f"{USUAL_SEPARATORS},"
    raise DataError(
        f"{path} has the label {names[lists[0]]!r}, which may be one class or several.\n"
        "For one, pass --data.label-separator none. For several, pass --data.label-separator ,"
    )


def _usual_spellings(counts: Counter[str], path: Path, case: str | None) -> dict[str, str]:
    """A stray spelling joins the commonest. Two that are both common may be two classes."""
    if case == "keep":
        return {name: name for name in counts}
    spellings = defaultdict(list)
    for name in sorted(counts, key=lambda name: (-counts[name], name.swapcase())):
        spellings[label_key(name)].append(name)
    for key, (usual, *others) in spellings.items():
        if case or not others:
            continue
        most_strays = 2 if len(key) < 3 else max(counts[usual] / 10, 2)
        if counts[others[0]] > most_strays and key not in ANSWERS:
            raise DataError(
                f"{path} has the labels {usual!r} ({counts[usual]:,} rows) and {others[0]!r} "
                f"({counts[others[0]]:,}), which differ only in letter case.\nIf they are one "
                "class, pass --data.label-case fold. If they are two, pass --data.label-case keep."
            )
        log.warning("%s: %s is read as %r.", path, " or ".join(map(repr, others)), usual)
    return {name: names[0] for names in spellings.values() for name in names}
