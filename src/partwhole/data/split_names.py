"""The words for train, validation and test, as files, folders, keys and cells spell them."""

import re
from collections.abc import Iterable
from typing import Literal

SplitName = Literal["train", "validation", "test"]

SPLIT_NAMES: dict[str, SplitName] = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}
SPLIT_WORDS: dict[str, SplitName] = SPLIT_NAMES | {
    "trainval": "train",
    "trainset": "train",
    "dev": "validation",
    "devel": "validation",
    "development": "validation",
    "validate": "validation",
    "publictest": "validation",
    "privatetest": "test",
    "testset": "test",
    "eval": "test",
    "evaluation": "test",
    "holdout": "test",
}
"""They name a split only where other names nearby do too."""


def words_of(name: str) -> list[str]:
    """Of x_train2 or trainLabels, in lower case."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def split_in(name: str) -> tuple[SplitName | None, str]:
    """The one split that a name speaks of, and the rest of its words."""
    words = words_of(name)
    if (whole := "".join(words)) in SPLIT_WORDS:
        return SPLIT_WORDS[whole], ""
    splits = {SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS}
    if len(splits) != 1:
        return None, " ".join(words)
    return splits.pop(), " ".join(word for word in words if word not in SPLIT_WORDS)


def splits_of(names: Iterable[str]) -> dict[str, SplitName]:
    """For those that speak of one. Beside a test split, "eval" is the validation split."""
    found = {name: split for name in names if (split := split_in(name)[0])}
    tests = [name for name, split in found.items() if split == "test"]
    if "validation" not in found.values() and any("test" in name.lower() for name in tests):
        found |= {name: "validation" for name in tests if "test" not in name.lower()}
    return found
