"""The whole stack: object capsules that explain the part capsules."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwhole.data import Batch, Source
from partwhole.errors import SettingError
from partwhole.geometry import pose_map
from partwhole.models.base import Later, Task
from partwhole.models.scae import StackConfig
from partwhole.models.scae.agreement import find_partners, pixel_features, second_views
from partwhole.models.scae.parts import PartAutoencoder
from partwhole.models.scae.published import initialise_as_published
from partwhole.nn import (
    Explanation,
    Objects,
    Parts,
    SetTransformer,
    VoteDecoder,
    agreement_loss,
    posterior_sparsity,
    prior_sparsity,
    vote_mixture,
)
from partwhole.tasks import Pass
from partwhole.tasks.cluster import Cluster


class StackedAutoencoder(PartAutoencoder):
    """Its embedding is the prior presence of each object."""

    config: StackConfig
    passes = 4

    @classmethod
    def adapt(cls, config: Any, task: Task) -> Any:
        objects = config.objects or max(32, math.ceil(3.2 * config.clusters))
        return replace(super().adapt(config, task), objects=objects)

    def __init__(self, config: StackConfig, task: Cluster) -> None:
        super().__init__(config, task, config.objects)
        assert config.objects is not None
        self.spans_batch = True
        objects, parts, token = config.objects, config.parts, 7 + config.part_features
        if config.recipe == "fast":
            self.object_encoder = SetTransformer(
                token, objects, 64, width=48, masking=config.masking, roles=parts
            )
            self.object_decoder = VoteDecoder(
                objects, parts, 64, 64, to_pose=partial(pose_map, gains=False)
            )
            # Encodings start almost alike for all images. Unless their differences are magnified,
            # presence noise drowns them, and the objects settle on ignoring the image.
            self.spread_out: nn.Module = nn.BatchNorm1d(objects * 64, affine=False)
            self._initialise_objects()
        else:
            token += self.decoder.logits[0].numel()
            self.object_encoder = SetTransformer(
                token, objects, 256, width=16, layers=3, heads=1, masking=config.masking
            )
            self.object_decoder = VoteDecoder(objects, parts, 256, 128, code=(128, 32))
            self.spread_out = nn.Identity()
            initialise_as_published(self)

    @torch.no_grad()
    def _initialise_objects(self) -> None:
        """Objects start large and nearly rigid, and their votes fairly narrow."""
        last, logit = self.object_decoder.mlp.get_parameter("2.weight"), 6 * self.config.parts + 6
        last.mul_(0.1)
        last[..., logit] *= 30
        self.object_decoder.pose_bias[:, :2] = 2
        self.object_decoder.std_bias.fill_(-1)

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

    def mixture(self, parts: Parts, objects: Objects) -> Explanation:
        as_in_paper = self.config.recipe == "paper"
        return vote_mixture(
            parts.pose.detach().flatten(2),
            parts.presence.detach(),
            objects.votes.flatten(3),
            objects.vote_presence,
            objects.vote_std,
            dummy=not as_in_paper,
            normalised=as_in_paper,
        )

    def describe(self, parts: Parts) -> Tensor:
        return self.find_objects(parts).presence

    def explain(self, parts: Parts) -> tuple[Tensor, Tensor, Tensor]:
        objects = self.find_objects(parts)
        posterior = self.mixture(parts, objects).posterior
        share, owners = posterior.max(1)
        return objects.pose, objects.presence, owners.where(share > 1 - posterior.sum(1), -1)

    def check(self, train: Source, batch_size: int) -> None:
        super().check(train, batch_size)
        if batch_size < 2:
            raise SettingError("scae compares the images of a batch. Pass --batch-size 2 or more.")

    def prepare(self, train: Source) -> Later | None:
        super().prepare(train)
        if not (self.config.agreement_weight and self.config.neighbours):
            return None
        if "partners" not in self.memory:
            self._remember_partners(pixel_features(train))
        return dict.fromkeys(self.config.refresh, partial(self._refresh, train))

    def _refresh(self, train: Source) -> None:
        """Presences alone would only repeat the model's mistakes, so pixels keep half a say."""
        views = Pass(self, train).inferred.embedding, pixel_features(train).cpu()
        self._remember_partners(torch.cat([F.normalize(view, dim=1) for view in views], 1))

    def _remember_partners(self, features: Tensor) -> None:
        self.memory["partners"] = find_partners(
            features, self.config.neighbours, self.config.clusters
        )

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        config, images = self.config, batch.inputs
        if config.agreement_weight:
            others = second_views(batch, self.memory.get("partners"))
            images = torch.cat([images, others])
        canvases, parts = self.see(images)
        objects = self.find_objects(parts)
        explanation = self.mixture(parts, objects)
        presence = objects.presence
        terms = self.part_losses(canvases, parts) | {
            "parts": -explanation.log_likelihood.mean(),
            "deformation": objects.deformation.mean(),
            "sparsity": self._sparsity(presence, explanation.posterior.mean(2)),
        }
        # Objects have nothing to explain until there are parts.
        ramp = min(10 * progress, 1) if config.recipe == "fast" else 1
        total = terms["loss"] + config.deformation_weight * terms["deformation"]
        total = total + ramp * (config.part_weight * terms["parts"] + terms["sparsity"])
        if config.agreement_weight:
            first, second = map(self.whole_batch, presence.chunk(2))
            terms["agreement"] = agreement_loss(first, second, config.temperature)
            total = total + config.agreement_weight * terms["agreement"]
        return terms | {"loss": total}

    def _sparsity(self, presence: Tensor, mass: Tensor) -> Tensor:
        presence, mass = self.whole_batch(presence), self.whole_batch(mass)
        prior, posterior = prior_sparsity(presence, self.config.clusters), posterior_sparsity(mass)
        # The published weight of the prior between examples is for batches of 128.
        terms = (
            prior.within,
            prior.between * (128 / len(presence)) ** 2,
            posterior.within,
            -posterior.between,
        )
        return torch.stack(terms) @ presence.new_tensor(self.config.sparsity_weights)
