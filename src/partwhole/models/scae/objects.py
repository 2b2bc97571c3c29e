"""The upper half of the stack: object capsules that explain the parts, and what trains them."""

from abc import abstractmethod
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data import Batch, Source
from partwhole.errors import SettingError
from partwhole.geometry import pose_map
from partwhole.models.base import Later
from partwhole.models.scae import StackConfig
from partwhole.models.scae.agreement import find_partners, second_views
from partwhole.models.scae.base import Autoencoder
from partwhole.nn import (
    Explanation,
    Objects,
    Parts,
    VoteDecoder,
    agreement_loss,
    posterior_sparsity,
    prior_sparsity,
    vote_mixture,
)
from partwhole.tasks import Pass


@torch.no_grad()
def vote_decoder(objects: int, parts: int, encoding: int) -> VoteDecoder:
    """Objects start large and nearly rigid, and their votes fairly narrow."""
    decoder = VoteDecoder(objects, parts, encoding, 64, to_pose=partial(pose_map, gains=False))
    last = decoder.mlp.get_parameter("2.weight")
    last.mul_(0.1)
    last[..., 6 * parts + 6] *= 30  # The logit of the object's presence.
    decoder.pose_bias[:, :2] = 2
    decoder.std_bias.fill_(-1)
    return decoder


class WithObjects(Autoencoder):
    """Its embedding is the prior presence of each object."""

    config: StackConfig
    passes = 4

    @abstractmethod
    def find_objects(self, parts: Parts) -> Objects: ...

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
            self._remember_partners(self.likeness(train))
        return dict.fromkeys(self.config.refresh, partial(self._refresh, train))

    def _refresh(self, train: Source) -> None:
        """Presences alone would repeat the model's mistakes, so the likeness keeps half a say."""
        views = Pass(self, train).inferred.embedding, self.likeness(train).cpu()
        self._remember_partners(torch.cat([F.normalize(view, dim=1) for view in views], 1))

    def _remember_partners(self, features: Tensor) -> None:
        self.memory["partners"] = find_partners(
            features, self.config.neighbours or 0, len(self.centres)
        )

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        config, images = self.config, batch.inputs
        if config.agreement_weight:
            others = second_views(batch, self.memory.get("partners"))
            images = torch.cat([images, others])
        seen, parts = self.see(images)
        objects = self.find_objects(parts)
        explanation = self.mixture(parts, objects)
        presence = objects.presence
        terms = self.part_losses(seen, parts) | {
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
        prior, posterior = prior_sparsity(presence, len(self.centres)), posterior_sparsity(mass)
        # The published weight of the prior between examples is for batches of 128.
        terms = (
            prior.within,
            prior.between * (128 / len(presence)) ** 2,
            posterior.within,
            -posterior.between,
        )
        return torch.stack(terms) @ presence.new_tensor(self.config.sparsity_weights)
