"""Groups that nobody declared: the shots of one specimen, or the frames of one video.

Files that share a stem are a family if their content confirms it. They must be far more like one
another than like the rest of their class, so a look that the class shares confirms nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from partwhole.data.collection import Array, Collection
from partwhole.data.leakage.groups import components, sets_of, shared_indices
from partwhole.data.leakage.stems import Namesakes, namesakes

LIKELY, CLEAR, SURE = 3, 5, 8
"""In deviations above strangers. Links that are likely must join three quarters of the files of a
stem, and clear ones over half. Otherwise only the pairs that are sure are joined."""
USUAL_SHARE, MOST_CUT = 0.2, 0.2
"""Where so many stems of one form are families, a mean of about two deviations confirms another."""
STRANGERS, NEIGHBOURS, LEAST_DEVIATION = 12, 2, 0.02
TRIED, PAIRS_TRIED = 100, 3000
"""A costly likeness is first tried on so many stems of one form, where there are more pairs."""


class Likeness(NamedTuple):
    measure: Callable[[Array, Array], Array]
    """Of pairs of items. Higher is more alike, and among strangers it is about normal."""
    is_costly: bool = False
    most_members: float = np.inf
    """One that a whole batch may share cannot confirm a large family."""


def find_families(collection: Collection, likenesses: Sequence[Likeness], copies: Array) -> Array:
    """Pairs that link each family. `copies` numbers the items, alike for those that are copies."""
    forms, own = defaultdict[object, list[Namesakes]](list), copies.tolist()
    for each in namesakes(collection) if likenesses else ():
        distinct = sorted(
            {own[at]: place for place, at in reversed([*enumerate(each.members)])}.values()
        )
        if len(distinct) > 1:
            members = [each.members[place] for place in distinct]
            forms[each.form, each.cross_classes].append(each._replace(members=members))
    labels = collection.class_numbers
    found = [
        family
        for _, stems in sorted(forms.items(), key=str)
        for family in _Trial(sorted(stems), labels).families(likenesses)
    ]
    return _joined(found, labels)


class _Trial:
    """Stems of one form. Each file is paired with the next few, and with some strangers."""

    def __init__(self, stems: Sequence[Namesakes], labels: Array) -> None:
        self.stems, self.labels = stems, labels
        self.sizes = np.array([len(stem.members) for stem in stems])
        self.items = np.concatenate([stem.members for stem in stems])
        self.owners = np.repeat(np.arange(len(stems)), self.sizes)
        places = np.arange(len(self.items))
        pairs = np.concatenate(
            [np.stack([places[:-s], places[s:]], 1) for s in range(1, NEIGHBOURS + 1)]
        )
        self.pairs = pairs[self.owners[pairs[:, 0]] == self.owners[pairs[:, 1]]]
        self.stem_of_pair = self.owners[self.pairs[:, 0]]
        self.surprise = np.zeros(len(self.pairs))
        self.strangers = self._strangers()

    def _strangers(self) -> Array:
        """[stems, STRANGERS, 2]: a member, and another item of the last member's class."""
        random, count = np.random.default_rng(0), len(self.labels)
        order, sizes = np.argsort(self.labels, stable=True), np.bincount(self.labels)
        starts = (self.sizes.cumsum() - self.sizes)[:, None]
        crosses = self.stems[0].cross_classes
        own = self.items[starts + np.arange(STRANGERS) % (1 if crosses else self.sizes[:, None])]
        classes = self.labels[self.items[starts + self.sizes[:, None] - 1]]
        others, members = own.copy(), self.owners * count + self.items
        while (is_member := np.isin(np.arange(len(own))[:, None] * count + others, members)).any():
            drawn = (sizes.cumsum() - sizes)[classes] + random.integers(
                sizes[classes], size=own.shape
            )
            others[is_member] = order[drawn][is_member]
        return np.stack([own, others], 2)

    def families(self, likenesses: Sequence[Likeness]) -> Iterator[Namesakes]:
        is_family = np.zeros(len(self.stems), bool)
        for likeness in likenesses:
            is_open = ~is_family & (self.sizes <= likeness.most_members)
            if likeness.is_costly and is_open[self.stem_of_pair].sum() > PAIRS_TRIED:
                share = self._share_confirmed(likeness, np.flatnonzero(is_open))
                is_family |= is_open & (share >= 0.9)
                is_open &= 0.03 < share < 0.9
            if is_open.any():
                self._measure(likeness, is_open)
                is_family |= self._confirmed()
        if (
            is_family.sum() >= max(USUAL_SHARE * len(is_family), 3)
            and not self.stems[0].cross_classes
        ):
            means = np.bincount(self.stem_of_pair, self.surprise) / np.bincount(self.stem_of_pair)
            is_family |= means > 1 + 2 / np.sqrt(self.sizes - 1)
        yield from compress(self.stems, is_family)
        is_sure = (self.surprise > SURE) & ~is_family[self.stem_of_pair]
        numbers = components(len(self.items), self.pairs[is_sure])
        for places in sets_of(numbers, shared_indices(numbers)):
            yield self.stems[self.owners[places[0]]]._replace(members=self.items[places].tolist())

    def _share_confirmed(self, likeness: Likeness, stems: Array) -> float:
        """Of the first few members of some of the stems."""
        tried = stems[:: -(-len(stems) // TRIED)]
        some = (self.stems[at] for at in tried.tolist())
        trial = _Trial([stem._replace(members=stem.members[:12]) for stem in some], self.labels)
        trial.strangers = self.strangers[tried]
        trial._measure(likeness, np.ones(len(trial.stems), bool))
        return float(trial._confirmed().mean())

    def _measure(self, likeness: Likeness, is_open: Array) -> None:
        strangers = likeness.measure(*self.strangers[is_open].reshape(-1, 2).T).reshape(
            -1, STRANGERS
        )
        usual, spread = np.zeros((2, len(self.stems)))
        usual[is_open], upper = np.quantile(strangers, [0.5, 0.84], axis=1)
        pooled = np.quantile(abs(strangers - usual[is_open, None]), 0.72)
        spread[is_open] = np.maximum(upper - usual[is_open], max(pooled, LEAST_DEVIATION))
        # A class with few strangers does not show how much they vary.
        others = np.bincount(self.labels)[self.labels[self.strangers[:, 0, 1]]] - self.sizes
        spread = np.where(others < STRANGERS / 2, np.maximum(spread, strangers.std()), spread)
        asked = is_open[self.stem_of_pair]
        stems, scores = self.stem_of_pair[asked], likeness.measure(*self.items[self.pairs[asked]].T)
        self.surprise[asked] = np.maximum(
            self.surprise[asked], (scores - usual[stems]) / spread[stems]
        )

    def _confirmed(self) -> Array:
        least = np.maximum(CLEAR / np.sqrt(self.sizes - 1), LIKELY)[self.stem_of_pair]
        most = self._share_linked(self.surprise > least) >= 0.75
        return np.asarray(most | (self._share_linked(self.surprise > CLEAR) > 0.5))

    def _share_linked(self, is_link: Array) -> Array:
        """For each stem, the share of its files in the largest set that the links join."""
        numbers = components(len(self.items), self.pairs[is_link])
        largest = np.zeros(len(self.stems))
        np.maximum.at(largest, self.owners, np.bincount(numbers)[numbers])
        return np.divide(largest, self.sizes)  # type: ignore[no-any-return]


def _joined(families: list[Namesakes], labels: Array) -> Array:
    """The smallest first, and sooner if their stem leads the name.

    A stem that cuts across families, as "flipped" or "exposure2" does, is a tag that gives its
    files a look. Nothing may join most of a class either, and classes only where a family is.
    """
    own, sizes = labels.tolist(), np.bincount(labels).tolist()
    sets: dict[int, list[int]] = {}
    for family in sorted(
        families, key=lambda f: (f.cross_classes, len(f.members) * (3 - 2 * f.leads))
    ):
        members = set(family.members)
        met = {id(sets[at]): sets[at] for at in members if at in sets}.values()
        cut = sum(
            len(members.intersection(other)) for other in met if not members.issuperset(other)
        )
        whole = sorted(members.union(*met))
        counts = Counter(own[at] for at in whole)
        is_tag = cut >= 2 and cut >= MOST_CUT * len(members) and not family.cross_classes
        is_stray = family.cross_classes and not met
        if (
            not is_tag
            and not is_stray
            and all(2 * count <= sizes[label] for label, count in counts.items())
        ):
            sets |= dict.fromkeys(whole, whole)
    pairs = [(members[0], at) for at, members in sets.items() if at != members[0]]
    return np.array(pairs, int).reshape(-1, 2)
