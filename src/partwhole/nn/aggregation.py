"""From an unordered set to ordered capsules, as in Point2SpatialCapsule."""

import math
from typing import Literal, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.nn.grouping import Pointwise
from partwhole.ops import Backend, squash

Assignment = Literal["learned", "gaussian"]
Shares = Float[Tensor, "batch rows clusters"]


class SoftClusters(nn.Module):
    """Sum each row's offset from each learned centre, weighted by its share in that cluster.

        V[k] = Σ_i a[i, k] (x[i] - q[k])        a[i] = softmax(BN(ReLU(x[i] W)))

    This is NetVLAD without its normalisation. With the "gaussian" assignment, a[i] is instead the
    posterior under a mixture with the centres as its means, and learned diagonal variances.
    """

    def __init__(self, width: int, clusters: int, assignment: Assignment = "learned") -> None:
        super().__init__()
        self.assignment = assignment
        self.centres = nn.Parameter(nn.init.xavier_uniform_(torch.empty(clusters, width)))
        if assignment == "learned":
            self.logits = Pointwise(
                nn.Linear(width, clusters, False), nn.ReLU(), nn.BatchNorm1d(clusters)
            )
        else:
            # Wide enough that the first posteriors are soft, with centres far enough apart to tell.
            self.log_variance = nn.Parameter(
                torch.full((clusters, width), math.log(width / 36) / 2)
            )
            self.log_weight = nn.Parameter(torch.zeros(clusters))
            nn.init.normal_(self.centres, std=0.3)

    def shares(self, rows: Float[Tensor, "batch rows width"]) -> Shares:
        if self.assignment == "learned":
            logits: Tensor = self.logits(rows)
            return logits.softmax(2)
        precision = (-self.log_variance).exp()
        constant = (self.centres.square() * precision + self.log_variance).sum(1)
        distance = rows.square() @ precision.T - 2 * rows @ (self.centres * precision).T
        return (self.log_weight - (distance + constant) / 2).softmax(2)

    def forward(
        self, rows: Float[Tensor, "batch rows width"]
    ) -> tuple[Float[Tensor, "batch clusters width"], Shares]:
        shares = self.shares(rows)
        return shares.mT @ rows - shares.sum(1)[..., None] * self.centres, shares


class Aggregated(NamedTuple):
    capsules: Float[Tensor, "batch parts dim"]
    embeddings: Float[Tensor, "batch clusters width"]
    feature_shares: Shares
    spatial_shares: Shares | None


class FeatureSpatialCapsules(nn.Module):
    """Cluster features and positions separately, embed each pair, and cut it into capsules.

        capsules = squash(reshape(BN(ReLU([V_features, V_positions] W))))

    The result suits `RoutedCapsules(self.count, dim, ...)`. Without `spatial`, only features count.
    """

    def __init__(
        self,
        features: int,
        clusters: int = 64,
        width: int = 256,
        dim: int = 16,
        *,
        spatial: bool = True,
        assignment: Assignment = "learned",
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        if width % dim:
            raise ValueError(f"An embedding of {width} cannot be cut into capsules of {dim}.")
        self.count, self.dim, self.backend = clusters * width // dim, dim, backend
        self.features = SoftClusters(features, clusters, assignment)
        self.positions = SoftClusters(3, clusters, assignment) if spatial else None
        self.embed = Pointwise(
            nn.Linear(features + 3 * spatial, width, bias=False), nn.ReLU(), nn.BatchNorm1d(width)
        )

    def forward(
        self, rows: Float[Tensor, "batch rows features"], centres: Float[Tensor, "batch centres 3"]
    ) -> Aggregated:
        (summed, feature_shares), spatial_shares = self.features(rows), None
        if self.positions is not None:
            placed, spatial_shares = self.positions(centres)
            summed = torch.cat([summed, placed], 2)
        embeddings = self.embed(summed)
        capsules = squash(embeddings.reshape(-1, self.count, self.dim), backend=self.backend)
        return Aggregated(capsules, embeddings, feature_shares, spatial_shares)
