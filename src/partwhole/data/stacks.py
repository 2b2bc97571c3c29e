"""Many arrays, held in blocks of one shape so that they are worked on a block at a time."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, groupby, islice

import numpy as np

from partwhole.data.collection import Array

VALUES_IN_A_BLOCK = 2**16
"""So that the steps of a calculation stay in the processor's cache."""


def blocks_of(arrays: Iterable[Array]) -> Iterator[Array]:
    """Neighbours of one shape, stacked."""
    for _, alike in groupby(arrays, lambda array: array.shape):
        for first in alike:
            yield np.array([first, *islice(alike, VALUES_IN_A_BLOCK // max(first.size, 1))])  # noqa: B031


class Stacks:
    def __init__(self, blocks: Iterable[Array]) -> None:
        self.blocks = [*blocks]
        self._starts = [0, *accumulate(map(len, self.blocks))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, at: int) -> Array:
        block = bisect_right(self._starts, at) - 1
        return self.blocks[block][at - self._starts[block]]  # type: ignore[no-any-return]

    def each(self, work: Callable[[Array], Array]) -> Array:
        """What gives a row for each array of a block, for all the arrays."""
        return np.concatenate([*map(work, self.blocks)])

    def within(self, some: slice) -> Iterator[Array]:
        first, end = bisect_right(self._starts, some.start) - 1, min(some.stop, len(self))
        for at in range(first, bisect_right(self._starts, end - 1)):
            start = self._starts[at]
            yield self.blocks[at][max(some.start - start, 0) : end - start]
