"""What the classifiers with a vector capsule for each class, and a decoder, have in common."""

import math
from abc import abstractmethod
from collections.abc import Iterator

import torch
from jaxtyping import Float
from torch import Tensor

from partwhole.data import Batch, Source
from partwhole.figures import Dials, Figure, Sheet, Trees, small, trees
from partwhole.models.base import Inference, Task
from partwhole.models.classifier import LENGTHS, Classifier
from partwhole.nn import (
    MaskedDecoder,
    RoutedCapsules,
    capsule_length,
    margin_loss,
    reconstruction_loss,
)
from partwhole.tasks.classify import Classify
from partwhole.tasks.tag import Tag

DIALLED, MOST_DIALS, MOST_DIALLED_PIXELS = 4, 32, 4_500_000


def decoder_defaults(weight: float | None, shrink: int | None, task: Task) -> dict[str, float]:
    """The published weight for 784 values, scaled to the input, and at most 64 x 64 drawn."""
    _, height, width = task.image_shape
    fitting = width / 1024 if task.grid.is_line else math.sqrt(height * width) / 64
    return {
        "reconstruction_weight": 0.0005 * (784 / math.prod(task.image_shape))
        if weight is None
        else weight,
        "decoder_shrink": shrink or math.ceil(fitting),
    }


class VectorClassifier(Classifier):
    """Parts are routed to classes, and each class that is present redraws its object."""

    score_meaning = LENGTHS
    tasks = (Classify, Tag)
    margin_scale = 1.0
    routing: RoutedCapsules
    decoder: MaskedDecoder

    @abstractmethod
    def parts(self, inputs: Tensor) -> Float[Tensor, "batch parts part_dim"]: ...

    def part_centres(self) -> list[Tensor] | None:
        """Where the rows and the columns of parts look, if they lie in a grid."""
        return None

    def capsules(self, inputs: Tensor) -> Float[Tensor, "batch classes class_dim"]:
        wholes: Tensor = self.routing(self.parts(inputs))
        return wholes

    def infer(self, inputs: Tensor) -> Inference:
        capsules = self.capsules(inputs)
        return Inference(capsule_length(capsules), capsules.flatten(1))

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        assert batch.labels is not None
        capsules = self.capsules(batch.inputs)
        margin = margin_loss(capsule_length(capsules), batch.labels) * self.margin_scale
        if batch.layers is not None and batch.labels.ndim == 2:
            chosen = batch.labels.topk(batch.layers.shape[1]).indices.sort().values
            redrawing = reconstruction_loss(self._apart(capsules, chosen), batch.layers)
        else:
            target = self.task.grid.to_decoder(batch.inputs)
            redrawing = reconstruction_loss(self.decoder(capsules, batch.labels), target)
        total = margin + self.config.reconstruction_weight * redrawing
        return {"loss": total, "margin": margin, "reconstruction": redrawing}

    def _apart(self, capsules: Tensor, chosen: Tensor) -> Tensor:
        """What each of the chosen classes [batch, objects] draws alone."""
        drawn = self.decoder(capsules.repeat_interleave(chosen.shape[1], 0), chosen.flatten())
        return torch.unflatten(drawn, 0, chosen.shape)

    def _shown(self, drawn: Tensor) -> Tensor:
        return self.task.kind.drawn(self.task.grid.from_decoder(drawn))

    def insides(self, source: Source, examples: Tensor) -> Iterator[Figure]:
        inputs = source.inputs(examples)
        names = [source.name_of(at) for at in examples.tolist()]
        images, parts = self.task.kind.drawn(inputs), self.parts(inputs)
        capsules, couplings = self.routing.explain(parts)
        yield self._trees(
            names, images, trees.support(self.routing.votes(parts), couplings), capsules
        )
        if (objects := self.task.labels_each or 1) > 1:
            yield self._pulled_apart(images, capsules, objects)
        else:
            yield self._reconstructions(images, capsules)
        yield self._dials(images, capsules)

    def _trees(self, names: list[str], images: Tensor, given: Tensor, capsules: Tensor) -> Trees:
        if centres := self.part_centres():
            given, outlines = trees.cells(given, centres)
            about = "Each cell is the primary capsules that look there."
        else:
            outlines = trees.strip(given.shape[2])
            about = "Each box under the image is a primary capsule, which sees all of it."
        rows = zip(names, images, capsule_length(capsules), given, strict=True)
        return trees.routed_trees(
            about, [trees.tree(n, i, outlines, self.task.labels, p, g) for n, i, p, g in rows]
        )

    def _named(self, capsules: Tensor) -> list[str]:
        calls = self.task.calls(capsule_length(capsules))
        return [
            ", ".join(self.task.labels[at] for at in row.nonzero()[:, 0].tolist()) for row in calls
        ]

    def _reconstructions(self, images: Tensor, capsules: Tensor) -> Sheet:
        calls = self.task.calls(capsule_length(capsules))
        return Sheet(
            "Reconstructions",
            f"Each input is redrawn from the {capsules.shape[2]} numbers of each class "
            "that is predicted. Those classes are above it.",
            [("input", images), ("redrawn", self._shown(self.decoder(capsules, calls)))],
            self._named(capsules),
        )

    def _pulled_apart(self, images: Tensor, capsules: Tensor, objects: int) -> Sheet:
        drawn = self._apart(capsules, capsule_length(capsules).topk(objects).indices.sort().values)
        channels = torch.nn.functional.pad(
            drawn.mean(2)[:, :3], (0, 0, 0, 0, 0, max(3 - objects, 0))
        )
        rows = [(f"object {at}", self._shown(one)) for at, one in enumerate(drawn.unbind(1), 1)]
        return Sheet(
            "Pulled apart",
            f"Each of the {objects} longest capsules redraws its object alone. "
            "The last row gives each a colour. The predicted classes are above.",
            [("input", images), *rows, ("together", channels)],
            self._named(capsules),
        )

    def _dials(self, images: Tensor, capsules: Tensor) -> Dials:
        amounts = torch.arange(-5, 6, device=capsules.device) * 0.05
        moves = torch.eye(capsules.shape[2]).to(capsules)[:MOST_DIALS, None] * amounts[:, None]
        area = min(images[0].numel(), 3 * 64 * 64) * len(moves) * len(amounts)
        kept = capsules[: min(DIALLED, max(MOST_DIALLED_PIXELS // area, 1))]
        chosen, redrawn = capsule_length(kept).argmax(1), []
        for one, whole in zip(kept, chosen, strict=True):
            dials = (self.decoder(one + dial[:, None], whole.expand(len(dial))) for dial in moves)
            redrawn.append(torch.stack([small(self._shown(drawn)) for drawn in dials]))
        return Dials(
            "What each dimension holds",
            "Drag one number of the longest capsule, and the decoder redraws the input from it.",
            [self.task.labels[at] for at in chosen.tolist()],
            images[: len(kept)],
            torch.stack(redrawn),
            amounts.tolist(),
        )
