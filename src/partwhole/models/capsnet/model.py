"""CapsNet's network."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwhole.data.kinds.images import ImageKind
from partwhole.data.kinds.signals import SignalKind
from partwhole.errors import SettingError
from partwhole.figures import trees
from partwhole.models.base import Task
from partwhole.models.capsnet import CapsNetConfig
from partwhole.models.shared.configs import is_named
from partwhole.models.shared.encoders import Encoder
from partwhole.models.shared.stems import default_stem, feature_size
from partwhole.models.shared.vectors import VectorClassifier, decoder_defaults
from partwhole.nn import MaskedDecoder, PrimaryCapsules, RoutedCapsules, Stem
from partwhole.nn.backbones import output_shape, published_stem
from partwhole.settings import updated


class CapsNet(VectorClassifier):
    """Convolutions, primary capsules, a routed capsule for each class, and a decoder."""

    config: CapsNetConfig
    reads = (ImageKind, SignalKind)

    @classmethod
    def adapt(cls, config: CapsNetConfig, task: Task) -> CapsNetConfig:
        if is_named(config.encoder):
            return replace(config, primary_types=config.primary_types or 16)
        if task.grid.is_line and config.backbone != "fast":
            raise SettingError("Backbones are for images. Leave out --model.backbone.")
        stem = (config.stem or default_stem(task)) if config.backbone == "fast" else None
        stride = config.primary_stride or 1 + (len(task.classes) > 32 or task.grid.is_line)
        config = replace(
            config, stem=stem, primary_stride=stride, primary_types=config.primary_types or 8
        )
        return updated(
            config, decoder_defaults(config.reconstruction_weight, config.decoder_shrink, task)
        )

    def __init__(self, config: CapsNetConfig, task: Task) -> None:
        super().__init__(config, task)
        classes, fast = len(task.classes), config.recipe == "fast"
        assert config.primary_types is not None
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
            line=task.grid.is_line,
            backend=task.backend,
        )
        self.routing = RoutedCapsules(
            self.primary.count(height, width),
            config.primary_dim,
            classes,
            config.class_dim,
            config.iterations,
            routing=config.routing,
            bias=config.class_bias,
            leaky=config.leaky,
            detach=config.detach,
            backend=task.backend,
        )
        self.decoder = MaskedDecoder(
            classes, config.class_dim, task.image_shape, config.decoder, config.decoder_shrink or 1
        )
        self.grid = self.primary.conv.output_size(height, width)
        if config.recipe == "official":  # The authors' code halves it and averages classes.
            self.margin_scale = 1 / (2 * classes)
        self._initialise()

    def _build_stem(self) -> tuple[nn.Module, tuple[int, ...]]:
        """The convolutions, and the shape of the feature map that they give."""
        config, task, fast = self.config, self.task, self.config.recipe == "fast"
        channels = task.image_shape[0]
        least = config.primary_kernel - 2 * (config.primary_kernel // 2) * fast
        if config.backbone != "fast":
            published = published_stem(config.backbone, channels, task.backend)
            return published, output_shape(published, task.image_shape, least)
        assert config.stem is not None
        stem = Stem(
            channels,
            config.stem,
            padded=fast,
            batch_norm=fast,
            line=task.grid.is_line,
            backend=task.backend,
        )
        return stem, (stem.channels, *feature_size(stem, task, least))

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
                if name.startswith("routing.algorithm"):
                    continue
                if name.endswith("bias"):
                    parameter.fill_(0.1)
                else:
                    nn.init.trunc_normal_(parameter, std=std, a=-2 * std, b=2 * std)

    def parts(self, inputs: Tensor) -> Tensor:
        return F.dropout1d(self.primary(self.stem(inputs)), self.config.dropout, self.training)

    def part_centres(self) -> list[Tensor]:
        if not isinstance(self.stem, Stem):
            return trees.even_centres(*self.grid)
        return trees.field_centres(
            [*self.stem, self.primary.conv], self.grid, self.task.image_shape[1:]
        )
