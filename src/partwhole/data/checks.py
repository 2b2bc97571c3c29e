"""What `inspect` and `train` both find out about data, before any model sees it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from partwhole.data.cache import tidy_cache
from partwhole.data.collection import Array, Collection
from partwhole.data.kinds.base import Kind, Survey
from partwhole.data.leakage.families import find_families
from partwhole.data.leakage.groups import components, sets_of, shared_indices, sharing
from partwhole.data.leakage.learned import Learned
from partwhole.data.splits import Split, split_data
from partwhole.errors import DataError, SettingError, Unreadable
from partwhole.settings import DataSettings


@dataclass(frozen=True)
class Checked:
    collection: Collection
    """The items that can be read."""
    survey: Survey
    copies: Array
    unreadable: dict[str, str]
    """The reason for each of the others, by its name."""
    skipped: list[str]
    """The digest of each of those, in hexadecimal."""
    finds_families: bool

    @cached_property
    def copy_numbers(self) -> Array:
        """A number for each item, shared by copies and near copies."""
        same_bytes = sharing(enumerate(self.collection.digests))
        return components(len(self.collection), same_bytes, self.copies)

    @cached_property
    def copy_sets(self) -> list[list[int]]:
        """Each set of two or more items that are copies or near copies."""
        return sets_of(self.copy_numbers, shared_indices(self.copy_numbers))

    @cached_property
    def families(self) -> Array:
        """Pairs of indices that link each family."""
        likenesses = self.survey.likenesses() if self.finds_families else ()
        return find_families(self.collection, likenesses, self.copy_numbers)

    @property
    def family_sets(self) -> list[list[int]]:
        numbers = components(len(self.collection), self.copies, self.families)
        return sets_of(numbers, np.flatnonzero(np.isin(numbers, numbers[self.families])).tolist())

    @property
    def conflicts(self) -> list[list[int]]:
        """The sets of copies whose labels differ."""
        items = self.collection.items
        return [s for s in self.copy_sets if len({items[at].label for at in s} - {None}) > 1]

    def names(self, members: list[int]) -> list[str]:
        return [self.collection.items[at].name for at in members]

    def split(
        self,
        seed: int,
        *,
        stratify: bool,
        with_test: bool = True,
        before: Array | None = None,
        holds_out: bool = True,
    ) -> Split:
        return split_data(
            *(self.collection, self.copies, seed),
            stratify=stratify,
            with_test=with_test,
            families=self.families,
            before=before,
            holds_out=holds_out,
        )

    def learned(self, exposures: Array) -> Learned:
        return Learned.of(self.collection, self.survey.signatures, self.copy_numbers, exposures)

    def exposures(self, learned: Learned, *, by_group: bool = True) -> Array:
        return learned.exposures(self.collection, self.survey.signatures, by_group=by_group)


def check_data(collection: Collection, kind: type[Kind], settings: DataSettings) -> Checked:
    """Read every item. Those that cannot be read are an error, unless `settings` says to skip."""
    for name in "size", "length", "augment", "alpha", "ink", "points", "up", "normals":
        if getattr(settings, name) and name not in kind.options:
            raise SettingError(f"--data.{name} is not for {kind.noun}. Leave it out.")
    tidy_cache(collection)
    problems: dict[str, str] = {}
    skipped = []
    try:
        survey = kind.survey(collection, settings)
    except Unreadable as error:
        if len(error.problems) == len({item.name for item in collection.items}):
            raise
        if not settings.skip_bad:
            raise DataError(f"{error}\nTo go on without them, pass --data.skip-bad.") from error
        problems = dict(error.problems)
        rows = zip(collection.items, collection.digests, strict=True)
        skipped = [digest for item, digest in rows if item.name in problems]
        collection = collection.without(set(skipped))
        survey = kind.survey(collection, settings)
    digests = [digest.hex() for digest in skipped]
    return Checked(collection, survey, survey.copies(), problems, digests, settings.families)
