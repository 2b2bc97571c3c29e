"""CapsNet's network, loss and pictures."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.data import Batch, Source
from partwhole.errors import SettingError
from partwhole.models.base import Inference, Task
from partwhole.models.capsnet.config import CapsNetConfig
from partwhole.models.classifier import LENGTHS, FineTuner
from partwhole.models.encoders import Encoder
from partwhole.models.exhibits import Exhibit, Sheet
from partwhole.nn import (
    MaskedDecoder,
    PrimaryCapsules,
    RoutedCapsules,
    Stem,
    capsule_length,
    margin_loss,
    reconstruction_loss,
)
from partwhole.nn.backbones import output_shape, published_stem
from partwhole.nn.losses import class_mask
from partwhole.nn.stem import halvings


def default_stem(task: Task) -> str:
    return ",".join([*halvings(*task.image_shape[1:]), "3x32p,3x48,3/2x64"])


class CapsNet(FineTuner):
    """Convolutions, primary capsules, a routed capsule for each class, and a decoder."""

    config: CapsNetConfig
    score_meaning = LENGTHS

    @classmethod
    def adapt(cls, config: CapsNetConfig, task: Task) -> CapsNetConfig:
        weight = config.reconstruction_weight
        if weight is None:
            weight = 0.0005 * (784 / math.prod(task.image_shape))
        stem = (config.stem or default_stem(task)) if config.backbone == "fast" else None
        return replace(
            config,
            stem=stem,
            primary_stride=config.primary_stride or 1 + (len(task.classes) > 32),
            decoder_shrink=config.decoder_shrink
            or math.ceil(math.sqrt(math.prod(task.image_shape[1:])) / 64),
            reconstruction_weight=weight,
        )

    def __init__(self, config: CapsNetConfig, task: Task) -> None:
        super().__init__(config, task)
        classes, fast = len(task.classes), config.recipe == "fast"
        self.stem, (channels, height, width) = self._build_stem()
        self.primary = PrimaryCapsules(
            channels,
            config.primary_types,
            config.primary_dim,
            config.primary_kernel,
            config.primary_stride or 1,
            config.primary_kernel // 2 if fast else 0,
            batch_norm=fast,
            # The authors' code passes primary capsules through one round of uniform routing.
            gain=1 / (config.primary_types + config.leaky) if config.recipe == "official" else 1,
            backend=task.backend,
        )
        self.routing = RoutedCapsules(
            self.primary.count(height, width),
            config.primary_dim,
            classes,
            config.class_dim,
            config.iterations,
            bias=config.class_bias,
            leaky=config.leaky,
            detach=config.detach,
            backend=task.backend,
        )
        self.decoder = MaskedDecoder(
            classes, config.class_dim, task.image_shape, config.decoder, config.decoder_shrink or 1
        )
        self._initialise()

    def _build_stem(self) -> tuple[nn.Module, tuple[int, ...]]:
        """The convolutions, and the shape of the feature map that they give."""
        config, backend, fast = self.config, self.task.backend, self.config.recipe == "fast"
        channels, height, width = self.task.image_shape
        least = config.primary_kernel - 2 * (config.primary_kernel // 2) * fast
        if config.backbone != "fast":
            published = published_stem(config.backbone, channels, backend)
            return published, output_shape(published, self.task.image_shape, least)
        assert config.stem is not None
        stem = Stem(channels, config.stem, padded=fast, batch_norm=fast, backend=backend)
        if min(size := stem.output_size(height, width)) < least:
            side = stem.least_side(least)
            raise SettingError(
                f"Images of {height} x {width} are too small for this network, which needs "
                f"{side} x {side}.\nPass --data.size {side} or more, or use the default preset."
            )
        return stem, (stem.channels, *size)

    def shared_encoder(self) -> Encoder | None:
        return Encoder(self.config.backbone, self.stem) if self.config.recipe == "fast" else None

    @torch.no_grad()
    def _initialise(self) -> None:
        if self.config.recipe == "fast":
            # Class capsules start short, where the margin loss pulls hardest on the right one.
            self.routing.weight.div_(5)
        elif self.config.recipe == "paper":
            nn.init.normal_(self.routing.weight, std=0.01)
        else:
            for name, parameter in self.named_parameters():
                std = 0.05 if name.startswith("stem") else 0.1
                if name.endswith("bias"):
                    parameter.fill_(0.1)
                else:
                    nn.init.trunc_normal_(parameter, std=std, a=-2 * std, b=2 * std)

    def capsules(
        self, images: Float[Tensor, "batch channels height width"]
    ) -> Float[Tensor, "batch classes class_dim"]:
        parts = F.dropout1d(self.primary(self.stem(images)), self.config.dropout, self.training)
        wholes: Tensor = self.routing(parts)
        return wholes

    def infer(self, inputs: Tensor) -> Inference:
        capsules = self.capsules(inputs)
        return Inference(capsule_length(capsules), capsules.flatten(1))

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        assert batch.labels is not None and self.config.reconstruction_weight is not None
        capsules = self.capsules(batch.inputs)
        margin = margin_loss(capsule_length(capsules), batch.labels)
        if self.config.recipe == "official":  # The authors' code halves it and averages classes.
            margin = margin / (2 * len(self.labels))
        redrawing = reconstruction_loss(self.decoder(capsules, batch.labels), batch.inputs)
        total = margin + self.config.reconstruction_weight * redrawing
        return {"loss": total, "margin": margin, "reconstruction": redrawing}

    def optimizer(self, lr: float, batch_size: int) -> torch.optim.Optimizer:
        if self.config.recipe == "fast":
            return super().optimizer(lr, batch_size)
        return torch.optim.Adam(self.parameters(), lr, fused=True)

    def rate(self, step: int, progress: float) -> float:
        if self.config.recipe == "fast":
            return super().rate(step, progress)
        # The published 0.96 for every 2,000 of 300,000 steps, stretched over the budget.
        return math.pow(0.96, 150 * progress)

    def exhibits(self, source: Source) -> Iterator[Exhibit]:
        yield from super().exhibits(source)
        assert source.labels is not None
        marks = class_mask(source.labels, (len(source), len(self.labels)))
        firsts = marks.argmax(0)[marks.any(0).bool()].tolist()
        spaced = torch.linspace(0, len(source) - 1, 12).long().tolist()
        shown = list(dict.fromkeys(firsts + spaced))[:12]
        images = source.batch(torch.tensor(shown)).inputs
        capsules = self.capsules(images)
        predicted = capsule_length(capsules).argmax(1)
        yield Sheet(
            "Reconstructions",
            f"Each image is redrawn from the {self.config.class_dim} numbers of its longest "
            "capsule. The predicted class is above it.",
            [("input", images), ("redrawn", self.decoder(capsules))],
            [self.labels[index] for index in predicted.tolist()],
        )
        yield self._sweep(capsules[min(2, len(shown) - 1)])

    def _sweep(self, capsules: Float[Tensor, "classes class_dim"]) -> Sheet:
        changes = torch.arange(-5, 6, device=capsules.device) * 0.05
        chosen = capsule_length(capsules).argmax()
        rows = []
        for dimension in range(self.config.class_dim):
            moved = capsules.repeat(len(changes), 1, 1)
            moved[:, chosen, dimension] += changes
            rows.append((str(dimension), self.decoder(moved, chosen.expand(len(changes)))))
        return Sheet(
            "What each dimension holds",
            f"One image's “{self.labels[int(chosen)]}” capsule, redrawn with one number changed. "
            "Each row is a dimension, and each column an amount added to it.",
            rows,
            [f"{change:+.2f}" for change in changes.tolist()],
        )
