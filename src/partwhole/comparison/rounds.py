"""The splits of a comparison. Every model gets the same ones."""

from dataclasses import replace
from typing import NamedTuple

from partwhole.data import Array, Split
from partwhole.data.checks import Checked
from partwhole.data.splits import cross_validation, few_of_each, split_data
from partwhole.errors import DataError

CROSS_VALIDATED_BELOW, FOLDS = 2000, 5


class Round(NamedTuple):
    seed: int
    fold: int | None
    split: Split

    @property
    def name(self) -> str:
        return f"seed-{self.seed}" + ("" if self.fold is None else f"-fold-{self.fold}")


def plan_rounds(checked: Checked, seeds: int, per_class: int | None, before: Array) -> list[Round]:
    """Small data is cross-validated, with new folds for each seed, unless it came with a split.

    `before` is each item's exposure to the runs that any of the models start from.
    """
    collection, copies, families = checked.collection, checked.copies, checked.families
    given = {item.split for item in collection.items}
    if len(collection) < CROSS_VALIDATED_BELOW and len(given) == 1:
        rounds = [
            Round(seed, fold, split)
            for seed in range(seeds)
            for fold, split in enumerate(
                cross_validation(collection, copies, seed, FOLDS, families, before)
            )
        ]
    else:
        if "test" not in given:  # Validation chooses the weights, so it cannot also judge them.
            items = [
                i if i.split == "train" else i._replace(split="test") for i in collection.items
            ]
            collection = replace(collection, items=items)
        split = split_data(collection, copies, 0, stratify=True, families=families, before=before)
        if not split.test:
            raise DataError(f"{collection.name} has no test item that is new to every model.")
        rounds = [Round(seed, None, split) for seed in range(seeds)]
    if per_class is None:
        return rounds
    return [each._replace(split=_thinned(checked, each, per_class)) for each in rounds]


def _thinned(checked: Checked, whole: Round, count: int) -> Split:
    """Few labels are few for validation too: it keeps half as many."""
    collection, split = checked.collection, whole.split
    train = few_of_each(collection, split.train, count, whole.seed)
    validation = few_of_each(collection, split.validation, (count + 1) // 2, whole.seed)
    unused = set(range(split.count)).difference(train, validation, split.test)
    return replace(split, validation=validation, unused=tuple(sorted(unused)))
