"""The splits of a comparison. Every model gets the same ones."""

from dataclasses import replace
from typing import NamedTuple

from partwhole.data import Split, split_data
from partwhole.data.checks import Checked
from partwhole.data.splits import cross_validation, few_of_each

CROSS_VALIDATED_BELOW, FOLDS = 2000, 5


class Round(NamedTuple):
    seed: int
    fold: int | None
    split: Split

    @property
    def name(self) -> str:
        return f"seed-{self.seed}" + ("" if self.fold is None else f"-fold-{self.fold}")


def plan_rounds(checked: Checked, seeds: int, per_class: int | None) -> list[Round]:
    """Small data is cross-validated, with new folds for each seed. Other data has one test part."""
    collection, copies = checked.collection, checked.copies
    if len(collection) < CROSS_VALIDATED_BELOW:
        rounds = [
            Round(seed, fold, split)
            for seed in range(seeds)
            for fold, split in enumerate(cross_validation(collection, copies, seed, FOLDS))
        ]
    else:
        split = split_data(collection, copies, 0, stratify=True)
        if not split.test:  # Validation chooses the weights, so it cannot also judge them.
            items = [
                i._replace(part="train" if i.part == "train" else "test") for i in collection.items
            ]
            split = split_data(replace(collection, items=items), copies, 0, stratify=True)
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
    return Split(split.count, validation, split.test, tuple(sorted(unused)))
