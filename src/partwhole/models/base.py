"""What a model is: a network, its loss, and pictures of its insides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from torch import Tensor, nn

from partwhole.data import Batch, Kind, Source
from partwhole.data.kinds.images import ImageKind
from partwhole.distributed import current_processes
from partwhole.figures import Figure
from partwhole.nn.frozen import frozen_encoder
from partwhole.tasks import Inference, Task
from partwhole.tasks.represent import Represent

__all__ = ["Inference", "Model", "Task", "count_parameters"]

Later = Mapping[float, Callable[[], None]]


class Model(nn.Module, ABC):
    """Its task measures it, and its preset's recipe trains it.

    Randomness comes from torch's global generator, which the loop seeds at every step. State that
    has to be saved is a parameter or a buffer.
    """

    reads: ClassVar[Sequence[type[Kind]]] = (ImageKind,)
    """The data's content decides among these."""
    tasks: ClassVar[Sequence[type[Task]]] = (Represent,)
    """The data and the config decide among these. All need labels, or none does."""
    score_meaning: str = ""
    """One sentence that tells a user how to read `scores`."""
    spans_batch: bool = False
    """Whether its loss calls `whole_batch`, and so cannot take a batch in pieces."""
    passes: int = 1
    """About how many times `infer`'s memory its loss takes for each item."""

    def __init__(self, config: Any, task: Task) -> None:
        super().__init__()
        self.config, self.task = config, task
        self.memory: dict[str, Tensor] = {}
        """What only training needs. It is saved in checkpoints, and not with the weights."""

    @classmethod
    def adapt(cls, config: Any, task: Task) -> Any:
        """Fill in the settings that follow the data. A run stores the result."""
        return config

    def check(self, train: Source, batch_size: int) -> None:
        """Refuse, before anything is written, to train on these items in such batches."""

    def prepare(self, train: Source) -> Later | None:
        """Work on the whole training split, before the first step and again on resuming.

        It may return more such work, by the share of the budget after which each is due.
        """

    @abstractmethod
    def infer(self, inputs: Tensor) -> Inference: ...

    @abstractmethod
    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Scalars to log. The one named "loss" is minimised."""

    def whole_batch(self, rows: Tensor) -> Tensor:
        """A loss that spans the batch passes its inputs through this, to get every process's."""
        return current_processes().rows(rows) if self.training else rows

    def insides(self, source: Source, examples: Tensor) -> Iterator[Figure]:
        """What this network in particular makes of a few held-out items, for the report."""
        return iter(())

    def forward(self, inputs: Tensor) -> Tensor:
        """The scores, or the embedding where the task has no labels."""
        inferred = self.infer(inputs)
        return inferred.scores if inferred.scores.shape[1] else inferred.embedding


def count_parameters(network: nn.Module) -> int:
    """But for a frozen encoder's."""
    frozen = {*encoder.parameters()} if (encoder := frozen_encoder(network)) else set()
    return sum(weight.numel() for weight in network.parameters() if weight not in frozen)
