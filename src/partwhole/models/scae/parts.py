"""The part capsule autoencoder: from an image to parts, and back through templates."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwhole.data import Batch, Source
from partwhole.errors import SettingError
from partwhole.figures import Figure, trees
from partwhole.geometry import pixel_grid, pose_map
from partwhole.models.base import Later, Task
from partwhole.models.scae import PartConfig, pictures
from partwhole.models.scae.agreement import pixel_features
from partwhole.models.scae.base import Autoencoder
from partwhole.models.scae.canvas import Images, has_light_background, on_canvas, sobel_edges
from partwhole.models.scae.published import initialise_as_published
from partwhole.nn import AttentionPooling, Parts, Stem, TemplateDecoder
from partwhole.nn.stem import halvings
from partwhole.nn.votes import noisy
from partwhole.ops import Backend
from partwhole.tasks.cluster import Cluster

LEAST_USE, IDLE_WEIGHT, PART_DROPOUT = 0.5, 100, 0.1


class PartEncoder(nn.Module):
    """Convolutions, a bias that tells position, and attention pooling for each part."""

    def __init__(
        self, config: PartConfig, channels: int, canvas: tuple[int, int], backend: Backend
    ) -> None:
        super().__init__()
        assert config.stem and config.parts
        self.fast = config.recipe == "fast"
        self.stem = Stem(
            channels, config.stem, padded=self.fast, batch_norm=self.fast, backend=backend
        )
        if min(grid := self.stem.output_size(*canvas)) < 1:
            side = self.stem.least_side(1)
            raise SettingError(
                f"The canvas of {canvas[0]} x {canvas[1]} is too small for this encoder, which "
                f"needs {side} x {side}.\nPass --data.size {side - 2 * config.margin} or more, "
                "or a larger --model.margin."
            )
        self.position = nn.Parameter(torch.zeros(*grid, self.stem.channels))
        self.pool = AttentionPooling(
            self.stem.channels,
            config.parts,
            7 + config.part_features,
            scrambled=config.recipe == "official",
        )

    def forward(self, canvases: Images) -> Parts:
        pooled = self.pool(self.stem(canvases) + self.position.movedim(-1, 0)).float()
        raw_pose, features, logit = pooled.split([6, pooled.shape[-1] - 7, 1], -1)
        presence = noisy(logit[..., 0], self.training).sigmoid()
        return Parts(pose_map(raw_pose, gains=not self.fast), presence, features)


class PartAutoencoder(Autoencoder):
    """Its embedding is each part's presence, and its pose weighted by that presence."""

    config: PartConfig
    inverted: Tensor

    @classmethod
    def adapt(cls, config: Any, task: Task) -> Any:
        channels, height, width = task.image_shape
        canvas = height + 2 * config.margin, width + 2 * config.margin
        followed = {
            "parts": 16,
            "template_size": 14 if channels == 3 else 11,
            "stem": ",".join([*halvings(*canvas), "3/2x32,3/2x48,3x48,3x64"]),
            "sobel": channels == 3 and config.recipe != "fast",
            "image_weight": 1024 / (channels * math.prod(canvas)),
        }
        return replace(config, **{k: v for k, v in followed.items() if getattr(config, k) is None})

    def __init__(self, config: PartConfig, task: Cluster, embedding_dim: int | None = None) -> None:
        fast = config.recipe == "fast"
        assert config.parts and config.template_size
        dim = embedding_dim or 7 * config.parts
        super().__init__(config, task, int(config.clusters), dim, cosine=fast)
        channels, height, width = task.image_shape
        self.canvas = height + 2 * config.margin, width + 2 * config.margin
        self.margin, self.spans_batch = config.margin, fast
        self.encoder = PartEncoder(config, channels, self.canvas, task.backend)
        self.decoder = TemplateDecoder(
            config.parts,
            config.part_features,
            channels,
            config.template_size,
            std=config.pixel_std,
            alpha_gain=3 if fast else 1,
            coupled=config.coupled,
            backend=task.backend,
        )
        self.register_buffer("inverted", torch.tensor(False))
        if fast:
            self._initialise_parts()
        else:
            initialise_as_published(self)

    @torch.no_grad()
    def _initialise_parts(self) -> None:
        """Parts start as small, bright, round spots, spread out on a dark background."""
        value = self.encoder.pool.value
        assert value.bias is not None
        value.weight[..., :6] *= 0.1
        value.bias[..., :2] = -0.7
        value.bias[..., 4:6].uniform_(-0.4, 0.4)
        self.decoder.background.fill_(-3)
        if not self.config.coupled:
            size = self.decoder.logits.shape[-1]
            spot = (-2 * pixel_grid(size, size, value.bias).square().sum(-1)).exp()
            self.decoder.logits.copy_(6 * spot - 3)
            self.decoder.alpha.copy_(1.5 * spot)
            self.decoder.colour.get_parameter("2.bias").fill_(2)

    def prepare(self, train: Source) -> Later | None:
        self.inverted.fill_(has_light_background(next(train.batches(256)).inputs))
        return None

    def see(self, images: Images) -> tuple[Images, Parts]:
        """The canvas and its parts. Templates are light on dark, so ink on paper is inverted."""
        images = torch.where(self.inverted, 1 - images, images)
        canvases = on_canvas(images, self.config.margin, shifted=self.training)
        return canvases, self.encoder(canvases)

    def target(self, canvases: Images) -> Images:
        return sobel_edges(canvases) if self.config.sobel else canvases

    def image_loss(self, canvases: Images, parts: Parts, *, each: bool = False) -> Tensor:
        """The negative log-likelihood, less the constant that even a perfect fit would pay."""
        floor = canvases[0].numel() * math.log(self.config.pixel_std * math.sqrt(2 * math.pi))
        likelihoods: Tensor = self.decoder(self.target(canvases), parts)
        return -(likelihoods if each else likelihoods.mean()) - floor

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        return self.part_losses(*self.see(batch.inputs))

    def part_losses(self, canvases: Images, parts: Parts) -> dict[str, Tensor]:
        assert self.config.image_weight is not None
        idleness: Tensor | float = 0
        if self.config.recipe == "fast":
            # Left alone, a few parts draw everything and the rest never learn a shape. So none may
            # be absent most of the time, and each is sometimes left out for the others to cover.
            use = self.whole_batch(parts.presence).mean(0)
            idleness = (LEAST_USE - use).relu().square().sum()
            kept = torch.rand_like(parts.presence) > PART_DROPOUT
            parts = parts._replace(presence=parts.presence * kept)
        image = self.image_loss(canvases, parts)
        return {"loss": self.config.image_weight * image + IDLE_WEIGHT * idleness, "image": image}

    def describe(self, parts: Parts) -> Tensor:
        described = F.pad(parts.pose.flatten(2), (1, 0), value=1.0)
        return (parts.presence[..., None] * described).flatten(1)

    def likeness(self, source: Source) -> Tensor:
        return pixel_features(source)

    def insides(self, source: Source, examples: Tensor) -> Iterator[Figure]:
        canvases, parts = self.see(next(source.sample(256).batches(256)).inputs)
        yield (templates := pictures.templates(self.decoder, parts))
        few = Parts(*(tensor[:14] for tensor in parts))
        seen = [("input", torch.where(self.inverted, 1 - canvases[:14], canvases[:14]))]
        if self.config.sobel or self.inverted:
            seen.append(("target", self.target(canvases[:14])))
        yield pictures.reconstructions(self.decoder, few, self.explain(few)[2], seen)
        shapes = trees.ovals(templates.images)
        yield self.trees(source.sample(12), shapes, "the stroke of a template, at its pose")
