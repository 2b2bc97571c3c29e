"""AET's pairs, decoder, losses and pictures."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwhole.data import Batch, Source
from partwhole.errors import SettingError, log
from partwhole.figures import Figure, Sheet
from partwhole.geometry import (
    Affine,
    Family,
    MatrixFamily,
    NonParametric,
    PlanarFamily,
    Projective,
    find_family,
    homography,
    project,
)
from partwhole.geometry.projective import CORNERS
from partwhole.geometry.warps import Outside
from partwhole.models.aet import AETConfig
from partwhole.models.base import Task
from partwhole.models.shared.backbones import Views
from partwhole.models.shared.pretext import Pretext
from partwhole.tasks import Metrics

GREY = 128 / 255


class Pairs(NamedTuple):
    originals: Tensor
    transformed: Tensor
    """Every original once, for each copy."""
    targets: Tensor | None
    """None for a non-parametric transformation."""


def family_of(config: AETConfig, views: Views) -> Family | NonParametric:
    family = find_family(config.transform, *views.shape[1:])
    if config.recipe == "published" and isinstance(family, Affine):
        return replace(family, pivot=0.5)
    if config.recipe == "published" and isinstance(family, Projective):
        # From a target in pixels, the loss between matrices is too steep for the published rate.
        return replace(family, pivot=0.5, in_pixels=config.loss == "parameters")
    return family


class AET(Pretext):
    """One encoder embeds x and t(x), and a linear decoder names t from the two."""

    config: AETConfig

    @classmethod
    def adapt(cls, config: AETConfig, task: Task) -> AETConfig:
        family = family_of(config, Views(task.image_shape, config.view, 0, mirror=False))
        outputs = 8
        if isinstance(family, Family):
            outputs = family.target(family.sample(1, torch.Generator())).shape[1]
        adapted: AETConfig = super().adapt(replace(config, outputs=outputs), task)
        return adapted

    def __init__(self, config: AETConfig, task: Task) -> None:
        super().__init__(config, task)
        assert config.outputs is not None
        self.passes = (1 + config.copies) * (1 if config.backbone == "fast" else 2)
        self.decoder = nn.Linear(2 * self.backbone.width, config.outputs)
        if config.backbone == "nin":
            nn.init.zeros_(self.decoder.bias)
        if config.recipe == "fast":
            # The decoder starts at the mean transformation, or for images at the identity.
            nn.init.zeros_(self.decoder.weight)
            nn.init.zeros_(self.decoder.bias)

    @cached_property
    def family(self) -> Family | NonParametric:
        """Found on first use, so that a run embeds even where its family is not registered."""
        return family_of(self.config, self.views)

    @property
    def outside(self) -> Outside | float:
        return "reflection" if self.config.border == "reflect" else GREY

    def check(self, train: Source, batch_size: int) -> None:
        super().check(train, batch_size)
        pairs = self.pairs(torch.rand(2, *self.task.image_shape))
        if pairs.transformed.shape != pairs.originals.shape:
            raise SettingError(
                f"The transform {self.config.transform!r} turns images "
                f"{list(pairs.originals.shape)} into {list(pairs.transformed.shape)}. "
                "It has to keep their shape."
            )

    def pairs(self, images: Tensor, copies: int = 1) -> Pairs:
        """Both sides of a pair get the same crop and mirroring, or the target would be wrong."""
        family, reflect = self.family, self.config.border == "reflect"
        windows = self.views.sample(len(images), varied=self.training)
        originals = self.views.cut(images, windows, reflect=reflect)
        repeated = originals.repeat(copies, 1, 1, 1) if copies > 1 else originals
        if isinstance(family, NonParametric):
            return Pairs(originals, family.function(repeated.clone()), None)
        drawn = family.sample(len(repeated))
        if isinstance(family, PlanarFamily) and reflect:
            # Straight from the image, whose own pixels then fill what lies outside the window.
            lookup = family.compose(windows.repeat(copies, 1, 1), family.invert(drawn))
            transformed = project(
                images.repeat(copies, 1, 1, 1), lookup, self.views.shape[1:], "reflection"
            )
        else:
            transformed = family.warp(repeated, drawn, self.outside)
        return Pairs(originals, transformed, family.target(drawn).to(images.device))

    def decode(self, pairs: Pairs) -> Tensor:
        """Each side makes its own pass, so that batch norm never mixes them."""
        first = self.backbone(pairs.originals)
        second = self.backbone(pairs.transformed.nan_to_num(GREY))
        both = torch.cat([first.repeat(len(second) // len(first), 1), second], 1)
        outputs: Tensor = self.decoder(both).float()
        return outputs.tanh() if isinstance(self.family, Affine) else outputs

    def approximation(self, originals: Tensor, outputs: Tensor) -> Tensor:
        """The homography that stands for a non-parametric warp, with corners within S / 8."""
        corners = outputs.new_tensor(CORNERS) + outputs.tanh().view(-1, 4, 2) / 4
        repeated = originals.repeat(len(outputs) // len(originals), 1, 1, 1)
        return project(repeated, homography(corners), outside="reflection")

    def error(self, pairs: Pairs, outputs: Tensor) -> Tensor:
        if pairs.targets is None:
            # Only t(x) decides which pixels count. If the prediction did, shrinking would pay.
            known = pairs.transformed.isfinite()
            gap = self.approximation(pairs.originals, outputs) - pairs.transformed.nan_to_num()
            return (gap * known).square().sum() / known.sum().clamp_min(1)
        if self.config.loss == "matrices" and isinstance(family := self.family, MatrixFamily):
            return F.mse_loss(family.entries(outputs), family.entries(pairs.targets))
        return F.mse_loss(outputs, pairs.targets)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        pairs = self.pairs(batch.inputs, self.config.copies)
        return {"loss": self.error(pairs, self.decode(pairs))}

    def _is_registered(self) -> bool:
        try:
            return self.family is not None
        except SettingError:
            log.warning(
                "The transform %r is not registered here, so only the features are measured.",
                self.config.transform,
            )
            return False

    def measure(self, source: Source, *, fully: bool) -> Metrics:
        if not self._is_registered():
            return {}
        white = torch.ones(32, *self.task.image_shape, device=source.device)
        blank = self._errors(white for _ in range(8)) if fully else {}
        errors = self._errors(batch.inputs for batch in source.batches())
        return errors | {f"blank_{name}": value for name, value in blank.items()}

    def _errors(self, batches: Iterator[Tensor]) -> Metrics:
        """The loss, and the share that is explained of what the best constant answer leaves."""
        count, loss, still = 0, 0.0, 0.0
        outputs, targets = [], []
        for images in batches:
            pairs = self.pairs(images)
            outputs.append(self.decode(pairs))
            count += len(images)
            loss += len(images) * float(self.error(pairs, outputs[-1]))
            if pairs.targets is None:
                still += len(images) * float(self.error(pairs, 0 * outputs[-1]))
            else:
                targets.append(pairs.targets)
        if targets:
            true = torch.cat(targets)
            left = (torch.cat(outputs) - true).square().sum()
            total = (true - true.mean(0)).square().sum()
        else:
            left, total = torch.tensor([loss, still])
        return {"loss": loss / count, "explained": 1 - float(left / total) if total > 1e-9 else 0}

    def insides(self, source: Source, examples: Tensor) -> Iterator[Figure]:
        if self._is_registered():
            yield self._warps(next(source.sample(14).batches(14)).inputs)

    def _warps(self, images: Tensor) -> Sheet:
        pairs = self.pairs(images)
        outputs, family = self.decode(pairs), self.family
        if isinstance(family, NonParametric):
            predicted = self.approximation(pairs.originals, outputs)
        else:
            named = family.from_target(outputs) if isinstance(family, MatrixFamily) else outputs
            predicted = family.warp(pairs.originals, named, self.outside)
        return Sheet(
            "Predicted warps",
            "The network sees the first two rows, and names the transformation between them. "
            "The last row applies its answer to the original. An unsure answer averages several "
            "turns, which looks like zooming in.",
            [
                ("original", pairs.originals),
                ("transformed", pairs.transformed.nan_to_num(GREY)),
                ("predicted", predicted),
            ],
        )
