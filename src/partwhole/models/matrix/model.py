"""The network of matrix capsules."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from partwhole.data import Batch, Source
from partwhole.errors import SettingError
from partwhole.figures import Figure, trees
from partwhole.models.base import Inference, Task
from partwhole.models.classifier import Classifier
from partwhole.models.matrix import MatrixConfig
from partwhole.models.shared.stems import default_stem, feature_size
from partwhole.nn import MatrixCapsules, MatrixGrid, PrimaryMatrices, Stem, spread_loss
from partwhole.nn.stem import parse_blocks


def _default_capsules(rows: int, columns: int) -> str:
    """Layers down to 3 x 3. On a larger grid, parts that see only background outvote the others."""
    layers: list[str] = []
    while min(rows, columns) >= 3 and (not layers or max(rows, columns) > 3):
        stride = 1 if layers and max(rows, columns) <= 5 else 2
        layers.append("3x8" if stride == 1 else "3/2x8")
        rows, columns = (rows - 3) // stride + 1, (columns - 3) // stride + 1
    return ",".join(layers) or "1x8"


class MatrixCapsNet(Classifier):
    """Convolutions, primary capsules, convolutional capsules, and a capsule for each class."""

    config: MatrixConfig
    score_meaning = (
        "A score is the activation of a class's capsule, from 0 to 1. Scores need not sum to 1."
    )

    @classmethod
    def adapt(cls, config: MatrixConfig, task: Task) -> MatrixConfig:
        stem = config.stem or default_stem(task)
        with torch.device("meta"):
            size = Stem(1, stem, padded=config.recipe == "fast").output_size(*task.image_shape[1:])
        return replace(config, stem=stem, capsules=config.capsules or _default_capsules(*size))

    def __init__(self, config: MatrixConfig, task: Task) -> None:
        super().__init__(config, task)
        assert config.stem is not None and config.capsules is not None
        fast, blocks = config.recipe == "fast", list(parse_blocks(config.capsules))
        if any(pools for *_, pools in blocks):
            raise SettingError(f"Capsule layers do not pool. Take the p out of {config.capsules}.")
        self.stem = Stem(
            task.image_shape[0], config.stem, padded=fast, batch_norm=fast, backend=task.backend
        )
        self.primary = PrimaryMatrices(self.stem.channels, config.primary_types, batch_norm=fast)
        least = 1
        for kernel, stride, *_ in reversed(blocks):
            least = (least - 1) * stride + kernel
        size, types = feature_size(self.stem, task, least), config.primary_types

        def layer(part_types: int, types: int, kernel: int | None, stride: int) -> MatrixCapsules:
            return MatrixCapsules(
                part_types,
                types,
                kernel,
                stride,
                config.iterations,
                normalised=fast,
                detach=config.detach,
                backend=task.backend,
            )

        self.capsules = nn.ModuleList()
        for kernel, stride, width, _ in blocks:
            self.capsules.append(layer(types, width, kernel, stride))
            size = ((size[0] - kernel) // stride + 1, (size[1] - kernel) // stride + 1)
            types = width
        self.classes = layer(types, len(task.classes), None, 1)
        self.fields = trees.field_centres([*self.stem, *self.capsules], size, task.image_shape[1:])
        self.centres: Tensor
        self.register_buffer("centres", torch.cartesian_prod(*self.fields), persistent=False)

    def _wholes(
        self, images: Tensor, couplings: list[Tensor] | None = None
    ) -> tuple[MatrixGrid, MatrixGrid]:
        """The last grid of parts, and the classes."""
        grid = self.primary(self.stem(images))
        for layer in self.capsules:
            grid = layer(grid)
        return grid, self.classes(grid, self.centres, couplings)

    def infer(self, inputs: Tensor) -> Inference:
        _, (poses, presence) = self._wholes(inputs)
        return Inference(presence.flatten(1), (poses * presence[..., None, None]).flatten(1))

    def margin(self, progress: float) -> float:
        if self.config.recipe == "fast":
            return 0.2 + 0.7 * min(2 * progress, 1)
        # The authors' 0.2 + 0.79 sigmoid(step / 50,000 - 4), stretched over the budget.
        return 0.2 + 0.79 / (1 + math.exp(4 - 12 * progress))

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        assert batch.labels is not None
        return {
            "loss": spread_loss(
                self.infer(batch.inputs).scores, batch.labels, self.margin(progress)
            )
        }

    def insides(self, source: Source, examples: Tensor) -> Iterator[Figure]:
        images, couplings = source.inputs(examples), list[Tensor]()
        parts, wholes = self._wholes(images, couplings)
        mass = torch.cat(couplings, 1) * parts.presence.flatten(1)[:, None, :, None]
        given, outlines = trees.cells(mass, self.fields)
        rows = zip(examples.tolist(), images, wholes.presence.flatten(1), given, strict=True)
        yield trees.routed_trees(
            "Each cell is the capsules of the last convolutional layer that look there.",
            [
                trees.tree(source.name_of(at), i, outlines, self.task.labels, p, g)
                for at, i, p, g in rows
            ],
        )
