"""The whole stack, on parts that redraw the pixels."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from partwhole.models.base import Task
from partwhole.models.scae import StackConfig
from partwhole.models.scae.objects import WithObjects, vote_decoder
from partwhole.models.scae.parts import PartAutoencoder
from partwhole.models.scae.published import initialise_as_published
from partwhole.models.shared.configs import is_named
from partwhole.nn import (
    Objects,
    Parts,
    SetTransformer,
    VoteDecoder,
)
from partwhole.tasks.cluster import Cluster

PIXEL_NEIGHBOURS, ENCODED_NEIGHBOURS, ENCODED_PARTS = 5, 30, 32


class StackedAutoencoder(WithObjects, PartAutoencoder):
    config: StackConfig

    @classmethod
    def adapt(cls, config: Any, task: Task) -> Any:
        objects = config.objects or max(32, math.ceil(3.2 * config.clusters))
        usual = ENCODED_NEIGHBOURS if is_named(config.encoder) else PIXEL_NEIGHBOURS
        neighbours = usual if config.neighbours is None else config.neighbours
        config = replace(config, objects=objects, neighbours=neighbours)
        if is_named(config.encoder):
            return replace(config, parts=config.parts or ENCODED_PARTS)
        return super().adapt(config, task)

    def __init__(self, config: StackConfig, task: Cluster) -> None:
        super().__init__(config, task, config.objects)
        assert config.objects and config.parts
        self.spans_batch = True
        objects, parts, token = config.objects, config.parts, 7 + config.part_features
        if config.recipe == "fast":
            self.object_encoder = SetTransformer(
                token, objects, 64, width=48, masking=config.masking, roles=parts
            )
            self.object_decoder = vote_decoder(objects, parts, 64)
            # Encodings start almost alike for all images. Unless their differences are magnified,
            # presence noise drowns them, and the objects settle on ignoring the image.
            self.spread_out: nn.Module = nn.BatchNorm1d(objects * 64, affine=False)
        else:
            token += self.decoder.logits[0].numel()
            self.object_encoder = SetTransformer(
                token, objects, 256, width=16, layers=3, heads=1, masking=config.masking
            )
            self.object_decoder = VoteDecoder(objects, parts, 256, 128, code=(128, 32))
            self.spread_out = nn.Identity()
            initialise_as_published(self)

    def find_objects(self, parts: Parts) -> Objects:
        """Only part features carry gradient back, so objects cannot bend parts to suit them."""
        pose, presence = parts.pose.detach().flatten(2), parts.presence.detach()
        tokens = [pose, 1 - presence[..., None], parts.features]
        if self.config.recipe == "fast":
            tokens[0] = 2 * pose
        else:
            tokens.append(self.decoder.templates(parts.features).detach().flatten(2))
        encodings = self.object_encoder(torch.cat(tokens, -1), presence)
        objects: Objects = self.object_decoder(
            self.spread_out(encodings.flatten(1)).view_as(encodings)
        )
        return objects
