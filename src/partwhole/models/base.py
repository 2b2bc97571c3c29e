"""What the loop, the API and the report ask of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwhole.data import Batch, Collection, ImageFormat, Preprocessing, SignalFormat, Source
from partwhole.distributed import Processes
from partwhole.errors import RunError, unknown
from partwhole.figures import Figure
from partwhole.figures.parses import Parse
from partwhole.models.shared.encoders import Encoder, named_layers, output_of
from partwhole.ops import Backend

Metrics = dict[str, float]
Evaluation = dict[str, Any]
"""Metrics, with their `baselines`, and a `note` on any that the items do not define."""


@dataclass(frozen=True)
class Task:
    """What a model is built for."""

    preprocessing: Preprocessing
    classes: Sequence[str] = ()
    """Empty for a model that learns without labels."""
    backend: Backend = "auto"
    positive: str | None = None
    """Of two classes, the one that the user named as the one to find."""

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """Channels, height and width. A signal counts as an image of one row."""
        if isinstance(self.preprocessing, SignalFormat):
            return self.preprocessing.channels, 1, self.preprocessing.length
        assert isinstance(self.preprocessing, ImageFormat)
        return self.preprocessing.shape

    @property
    def has_signals(self) -> bool:
        return isinstance(self.preprocessing, SignalFormat)


class Inference(NamedTuple):
    scores: Tensor
    """[batch, len(model.labels)]. The highest is the prediction. A model may have no labels."""
    embedding: Tensor
    owners: Tensor | None = None
    """From a model that labels points: [batch, points] of indices into the labels, or -1."""


class Model(nn.Module, ABC):
    """A network with its loss, its measures and its pictures.

    Randomness comes from torch's global generator, which the loop seeds at every step. State that
    has to be saved is a parameter or a buffer.
    """

    reads: ClassVar[type[Preprocessing]] = ImageFormat
    also_reads: ClassVar[Sequence[type[Preprocessing]]] = ()
    """Other kinds of item that it takes. The data's content decides which."""
    supervised: ClassVar[bool]
    """A supervised run keeps the weights that are best on validation, by "accuracy" or else by the
    first measure. Others keep their last, and no label reaches their training."""
    probed: ClassVar[bool] = False
    """Whether probes on its features are what scores it. Validation then has labels, to watch."""
    score_meaning: str = ""
    """One sentence that tells a user how to read `scores`."""
    several_labels: ClassVar[bool] = False
    """Whether it can learn from items that have several classes. Their labels are marks."""
    repeats_rare: ClassVar[bool] = True
    """Whether its default preset repeats the items of rare classes."""
    spans_batch: bool = False
    """Whether its loss calls `whole_batch`, and so cannot take a batch in pieces."""
    passes: int = 1
    """About how many times `infer`'s memory a training step takes for each item."""
    decision_threshold: float | None = None
    """For two classes, the lead of the positive one that parted them best on validation."""
    processes = Processes()

    def __init__(self, config: Any, task: Task) -> None:
        super().__init__()
        self.config, self.task = config, task
        self.memory: dict[str, Tensor] = {}
        """What only training needs. It is saved in checkpoints, and not with the weights."""

    @classmethod
    def kinds(cls) -> list[type[Preprocessing]]:
        return [cls.reads, *cls.also_reads]

    @classmethod
    def plan_task(
        cls, config: Any, preprocessing: Preprocessing, data: Collection
    ) -> tuple[Any, Task]:
        """The task that the data sets, and the config adapted to it."""
        if cls.several_labels and any(item.several is not None for item in data.items):
            counts = {len(item.labels) for item in data.items if item.split == "train"}
            preprocessing = preprocessing.with_several(counts.pop() if len(counts) == 1 else None)
        task = Task(preprocessing, data.learnable_classes() if cls.supervised else [])
        return cls.adapt(config, task), task

    @classmethod
    def adapt(cls, config: Any, task: Task) -> Any:
        """Fill in the settings that follow the data. A run stores the result."""
        return config

    @property
    def labels(self) -> Sequence[str]:
        """A name for each score."""
        return self.task.classes

    @property
    def size(self) -> int:
        """The number of parameters."""
        return sum(parameter.numel() for parameter in self.parameters())

    def check(self, count: int, batch_size: int) -> None:
        """Refuse, before anything is written, to train on `count` items in such batches."""

    def check_items(self, train: Source) -> None:
        """Refuse, before anything is written, items that this model cannot learn from."""

    def fetch(self) -> None:
        """Take pretrained weights before a first step. A saved run never needs them again."""

    def prepare(self, train: Source) -> None:
        """Work to do before the first step, and again on resuming."""

    @abstractmethod
    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Scalars to log. The one named "loss" is minimised."""

    def whole_batch(self, rows: Tensor) -> Tensor:
        """A loss that spans the batch passes its inputs through this, to get every process's."""
        return self.processes.rows(rows) if self.training else rows

    @property
    def revisions(self) -> Sequence[float]:
        """The shares of the budget after which the loop calls `revise`."""
        return ()

    def revise(self, train: Source) -> None:
        """Work to do on the whole training split, between steps."""

    def settle(self, train: Source) -> None:
        """Fit what gradients do not, just before the weights are saved for use."""

    @abstractmethod
    def infer(self, inputs: Tensor) -> Inference: ...

    @abstractmethod
    def validate(self, source: Source) -> Metrics:
        """Quick measures, taken during training."""

    def evaluate(self, source: Source, train: Callable[[], Source | None]) -> Evaluation:
        """The full measures. `train` loads the training split, if it is at hand."""
        return self.validate(source)

    def parse(self, source: Source) -> Iterator[Parse]:
        raise RunError(f"{type(self).__name__} does not parse its inputs. Train an scae for that.")

    def redraw_as(self, inputs: Tensor, matrix: Any, amounts: Mapping[str, Any]) -> Tensor:
        raise RunError(f"{type(self).__name__} does not redraw its inputs. Train a tae for that.")

    def shared_encoder(self) -> Encoder | None:
        """The layers that another model can start from."""
        return None

    def start_from(self, encoder: Encoder) -> None:
        """Take the weights of an encoder like this model's own."""
        own = self.shared_encoder()
        assert own is not None
        own.module.load_state_dict(encoder.module.state_dict())

    def search_vectors(self, inferred: Inference) -> Tensor:
        """What search compares, by Euclidean distance."""
        return F.normalize(inferred.embedding.float(), dim=1)

    def layer_output(self, inputs: Tensor, layer: str) -> Tensor:
        """The output of one of the `named_layers`, or else the "embedding"."""
        if layer == "embedding":
            return self.infer(inputs).embedding
        return self._tap(layer, self.infer, inputs)

    def _tap(self, layer: str, network: Callable[[Tensor], object], inputs: Tensor) -> Tensor:
        if layer not in (layers := named_layers(self)):
            raise unknown("layer", layer, ["embedding", *layers])
        return output_of(layers[layer], network, inputs)

    def as_images(self, inputs: Tensor) -> Tensor:
        """A batch of inputs as images for the report."""
        return self.task.preprocessing.drawn(inputs)

    def figures(self, source: Source) -> Iterator[Figure]:
        """What the report shows of held-out items."""
        return iter(())

    def forward(self, inputs: Tensor) -> Tensor:
        """The scores, or the embedding of a model that has no labels."""
        inferred = self.infer(inputs)
        return inferred.scores if self.labels else inferred.embedding

    @torch.no_grad()
    def infer_all(self, source: Source) -> Inference:
        """Each item exactly once. Several processes take the batches in turn, and all get all."""
        processes, whole = self.processes, None
        batches = torch.arange(len(source)).split(source.comfortable_batch)
        # A process with no batch of its own still needs the shapes.
        for indices in batches[processes.rank :: processes.size] or [batches[0][:1]]:
            inferred = self.infer(source.batch(indices).inputs)
            whole = whole or [
                None
                if part is None
                else torch.zeros(len(source), *part.shape[1:], dtype=part.dtype)
                for part in inferred
            ]
            for rows, part in zip(whole, inferred, strict=True):
                if rows is not None and part is not None and processes.rank < len(batches):
                    rows[indices] = part.cpu()
        joined: list[Any] = [
            None if rows is None else processes.total(rows) for rows in whole or ()
        ]
        return Inference(*joined)
