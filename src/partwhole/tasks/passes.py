"""Items on their way through a network, which they take once."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from partwhole.data import Source
from partwhole.data.encoding import encoded
from partwhole.data.source import sampled
from partwhole.distributed import current_processes
from partwhole.errors import log
from partwhole.nn.frozen import frozen_encoder

SECONDS_BETWEEN_LINES = 5


class Inference(NamedTuple):
    scores: Tensor
    """[batch, len(task.labels)]. The highest is the prediction. A task may have no labels."""
    embedding: Tensor
    owners: Tensor | None = None
    """From a model that labels points: [batch, points] of indices into the labels, or -1."""
    losses: Tensor | None = None
    """[batch]: how badly each item is explained, from a model that is measured by that."""
    rotation: Tensor | None = None
    """[batch, 3, 3], from a model that finds how a 3-D shape lies: it stands the input upright."""
    features: Tensor | None = None
    """[batch, values]: what baselines get. Unless an encoder gives it, it is the kind's sketch."""


class Pass:
    """What a model makes of some items. It is worked out when first asked for, and then kept."""

    def __init__(
        self, model: Any, source: Source, infer: Callable[[Tensor], Inference] | None = None
    ) -> None:
        self.model, self.source, self._infer = model, source, infer or model.infer

    @cached_property
    @torch.no_grad()
    def inferred(self) -> Inference:
        """Several processes take the batches in turn, and all get all."""
        processes, whole = current_processes(), list[Any]()
        source = encoded(self.source, frozen_encoder(self.model))
        batches = torch.arange(len(source)).split(source.comfortable_batch)
        # A process with no batch of its own still needs the shapes.
        for indices in batches[processes.rank :: processes.size] or [batches[0][:1]]:
            inferred = self._infer(inputs := source.inputs(indices))
            if inferred.features is None:
                inferred = inferred._replace(features=source.kind.sketch(inputs))
            whole = whole or [
                None if t is None else torch.zeros(len(source), *t.shape[1:], dtype=t.dtype)
                for t in inferred
            ]
            for rows, some in zip(whole, inferred, strict=True):
                if some is not None and processes.rank < len(batches):
                    rows[indices] = some.cpu()
        return Inference._make(None if rows is None else processes.total(rows) for rows in whole)

    @property
    def scores(self) -> Tensor:
        return self.inferred.scores

    @property
    def owners(self) -> Tensor:
        assert self.inferred.owners is not None
        return self.inferred.owners

    @property
    def rotation(self) -> Tensor:
        assert self.inferred.rotation is not None
        return self.inferred.rotation

    @property
    def truth(self) -> Tensor:
        """The labels of items that are known to have them."""
        assert self.source.labels is not None
        return self.source.labels

    def subset(self, indices: Tensor) -> "Pass":
        some = Pass(self.model, self.source.subset(indices), self._infer)
        if "inferred" in vars(self):
            some.inferred = Inference._make(
                None if t is None else t[indices] for t in self.inferred
            )
        return some

    def sample(self, most: int) -> "Pass":
        return self if len(self.source) <= most else self.subset(sampled(len(self.source), most))

    def instead(self, inputs: Tensor) -> "Pass":
        """The same items and labels, with other inputs."""
        return Pass(self.model, self.source.holding(inputs))


def progress(doing: str, total: int) -> Callable[[float], None]:
    """A function that takes how much is done, and now and then says so."""
    start = shown = time.monotonic()

    def report(done: float) -> None:
        nonlocal shown
        if (now := time.monotonic()) - shown > SECONDS_BETWEEN_LINES and 0 < done < total:
            left, shown = (now - start) * (total / done - 1), now
            log.info("%s: %3.0f%%, %.0f s left", doing, 100 * done / total, left)

    return report


def joined(rows: Iterable[Sequence[Tensor | None]]) -> list[Any]:
    """Each field of these rows as one tensor, or None where the rows have None."""
    fields: Iterable[Any] = zip(*rows, strict=True)
    return [None if values[0] is None else torch.cat(values) for values in fields]
