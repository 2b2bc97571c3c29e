"""What `inspect` and `train` both find out about data, before any model sees it."""

from dataclasses import dataclass
from functools import cached_property

from partwhole.data.cache import tidy_cache
from partwhole.data.collection import Array, Collection
from partwhole.data.groups import joined
from partwhole.data.source import Preprocessing, Survey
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

    @cached_property
    def copy_sets(self) -> list[list[int]]:
        """Each set of two or more items that are copies or near copies."""
        sets = joined(self.collection, range(len(self.collection)), self.copies, by_group=False)
        return [members for members in sets if len(members) > 1]

    @property
    def conflicts(self) -> list[list[int]]:
        """The sets of copies whose labels differ."""
        items = self.collection.items
        return [s for s in self.copy_sets if len({items[at].label for at in s} - {None}) > 1]

    def names(self, members: list[int]) -> list[str]:
        return [self.collection.items[at].name for at in members]


def check_data(
    collection: Collection, kind: type[Preprocessing], settings: DataSettings
) -> Checked:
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
            raise DataError(f"{error}\nTo train without them, pass --data.skip-bad.") from error
        problems = dict(error.problems)
        rows = zip(collection.items, collection.digests, strict=True)
        skipped = [digest for item, digest in rows if item.name in problems]
        collection = collection.without(set(skipped))
        survey = kind.survey(collection, settings)
    return Checked(collection, survey, survey.copies(), problems, [d.hex() for d in skipped])
