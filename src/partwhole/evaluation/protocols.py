"""Probes that read their features from a source, a batch at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data import Source
from partwhole.data.source import sampled
from partwhole.evaluation.classification import accuracy
from partwhole.evaluation.heads import Head
from partwhole.evaluation.probes import linear_probe
from partwhole.evaluation.retrieval import majority_vote, nearest
from partwhole.optim import Recipe
from partwhole.optim.following import build_optimizer, set_rates

Features = Callable[[Tensor], Tensor]
"""From a batch of inputs to frozen features."""
Frozen = tuple[Tensor, Tensor]
"""The features that a linear probe reads, and the descriptors that neighbours are found by."""

ITEMS_FOR_LINEAR = 50_000
NEIGHBOURS, USUAL_NEIGHBOURS = (1, 3, 5, 10, 20, 50), 10


def blocks(
    read: Callable[[Tensor], Sequence[Tensor]], source: Source, batches: int = 32
) -> Iterator[Any]:
    """Each tensor that `read` gives for every item, a few thousand items at a time."""
    remaining = source.batches()
    while some := [[t.cpu() for t in read(batch.inputs)] for batch in islice(remaining, batches)]:
        yield [torch.cat(column) for column in zip(*some, strict=True)]


def frozen_scores(
    read: Callable[[Tensor], Frozen],
    train: Source,
    queries: Frozen,
    labels: Tensor,
    only: str | None,
) -> dict[str, float]:
    """Of a linear probe, and of a vote among neighbours, or `only` "linear" or "knn".

    The training items are read once, and only those that the linear probe learns from are held.
    """
    train = train.sample(ITEMS_FOR_LINEAR) if only == "linear" else train
    assert train.labels is not None
    kept, known, scores = sampled(len(train), ITEMS_FOR_LINEAR), [], {}

    def gallery() -> Iterator[Tensor]:
        start = 0
        for features, descriptors in blocks(read, train):
            if only != "knn":
                known.append(
                    features[kept[(kept >= start) & (kept < start + len(features))] - start]
                )
            start += len(features)
            yield descriptors

    if only == "linear":
        known = [features for features, _ in blocks(read, train)]
    else:
        votes = train.labels[nearest(queries[1], gallery(), max(NEIGHBOURS))[1]]
    if only != "knn":
        predicted = linear_probe(torch.cat(known), train.labels[kept], queries[0])
        scores["probe_accuracy"] = accuracy(predicted, labels)
    if only != "linear":
        by_k = {k: accuracy(majority_vote(votes[:, :k]), labels) for k in NEIGHBOURS}
        scores["knn_accuracy"] = by_k[USUAL_NEIGHBOURS]
        scores |= {f"knn_{k}_accuracy": score for k, score in by_k.items()}
    return scores


def head_accuracy(
    features: Features, train: Source, test: Source, head: Head, layer: str, epochs: float
) -> float:
    """Train a head on shifted and mirrored images, and score its last weights."""
    assert train.classes and test.labels is not None
    size, lr, schedule = head.fitting
    recipe, size = Recipe("nesterov", 5e-4, schedule), max(min(size, len(train)), 2)
    shape = tuple(features(next(train.batches(1)).inputs).shape[1:])
    network = head.build(shape, len(train.classes), layer).to(train.device)
    optimizer = build_optimizer(recipe, network, lr, size)
    steps = math.ceil(epochs * len(train) / size)
    for step, indices in zip(range(steps), _shuffled(len(train), size), strict=False):
        set_rates(recipe, network, optimizer, step, step / steps, size)
        inputs, labels = (batch := train.batch(indices)).inputs, batch.labels
        assert labels is not None
        frozen = features(train.kind.vary_for_probe(inputs))
        optimizer.zero_grad()
        with torch.enable_grad():
            F.cross_entropy(network(frozen), labels).backward()
        optimizer.step()
    network.eval()
    predicted = [network(features(batch.inputs)).argmax(1).cpu() for batch in test.batches()]
    return accuracy(torch.cat(predicted), test.labels)


def _shuffled(items: int, size: int) -> Iterator[Tensor]:
    """Full batches without end. An epoch's last is filled up from its first."""
    for _ in count():
        order = torch.randperm(items)
        yield from order[torch.arange(math.ceil(items / size) * size) % items].split(size)
