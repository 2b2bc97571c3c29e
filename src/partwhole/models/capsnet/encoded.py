"""Capsules on an encoder's features."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.data import Batch, Source
from partwhole.figures import Figure, trees
from partwhole.models.base import Inference, Task
from partwhole.models.capsnet import CapsNetConfig
from partwhole.models.classifier import LENGTHS
from partwhole.models.shared.encoded import EncodedClassifier
from partwhole.models.shared.photos import PhotoEncoder
from partwhole.nn import CapsuleLinear, RoutedCapsules, capsule_length, margin_loss
from partwhole.ops import squash

PHOTO_GAIN, SIGNAL_GAIN, VOTE_LENGTH, SHARPNESS = 0.02, 0.15, 0.5, 10


class EncodedCapsNet(EncodedClassifier):
    """Each row of features makes a few primary capsules, and all rows vote by the same matrices.

    A length ignores sign, so from zero, capsules could not tell two opposite classes apart. Every
    capsule therefore starts at length ½, by its bias, where a small change acts linearly. Training
    then begins as a linear classifier's does, which is what few examples need.
    """

    config: CapsNetConfig
    score_meaning = LENGTHS
    shares: Tensor

    def __init__(self, config: CapsNetConfig, task: Task) -> None:
        super().__init__(config, task)
        assert config.primary_types is not None
        rows, types, dim = self.encoder.rows, config.primary_types, config.primary_dim
        self.has_cells = isinstance(self.encoder, PhotoEncoder)
        """Then the summary has one projection, and the cells share another, and half of the say."""
        self.primary = CapsuleLinear(2 if self.has_cells else rows, self.encoder.width, types * dim)
        shares = torch.full((rows,), 1 / (rows - 1) if self.has_cells else 2 / rows)
        shares[0] = 1 if self.has_cells else shares[0]
        self.register_buffer("shares", shares.repeat_interleave(types), persistent=False)
        self.routing = RoutedCapsules(
            *(types, dim, len(task.classes), config.class_dim, config.iterations),
            routing=config.routing,
            bias=config.class_bias or config.routing.lower() in ("dynamic", "uniform"),
            leaky=config.leaky,
            detach=config.detach,
            shared=True,
            backend=task.backend,
        )
        self._initialise()

    @torch.no_grad()
    def _initialise(self) -> None:
        assert self.primary.bias is not None
        self.primary.weight.div_(100)
        nn.init.normal_(self.primary.bias, std=self.config.primary_dim**-0.5)
        if self.routing.bias is None:
            return
        self.routing.bias[:, 0] = 1
        # A part's share of each class falls as they grow many. Presence makes up for that, since
        # longer votes would give each part to one class outright, and nothing would be learned.
        types, classes, dim, _ = self.routing.weight.shape
        nn.init.normal_(self.routing.weight, std=2 * VOTE_LENGTH / math.sqrt(dim))
        self.shares.mul_(classes / (VOTE_LENGTH * math.sqrt(types)))

    def parts(self, features: Tensor) -> tuple[Float[Tensor, "batch parts dim"], Tensor]:
        """Their poses, and the presence of each."""
        rows = self.standardised(features) * (PHOTO_GAIN if self.has_cells else SIGNAL_GAIN)
        weight, bias = self.primary.parameters()
        if self.has_cells:
            poses = torch.cat(
                [rows[:, :1] @ weight[0] + bias[0], rows[:, 1:] @ weight[1] + bias[1]], 1
            )
        else:
            poses = self.primary(rows)
        poses = poses.unflatten(2, (-1, self.config.primary_dim)).flatten(1, 2)
        presence = F.dropout(
            self.shares.expand(poses.shape[:2]), self.config.dropout, self.training
        )
        return squash(poses, backend=self.task.backend), presence

    def classified(self, features: Tensor) -> Inference:
        poses, presence = self.parts(features)
        capsules = self.routing(poses, presence=presence)
        return Inference(capsule_length(capsules), capsules.flatten(1))

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Where an item has one class, the classes also compete, by a softmax of their lengths."""
        assert batch.labels is not None
        lengths = self.classified(self.encoder(batch.inputs)).scores
        margin = margin_loss(lengths, batch.labels)
        if batch.labels.ndim == 2:
            return {"loss": margin}
        rivalry = F.cross_entropy(SHARPNESS * lengths, batch.labels)
        return {"loss": margin + rivalry, "margin": margin}

    def insides(self, source: Source, examples: Tensor) -> Iterator[Figure]:
        poses, presence = self.parts(self.encoder(inputs := source.inputs(examples)))
        capsules, couplings = self.routing.explain(poses, presence)
        given = trees.support(self.routing.votes(poses), couplings)
        given = torch.unflatten(given, 2, (self.encoder.rows, -1)).sum(3).cpu()
        outlines, about = trees.strip(given.shape[2]), "Each box is one dilation, finest first."
        if isinstance(self.encoder, PhotoEncoder):
            grid = trees.even_centres(self.encoder.grid, self.encoder.grid)
            given, outlines = trees.cells(given[:, :, 1:], grid)
            about = (
                "Each cell is its patches' capsules. The encoder's summary votes too, unseen here."
            )
        names = [source.name_of(at) for at in examples.tolist()]
        rows = zip(
            names, self.task.kind.drawn(inputs), capsule_length(capsules), given, strict=True
        )
        found = [trees.tree(n, i, outlines, self.task.labels, p, g) for n, i, p, g in rows]
        yield trees.routed_trees(about, found)
