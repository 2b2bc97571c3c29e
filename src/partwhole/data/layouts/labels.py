"""From the cells of a table's label column to classes."""

import ast
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from partwhole.data.collection import Known
from partwhole.errors import DataError, log
from partwhole.settings import DataSettings

USUAL_SEPARATORS = ";|"
ANSWERS = {"yes", "no", "true", "false"}
"""Words that mean the same in any letter case."""
LIST = re.compile(r"""\[(.*)\]|\{(.*)\}|c?\((\s*|\s*["'].*|.*,.*)\)""", re.DOTALL)
QUOTED = re.compile(r""" "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' """, re.VERBOSE)
BLANKS = {"na", "n.a.", "?", "-", "--", "."}

Classes = list[str] | None
"""Those of one cell. None is a missing label, and an empty list one that names no class."""


def tidy(cell: str) -> str:
    return " ".join(re.sub("[\0\u200b]", "", unicodedata.normalize("NFC", cell)).split())


def label_key(cell: str) -> str:
    """What two spellings of one label or group share."""
    return re.sub(r"^(-?\d+)(\.0+|,00?)$", r"\1", tidy(cell)).casefold()


def plain_number(cell: str) -> str:
    """A label such as 2.0000000e+00 is 2."""
    number = cell.replace(",", ".")
    is_number = re.fullmatch(r"[-+]?\d+(\.\d+e[-+]?\d+|e[-+]\d+|\.0+)", number, re.IGNORECASE)
    is_whole = is_number and not re.fullmatch(r"\d+,0", cell) and float(number).is_integer()
    return str(int(float(number))) if is_whole else cell


def plain_numbers(cells: Sequence[str]) -> list[str]:
    return [*map(cache(plain_number), cells)]


def labels_of(
    cells: Sequence[str], path: Path, settings: DataSettings, known: Known | None
) -> list[Classes]:
    """Each cell's classes. Where they all are a trained run's, they are spelled as it has them."""
    counts = Counter(filter(None, cells))
    if settings.missing_labels is None:
        for cell in _blanks(counts, path, known):
            del counts[cell]
    lists = _lists(counts) if settings.label_separator is None else {}
    classes = known and _as_known(counts, lists, known.classes)
    if not classes:
        marks = _separators(counts.keys() - lists.keys(), path, settings.label_separator)
        written = {cell: _pieces(cell, marks) for cell in counts} | lists
        spellings = Counter[str]()
        for cell, names in written.items():
            spellings.update(dict.fromkeys(names, counts[cell]))
        usual = _usual_spellings(spellings, path, settings.label_case)
        classes = {cell: [usual[name] for name in names] for cell, names in written.items()}
    has_several = any(len(names) > 1 for names in classes.values())
    return [(classes.get(cell) if has_several else classes.get(cell) or None) for cell in cells]


def _blanks(counts: Counter[str], path: Path, known: Known | None) -> list[str]:
    """The cells that stand for no label. Among codes such as EU and AS, NA may be one more."""
    others = [cell for cell in counts if cell.casefold() not in {*BLANKS, "none"}]
    words = BLANKS | {"none"} if others and all(map(_is_number, others)) else BLANKS
    blanks = [cell for cell in counts if cell.casefold() in words]
    if known and known.classes:
        return [cell for cell in blanks if label_key(cell) not in map(label_key, known.classes)]
    if any(len(cell) == 1 and not cell.isalnum() for cell in others):
        return [cell for cell in blanks if len(cell) > 1]
    codes = [cell for cell in others if re.fullmatch(r"[A-Z][A-Za-z]?|[A-Z]{3}", cell)]
    names = [cell for cell in blanks if cell.isalpha()]
    are_codes = 2 * len(codes) > len(others) and any(len(code) == 2 for code in codes)
    if names and are_codes and not ANSWERS.issuperset(map(label_key, others)):
        raise DataError(
            f"{path} has the label {names[0]!r} beside {codes[0]!r}. It may be a class, or "
            "stand for a missing label.\nFor a class, pass --data.missing-labels none\n"
            f"For a missing label, pass --data.missing-labels {names[0]}"
        )
    if blanks:
        log.warning(
            "%s: %s is read as a missing label. For a class, pass --data.missing-labels none",
            *(path, " or ".join(map(repr, blanks))),
        )
    return blanks


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d+([.,]0+)?", cell))


def _lists(cells: Collection[str]) -> dict[str, list[str]]:
    """The cells that are written as in Python, NumPy, JSON or R, or as rows of zeros and ones."""
    found = {}
    for cell in cells:
        if match := LIST.fullmatch(cell):
            inner = match[match.lastindex or 0]
            parts = r"[,;|\s]" if re.fullmatch(r"[-\d.,;|\s]*", inner) else "[,;|]"
            is_quoted = inner.lstrip()[:1] in ("'", '"')
            names = map(_unquoted, QUOTED.findall(inner)) if is_quoted else re.split(parts, inner)
            found[cell] = [_whole(name.removesuffix(".")) if not is_quoted else name
                           for name in map(tidy, names) if name]  # fmt: skip
    rows = found.values()
    if len({*map(len, rows)}) == 1 and {name for row in rows for name in row} == {"0", "1"}:
        return {c: [str(at) for at, mark in enumerate(found[c]) if mark == "1"] for c in found}
    return found


def _unquoted(quoted: str) -> str:
    with suppress(ValueError, SyntaxError):
        return str(ast.literal_eval(quoted))
    return quoted[1:-1]


def _pieces(cell: str, marks: str) -> list[str]:
    pieces = re.split(f"[{re.escape(marks)}]", _whole(cell)) if marks else [cell]
    return [_whole(name) for name in map(tidy, pieces) if name]


def _whole(cell: str) -> str:
    """1 for the 1.0 or 1.00 that a spreadsheet makes of it."""
    return re.sub(r"^(-?\d+)(\.0+|,00)$", r"\1", cell)


def _as_known(
    cells: Collection[str], lists: dict[str, list[str]], classes: Sequence[str]
) -> dict[str, list[str]] | None:
    keys = Counter(map(label_key, classes))
    names = {label_key(name): name for name in classes if keys[label_key(name)] == 1}
    names |= {name: name for name in classes}
    found, marks = {}, ("", USUAL_SEPARATORS, f"{USUAL_SEPARATORS},", f"{USUAL_SEPARATORS}, ")
    for cell in cells:
        for pieces in *(_pieces(cell, own) for own in marks), lists.get(cell, [""]):
            if all(own := [names.get(p) or names.get(label_key(p), "") for p in pieces]):
                found[cell] = own
                break
    return found if len(found) == len(cells) else None


def _separators(cells: Collection[str], path: Path, named: str | None) -> str:
    """Commas part labels where the pieces are found alone, or in other places among each other.

    They are within names, such as "tench, Tinca tinca", where no piece is found anywhere else.
    """
    if named is not None:
        return {"none": "", "space": " "}.get(named.lower(), named)
    names = {
        tuple(map(label_key, _pieces(name, ","))): name
        for cell in sorted(cells)
        for name in _pieces(cell, USUAL_SEPARATORS)
    }
    counts = Counter(piece for pieces in names for piece in set(pieces))
    shared = {piece for piece, count in counts.items() if count > 1}
    lists = [pieces for pieces in names if len(pieces) > 1 and shared.intersection(pieces)]
    if not lists:
        return USUAL_SEPARATORS + " " * _do_spaces_part(names.values(), path)
    later = {piece for pieces in lists for piece in pieces[1:]}
    if any(pieces[0] in later or all((p,) in names for p in pieces) for pieces in lists):
        return f"{USUAL_SEPARATORS},"
    raise DataError(
        f"{path} has the label {names[lists[0]]!r}, which may be one class or several.\n"
        "For one, pass --data.label-separator none\nFor several, pass --data.label-separator ,"
    )


def _do_spaces_part(names: Collection[str], path: Path) -> bool:
    """They do if the words are numbers, are each found alone, or come in ever other company."""
    rows = [name.split() for name in names]
    alone = {row[0] for row in rows if len(row) == 1}
    if not (several := [row for row in rows if len(row) > 1]):
        return False
    words = {word for row in several for word in row}
    moving = {row[0] for row in several} & {word for row in several for word in row[1:]}
    is_mixed = moving and len(several) > len(words) and len({*map(len, rows)}) > 1
    if do_part := bool(all(map(str.isdecimal, words)) or words <= alone or is_mixed):
        log.warning(
            "%s: %r is read as several labels. For one, pass --data.label-separator none",
            *(path, " ".join(several[0])),
        )
    return do_part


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
                "class, pass --data.label-case fold\nIf they are two, pass --data.label-case keep"
            )
        log.warning("%s: %s is read as %r.", path, " or ".join(map(repr, others)), usual)
    return {name: names[0] for names in spellings.values() for name in names}
