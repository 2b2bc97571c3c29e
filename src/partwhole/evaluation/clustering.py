"""Finding clusters, and scoring them against labels that they never saw."""

import warnings

import torch
from jaxtyping import Float, Int
from torch import Tensor

from partwhole.evaluation.neighbours import cosine_neighbours

SHUFFLES = 50
NEIGHBOURS, FEWEST_NEIGHBOURS, MOST_CLUSTERS = 0.035, 8, 30
SMALL_EIGENVALUE = 0.07


def kmeans(
    features: Float[Tensor, "items dim"], clusters: int, starts: int = 20
) -> Float[Tensor, "clusters dim"]:
    """The centres of the best start. They are the same for any number of threads."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1), warnings.catch_warnings():
        # An untrained model can give fewer distinct points than there are clusters.
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted = KMeans(clusters, n_init=starts, random_state=0).fit(features.numpy())
    return torch.from_numpy(fitted.cluster_centers_)


def count_clusters(features: Float[Tensor, "items dim"]) -> int:
    """The number before the widest gap in the spectrum of the graph of cosine neighbours.

    Each cluster gives that graph's Laplacian an eigenvalue near zero (von Luxburg, 2007). Gaps
    count in proportion to the eigenvalues, since styles within a cluster leave later ones.
    """
    count = len(features)
    each = max(round(NEIGHBOURS * count), min(FEWEST_NEIGHBOURS, count // 4), 1)
    if (most := min(count // (each + 1), MOST_CLUSTERS)) <= 2:
        return max(most, 1)
    links = torch.zeros(count, count).scatter_(1, cosine_neighbours(features, each).cpu(), 1)
    scales = (links := links + links.T).sum(1).rsqrt()
    least = 1 - torch.linalg.eigvalsh(scales[:, None] * links * scales).flip(0)[1 : most + 1]
    return 2 + int((least.diff() / (least[1:] + SMALL_EIGENVALUE)).argmax())


def contingency(
    labels: Int[Tensor, " items"], clusters: Int[Tensor, " items"], shape: tuple[int, int]
) -> Int[Tensor, "labels clusters"]:
    return torch.bincount(labels * shape[1] + clusters, minlength=shape[0] * shape[1]).view(shape)


def matched_count(clusters: Int[Tensor, " items"], labels: Int[Tensor, " items"]) -> int:
    """The items that are right under the best one-to-one matching of clusters to labels."""
    from scipy.optimize import linear_sum_assignment

    if len(labels) == 0:
        return 0
    table = contingency(labels, clusters, (int(labels.max()) + 1, int(clusters.max()) + 1)).numpy()
    return int(table[linear_sum_assignment(table, maximize=True)].sum())


def cluster_accuracy(clusters: Int[Tensor, " items"], labels: Int[Tensor, " items"]) -> float:
    return matched_count(clusters, labels) / len(labels)


def shuffled_accuracy(
    clusters: Int[Tensor, " items"], labels: Int[Tensor, " items"], groups: Int[Tensor, " items"]
) -> float:
    """What matching alone earns, which is much where items are few: the mean when each group gets
    the cluster of another at random."""
    own, generator = torch.zeros_like(clusters), torch.Generator().manual_seed(0)
    own = own.scatter_reduce(0, groups, clusters, "amax")[: int(groups.max()) + 1]
    orders = (torch.randperm(len(own), generator=generator) for _ in range(SHUFFLES))
    return sum(cluster_accuracy(own[order][groups], labels) for order in orders) / SHUFFLES


def point_accuracy(owners: Int[Tensor, "sets points"], labels: Int[Tensor, "sets points"]) -> float:
    """Matched in each set, over the points of all sets. A negative label marks an absent point."""
    present = labels >= 0
    right = sum(
        matched_count(*(row[here] for row in pair))
        for here, *pair in zip(present, owners, labels, strict=True)
    )
    return right / max(int(present.sum()), 1)
