"""The constellation autoencoder: object capsules that explain bare points."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from partwhole.data import Batch, Source
from partwhole.data.kinds.point_sets import PointSetKind
from partwhole.figures.parses import Parse, objects_of, parts_of
from partwhole.geometry import compose, invert, pose_map, transform_points
from partwhole.geometry.poses import from_entries
from partwhole.models.base import Inference, Model
from partwhole.models.scae import ConstellationConfig
from partwhole.models.scae.collages import collage_loss, find_pieces, make_collages
from partwhole.models.scae.published import initialise_as_published
from partwhole.nn import Objects, SetTransformer, VoteDecoder, vote_mixture
from partwhole.tasks.group import Group

Sets = Float[Tensor, "batch points 3"]


class Grouping(NamedTuple):
    log_likelihood: Float[Tensor, " batch"]
    owners: Int[Tensor, "batch points"]
    """-1 for an absent point."""
    pose: Float[Tensor, "batch objects 2 3"]
    presence: Float[Tensor, "batch objects"]


class View(NamedTuple):
    frame: Float[Tensor, "batch 2 3"]
    """From a set's coordinates to those that the rest are in."""
    points: Float[Tensor, "batch points 2"]
    present: Float[Tensor, "batch points"]
    objects: Objects


def linear_similarity(raw: Float[Tensor, "*batch 6"]) -> Float[Tensor, "*batch 2 3"]:
    """A similarity from s cos θ and s sin θ themselves, so that no angle has to wrap around."""
    cos, sin, _, _, x, y = raw.unbind(-1)
    return from_entries(cos, -sin, x, sin, cos, y)


class ConstellationAutoencoder(Model):
    """Each capsule learns a shape and votes for its corners. Points go to the best vote."""

    config: ConstellationConfig
    reads = (PointSetKind,)
    tasks = (Group,)
    score_meaning = "A score is an object capsule's presence. Each point lists its capsule."

    def __init__(self, config: ConstellationConfig, task: Group) -> None:
        super().__init__(config, replace(task, objects=config.objects))
        self.fast = config.recipe == "fast"
        encoding = config.width if self.fast else 32
        self.encoder = SetTransformer(
            2, config.objects, encoding, width=config.width, layers=config.layers, heads=4
        )
        self.decoder = VoteDecoder(
            config.objects,
            config.votes,
            encoding,
            code=() if self.fast else (128, 32),
            to_pose=linear_similarity if self.fast else partial(pose_map, similarity=True),
            least_std=0.05 if self.fast else 0.01,
        )
        with torch.no_grad():
            if self.fast:
                self.decoder.mlp.get_parameter("2.weight").mul_(0.1)
                self.decoder.pose_bias[:, 0] = 1
                self.decoder.relations.normal_(std=0.5)
            else:
                initialise_as_published(self)
                self.decoder.relations.uniform_(-0.447, 0.447)

    def _frame(self, sets: Sets, angle: Tensor) -> Float[Tensor, "batch 2 3"]:
        """From a set to where the network sees it: centred, of unit spread, and turned."""
        if not self.fast:
            return torch.eye(2, 3, device=sets.device).expand(len(sets), 2, 3)
        points, present = sets.split([2, 1], -1)
        weights = present / present.sum(1, keepdim=True).clamp_min(1)
        centre = (weights * points).sum(1, keepdim=True)
        scale = (weights * (points - centre).square()).sum((1, 2)).clamp_min(1e-10).rsqrt()
        cos, sin, (x, y) = scale * angle.cos(), scale * angle.sin(), centre[:, 0].T
        return from_entries(cos, -sin, sin * y - cos * x, sin, cos, -sin * x - cos * y)

    def _look(self, sets: Sets, angle: Tensor | None = None) -> View:
        """Find the objects in each set, turned by `angle` or else at random."""
        if angle is None:
            angle = 2 * math.pi * torch.rand(len(sets), device=sets.device)
        frame, present = self._frame(sets, angle), sets[..., 2]
        with torch.autocast(sets.device.type, enabled=False):
            points = transform_points(frame, sets[..., :2]) * present[..., None]
        return View(frame, points, present, self.decoder(self.encoder(points, present)))

    def _explain(self, view: View) -> tuple[Tensor, Tensor]:
        """The log-likelihood, and the owners. Any vote may explain any point."""
        voting = view.objects.votes[..., 2], view.objects.vote_presence, view.objects.vote_std
        voters = (tensor.flatten(1, 2)[:, :, None] for tensor in voting)
        explanation = vote_mixture(view.points, view.present, *voters, normalised=True)
        owners = explanation.log_posterior.argmax(1) // self.config.votes
        return explanation.log_likelihood, owners.where(view.present > 0, -1)

    def group(self, sets: Sets) -> Grouping:
        """The likeliest of several attempts, each with the set turned another way."""
        attempts = self.config.attempts if self.fast else 1
        angles = torch.arange(attempts, device=sets.device) * (2 * math.pi / attempts)
        view = self._look(sets.repeat_interleave(attempts, 0), angles.repeat(len(sets)))
        pose = compose(invert(view.frame)[:, None], view.objects.pose)
        tried = Grouping(*self._explain(view), pose, view.objects.presence)
        merit = tried.log_likelihood - self.config.deformation_weight * view.objects.deformation
        best = merit.view(-1, attempts).argmax(1)
        best += attempts * torch.arange(len(sets), device=sets.device)
        return Grouping(*(tensor[best] for tensor in tried))

    def prepare(self, train: Source) -> None:
        self.pieces = find_pieces(train, self.config.votes) if self.config.collages else None

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        config = self.config
        if self.pieces is not None and torch.rand(()) < config.collages:
            view = self._look(make_collages(self.pieces, len(batch.inputs), config.objects))
            terms = {"collage": collage_loss(view.points, view.present, view.objects)}
            total = terms["collage"]
        else:
            view = self._look(batch.inputs)
            log_likelihood, owners = self._explain(view)
            won = F.one_hot(owners + 1, config.objects + 1)[..., 1:].sum(1)
            lone = F.binary_cross_entropy_with_logits(
                view.objects.logit, (won > 1).float(), reduction="none"
            )
            terms = {"points": -log_likelihood.mean(), "lone": (lone * (won > 0)).sum(1).mean()}
            total = terms["points"] + config.lone_weight * terms["lone"]
        terms["deformation"] = view.objects.deformation.mean()
        return {"loss": total + config.deformation_weight * terms["deformation"], **terms}

    def infer(self, inputs: Sets) -> Inference:
        grouping = self.group(inputs)
        return Inference(
            grouping.presence, grouping.presence, grouping.owners, -grouping.log_likelihood
        )

    def parse(self, source: Source) -> Iterator[Parse]:
        """Poses are in the units of the user's own points. Absent points are left out."""
        form = self.task.kind
        assert isinstance(form, PointSetKind)
        to_own = torch.eye(2, 3, dtype=torch.float64) * form.radius
        to_own[:, 2] = torch.tensor(form.centre, dtype=torch.float64)
        for batch in source.batches():
            columns = (
                t.cpu() for t in (batch.indices, batch.inputs, *self.group(batch.inputs)[1:])
            )
            for index, rows, owners, pose, presence in zip(*columns, strict=True):
                places = torch.eye(2, 3, dtype=torch.float64).repeat(len(rows), 1, 1)
                places[..., 2] = transform_points(to_own, rows[:, :2].double())
                points = tuple(p for p in parts_of(places, rows[:, 2], owners) if p.presence)
                objects = objects_of(compose(to_own, pose.double()), presence, points)
                yield Parse(source.ids[int(index)], objects, points)
