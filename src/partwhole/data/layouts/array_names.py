"""Which array is which, by the names that published files give them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from partwhole.data.collection import natural_order
from partwhole.data.split_names import SPLIT_WORDS, SplitName, split_in
from partwhole.errors import DataError, offered
from partwhole.settings import DataSettings

# The surest first.
ROLES = {
    "x": "x images image imgs img pixelvalues pixels signals signal points pointclouds clouds "
    "texts text sentences sentence paths path inputs input data features samples series arr0",
    "y": "y labels label lbls targets target ys arr1",
    "groups": " ".join(
        who + end for who in ("group", "patient", "subject") for end in ("s", "", "id", "ids")
    ),
    "classes": "classes classnames labelnames targetnames listclasses categories",
    "split": "split splits subset",
}
RANKS = {
    word: (role, rank) for role, words in ROLES.items() for rank, word in enumerate(words.split())
}
GLUED = re.compile(rf"^([xy])({'|'.join(SPLIT_WORDS)})$|^({'|'.join(SPLIT_WORDS)})([xy])$")
PREFIXED, BY_PLACE = 100, 200
"""What is added to the rank of a name such as fine_labels, and of one such as arr_0."""


class Name(NamedTuple):
    split: SplitName | None
    role: str | None
    rank: int
    words: str
    """Without those of its split."""


def parsed(key: str) -> Name:
    """A key may lie in files and folders, as train/ply_data_0.h5/label does."""
    pieces = [_split_and_rest(piece) for piece in key.split("/")]
    split = next((split for split, _ in reversed(pieces) if split), None)
    words = pieces[-1][1]
    if words == "arr 0" and pieces[1:] and parsed(key.rpartition("/")[0]).role:
        return parsed(key.rpartition("/")[0])
    bare = [word for word in words.split() if word not in ("set", "orig")]
    if found := RANKS.get("".join(bare)):
        return Name(split, found[0], found[1] + BY_PLACE * words.startswith("arr"), words)
    if bare and (found := RANKS.get(bare[-1])) and found[0] in "xy":
        return Name(split, found[0], PREFIXED, words)
    return Name(split, None, 0, words)


def _split_and_rest(name: str) -> tuple[SplitName | None, str]:
    name = re.sub(r"\.(np[yz]|h5|hdf5|mat|txt|[ct]sv)(\.\w+)?$", "", name, flags=re.IGNORECASE)
    if glued := GLUED.match(name.lower()):
        name = " ".join(filter(None, glued.groups()))
    return split_in(re.sub(r"_te$", "_test", re.sub(r"_tr$", "_train", name)))


def array_role(name: str) -> str | None:
    return parsed(name).role


Chosen = dict[SplitName | None, dict[str, list[str]]]
"""For each split and role, its keys. Several are the pieces of one array."""


def chosen_arrays(keys: Iterable[str], name: str, settings: DataSettings) -> tuple[Chosen, str]:
    """With the doubt, if there are several arrays of labels."""
    names = {key: _as_set(key, settings) for key in keys}
    found = defaultdict[tuple[SplitName | None, str], list[str]](list)
    for key in sorted(names, key=lambda key: (names[key].rank, natural_order(key))):
        if (own := names[key]).role:
            best = found[own.split, own.role]
            best += [key] * (not best or names[best[0]].rank == own.rank)
    chosen, doubt = Chosen(), ""
    for (split, role), best in found.items():
        if len({re.sub(r"\d+", "", key) for key in best}) == 1 or role not in "xy":
            chosen.setdefault(split, {})[role] = best
            continue
        flag = offered(
            "path_column" if role == "x" else "label_column", [names[k].words for k in best]
        )
        doubt = f"{name} has the arrays {' and '.join(best)}. Keep one, or choose it:\n{flag}"
        if role == "x":
            raise DataError(doubt)
    return chosen, doubt


def _as_set(key: str, settings: DataSettings) -> Name:
    own = parsed(key)
    named = {"x": settings.path_column, "y": settings.label_column, "groups": settings.group_column}
    for role, wanted in named.items():
        if wanted and parsed(wanted).words == own.words:
            return own._replace(role=role, rank=-1)
    is_off = own.role == "y" and (settings.label_column or "").lower() == "none"
    return own._replace(role=None) if is_off else own
