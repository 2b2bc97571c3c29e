"""Efficient-CapsNet's network."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from partwhole.errors import SettingError
from partwhole.models.base import Task
from partwhole.models.efficient import EfficientConfig
from partwhole.models.shared.stems import default_stem, feature_size
from partwhole.models.shared.vectors import VectorClassifier, decoder_defaults
from partwhole.nn import MaskedDecoder, RoutedCapsules, Stem, exponential_squash
from partwhole.ops.numerics import widened
from partwhole.settings import updated


class EfficientCapsNet(VectorClassifier):
    """A kernel as large as the map pools each channel, and the results are cut into parts."""

    config: EfficientConfig

    @classmethod
    def adapt(cls, config: EfficientConfig, task: Task) -> EfficientConfig:
        config = replace(config, stem=config.stem or f"{default_stem(task)},3x128")
        return updated(
            config, decoder_defaults(config.reconstruction_weight, config.decoder_shrink, task)
        )

    def __init__(self, config: EfficientConfig, task: Task) -> None:
        super().__init__(config, task)
        assert config.stem is not None
        classes, fast = len(task.classes), config.recipe == "fast"
        self.stem = Stem(
            task.image_shape[0], config.stem, padded=fast, norm_last=not fast, backend=task.backend
        )
        size, channels = feature_size(self.stem, task), self.stem.channels
        if channels % config.primary_dim:
            raise SettingError(
                f"The stem's {channels} channels must be "
                f"a multiple of primary-dim, {config.primary_dim}."
            )
        self.depthwise = nn.Parameter(torch.empty(*size, channels))
        self.depthwise_bias = nn.Parameter(torch.zeros(channels))
        self.norm = nn.LayerNorm(channels) if fast else nn.Identity()
        parts = channels // config.primary_dim
        self.routing = RoutedCapsules(
            parts,
            config.primary_dim,
            classes,
            config.class_dim,
            routing=config.routing,
            backend=task.backend,
        )
        self.decoder = MaskedDecoder(
            classes, config.class_dim, task.image_shape, config.decoder, config.decoder_shrink or 1
        )
        nn.init.normal_(self.routing.weight, std=math.sqrt(2 / (classes * channels)))
        nn.init.normal_(self.depthwise, std=math.sqrt(2 / (math.prod(size) * (1 + channels))))
        if not fast:
            for layer in self.stem:
                if isinstance(layer, nn.Conv2d):
                    nn.init.kaiming_normal_(layer.weight)

    def parts(self, inputs: Tensor) -> Tensor:
        # The depthwise convolution has one position, so it is a weighted sum.
        pooled = (self.stem(inputs).movedim(1, -1) * self.depthwise).sum(
            (1, 2)
        ) + self.depthwise_bias
        return exponential_squash(
            torch.unflatten(self.norm(widened(pooled)), 1, (-1, self.config.primary_dim))
        )
