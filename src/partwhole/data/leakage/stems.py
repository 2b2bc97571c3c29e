"""The sets of files whose names share a stem, such as piece07 in piece07_3.png."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from partwhole.data.collection import Collection

HASH = r"(?<![a-z\d])(?=[a-f]*\d)(?=\d*[a-f])[a-f\d]{12,}(?![a-z\d])"
WORD = re.compile(rf"{HASH}|\d+|[^\W\d_]+")
MOST_WORDS, MOST_INNER_WORDS = 8, 4

Words = tuple[str, ...]


class Namesakes(NamedTuple):
    members: list[int]
    """Of one class, in the order of their names. Or two, of different classes."""
    form: str
    """How the stem is made. Stems of one form usually mean the same thing."""
    leads: bool
    """Whether their names begin alike."""
    cross_classes: bool = False


def namesakes(collection: Collection) -> Iterator[Namesakes]:
    """A stem that most of a class shares is the class, and a bare number is no name."""
    words, classes = _words(collection), Counter(item.label for item in collection.items)
    shared = defaultdict[Words, dict[str | None, list[int]]](dict)
    for at in sorted(words, key=lambda at: [word.zfill(20) for word in words[at]]):
        for stem in _stems(words[at]):
            shared[stem].setdefault(collection.items[at].label, []).append(at)
    seen = set[tuple[int, ...]]()

    def name_of(at: int) -> object:
        is_bare = "".join(words[at]).isdigit()
        return words[at] if is_bare else os.path.basename(collection.items[at].name)  # noqa: PTH119

    for stem, by_class in shared.items():
        if len(by_class) == 1 and len(next(iter(by_class.values()))) == 1:
            continue
        form = "".join("0" if word.isdigit() else word if word in "^$" else "a" for word in stem)
        kept = [
            members
            for label, members in by_class.items()
            if 2 * len(members) <= classes[label] and not _names_a_class(stem, form, label)
        ]
        found = [
            Namesakes(members, form, words[members[0]][:1] == stem[:1] or "^" in form)
            for members in kept
        ]
        if form != "0$":
            found += [Namesakes([a[-1], b[0]], form, False, True) for a, b in pairwise(kept)]
        for each in found:
            if (key := tuple(each.members)) not in seen and len({name_of(at) for at in key}) > 1:
                seen.add(key)
                yield each


def _words(collection: Collection) -> dict[int, Words]:
    """Of each file that has no group yet. A long name keeps its two ends."""
    found = {}
    for at, item in enumerate(collection.items):
        if isinstance(item.id, str) and item.group is None:
            name = os.path.basename(item.id)  # noqa: PTH119
            words = _words_of(name.rpartition(".")[0] or name)
            del words[MOST_WORDS : -MOST_WORDS // 2]
            found[at] = tuple(words)
    return found


def _words_of(name: str) -> list[str]:
    return WORD.findall(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).casefold())


def _stems(words: Words) -> set[Words]:
    """Each beginning and ending, and within, each run that starts with a word and has a number.

    A number alone counts only where it stands, or piece 3 would be taken for exposure 3.
    """
    count = len(words)
    stems = {words[:end] for end in range(1, count + 1)} | {words[at:] for at in range(1, count)}
    for start in range(1, count - 2):
        if not words[start].isdigit():
            runs = (words[start:end] for end in range(start + 2, start + MOST_INNER_WORDS + 1))
            stems.update(run for run in runs if any(map(str.isdigit, run)))
    stems -= {(word,) for word in words[:1] + words[-1:] if word.isdigit()}
    stems.update(("^", word) for word in words[:1] if word.isdigit())
    stems.update((word, "$") for word in words[-1:] if word.isdigit())
    return stems


def _names_a_class(stem: Words, form: str, label: str | None) -> bool:
    """Without labels, any stem that has no number may be a class's name."""
    return "0" not in form and (label is None or stem == tuple(_words_of(label)))
