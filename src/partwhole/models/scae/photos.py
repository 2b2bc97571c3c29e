"""The stack on a pretrained encoder's features, for photographs."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.data import Source
from partwhole.data.encoding import encoded, encoded_ahead
from partwhole.data.source import spaced
from partwhole.figures import Figure, trees
from partwhole.models.base import Later
from partwhole.models.scae import StackConfig, pictures
from partwhole.models.scae.agreement import principal_components
from partwhole.models.scae.objects import WithObjects, vote_decoder
from partwhole.models.shared.encoded import fit_standardiser
from partwhole.models.shared.photos import build_encoder
from partwhole.nn import Objects, Parts
from partwhole.nn.frozen import Standardiser
from partwhole.tasks import Inference
from partwhole.tasks.cluster import Cluster
from partwhole.tasks.passes import progress

GRID, ENCODING, DROPOUT, SHARED_AWAY = 6, 16, 0.2, 0.8
SHARPNESS, IMAGE_WEIGHT, LEAST_MASS = 20, 10, 1e-3
SHARPNESS_OF_SHARES, HALF_PRESENT = 80, 1.5
"""A part with so many cells is half present."""
Shares = Float[Tensor, "batch cells parts"]


def moments(shares: Shares, grid: int) -> tuple[Float[Tensor, "batch parts 2 3"], Tensor]:
    """Each part's pose, and how many cells it has. The pose takes the unit disc to the even ellipse
    with the centre and the covariance of those cells. A part without any has the whole image's."""
    along = (2 * torch.arange(grid, device=shares.device) + 1) / grid - 1
    y, x = along.repeat_interleave(grid), along.repeat(grid)
    weights = (shares.float() + LEAST_MASS / grid**2).mT
    means = (weights[..., None] * torch.stack([x, y, x * x, x * y, y * y], 1)).sum(2)
    cx, cy, xx, xy, yy = (means / weights.sum(2, keepdim=True)).unbind(2)
    own = 1 / (3 * grid**2)  # A cell's own variance.
    xx, xy, yy = xx - cx * cx + own, xy - cx * cy, yy - cy * cy + own
    root = (xx * yy - xy * xy).sqrt()
    gain = 2 / (xx + yy + 2 * root).sqrt()
    rows = [gain * (xx + root), gain * xy, cx, gain * xy, gain * (yy + root), cy]
    return torch.stack(rows, 2).unflatten(2, (2, 3)), shares.float().sum(1)


class PhotoStack(WithObjects):
    """A part's template is a direction among the features, and it owns the cells that point there.

    Objects are read from the encoder's summary, which every part carries as its features.
    """

    def __init__(self, config: StackConfig, task: Cluster) -> None:
        assert config.objects and config.parts
        super().__init__(config, task, int(config.clusters), config.objects, cosine=True)
        self.spans_batch = True
        self.encoder = build_encoder(config, task, GRID)
        self.standardiser = Standardiser(self.encoder.rows, width := self.encoder.width)
        self.templates = nn.Parameter(torch.randn(config.parts, width) / math.sqrt(width))
        self.object_encoder = nn.Sequential(
            nn.Dropout(DROPOUT),
            nn.Linear(2 * width, config.objects * ENCODING),
            nn.BatchNorm1d(config.objects * ENCODING, affine=False),
            nn.Unflatten(1, (config.objects, ENCODING)),
        )
        self.object_decoder = vote_decoder(config.objects, config.parts, ENCODING)

    def prepare(self, train: Source) -> Later | None:
        fit_standardiser(self.standardiser, self.encoder, train)
        return super().prepare(train)

    def likeness(self, source: Source) -> Tensor:
        source = encoded_ahead(source, self.encoder, progress("Encoding", len(source)))
        rows = [self.encoder.summary(self.encoder(batch.inputs)) for batch in source.batches()]
        return principal_components(rows, rows)

    def fits(self, features: Tensor) -> Float[Tensor, "batch cells parts"]:
        """The cosine of each cell with each template. Most of what all an image's cells share is
        taken away first, or each template would stand for a whole kind of image."""
        cells = features[:, 1:] - SHARED_AWAY * features[:, 1:].mean(1, keepdim=True)
        lengths = torch.linalg.vector_norm(cells, dim=2, keepdim=True).clamp_min(1e-6)
        return torch.div(cells @ F.normalize(self.templates, dim=1).T, lengths)

    def see(self, images: Tensor) -> tuple[Tensor, Parts]:
        features = self.standardiser(self.encoder(images))
        fits, summary = self.fits(features), self.encoder.summary(features)
        pose, cells = moments((SHARPNESS_OF_SHARES * fits.detach()).softmax(2), GRID)
        presence = cells**4 / (cells**4 + HALF_PRESENT**4)
        return fits, Parts(pose, presence, summary[:, None].expand(-1, fits.shape[2], -1))

    def image_loss(self, seen: Tensor, parts: Parts, *, each: bool = False) -> Tensor:
        """For a cell, under a von Mises-Fisher mixture, above that of a perfect fit."""
        losses = (SHARPNESS - (SHARPNESS * seen).logsumexp(2)).mean(1) + math.log(seen.shape[2])
        return losses if each else losses.mean()

    def part_losses(self, seen: Tensor, parts: Parts) -> dict[str, Tensor]:
        image, weight = self.image_loss(seen, parts), self.config.image_weight
        return {"loss": (IMAGE_WEIGHT if weight is None else weight) * image, "image": image}

    def find_objects(self, parts: Parts) -> Objects:
        objects: Objects = self.object_decoder(self.object_encoder(parts.features[:, 0]))
        return objects

    def inferred(self, parts: Parts) -> Inference:
        return super().inferred(parts)._replace(features=F.normalize(parts.features[:, 0], dim=1))

    def insides(self, source: Source, examples: Tensor) -> Iterator[Figure]:
        some = source.sample(pictures.MOST_SEARCHED)
        fits, parts = self.see(encoded(some, self.encoder).inputs())
        shares = (SHARPNESS_OF_SHARES * fits).softmax(2).mT.unflatten(2, (GRID, GRID))
        yield pictures.what_parts_find(some, shares, fits)
        few = spaced(len(some), 12)
        yield pictures.regions(some.inputs(few), shares[few], self.explain(parts)[2][few])
        yield self.trees(
            some.subset(few), trees.circle() * torch.tensor([0.5, 0.5, 1]), "the middle of a part"
        )
