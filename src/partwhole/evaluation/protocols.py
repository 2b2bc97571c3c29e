"""Probes that read their features from a source, a batch at a time."""

import math
from collections.abc import Callable, Iterator
from itertools import count, islice

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data import ImageFormat, Source
from partwhole.data.kinds.images.augment import augment_images
from partwhole.evaluation.classification import accuracy
from partwhole.evaluation.heads import Head
from partwhole.evaluation.probes import linear_probe
from partwhole.evaluation.retrieval import majority_vote, nearest
from partwhole.optim import Recipe
from partwhole.optim.following import build_optimizer, set_rates

Features = Callable[[Tensor], Tensor]
"""From a batch of inputs to frozen features."""

ITEMS_FOR_LINEAR = 50_000
NEIGHBOURS, USUAL_NEIGHBOURS = (1, 3, 5, 10, 20, 50), 10


def blocks(features: Features, source: Source, batches: int = 32) -> Iterator[Tensor]:
    """The features of every item, a few thousand at a time."""
    remaining = source.batches()
    while some := [features(batch.inputs).cpu() for batch in islice(remaining, batches)]:
        yield torch.cat(some)


def linear_accuracy(features: Features, train: Source, test: Source) -> float:
    train = train.sample(ITEMS_FOR_LINEAR)
    assert train.labels is not None and test.labels is not None
    known, queries = (torch.cat(list(blocks(features, source))) for source in (train, test))
    return accuracy(linear_probe(known, train.labels, queries), test.labels)


def neighbour_accuracies(features: Features, train: Source, test: Source) -> dict[int, float]:
    """The accuracy of a majority vote for each K. Only the queries are held in memory."""
    assert train.labels is not None and test.labels is not None
    queries = torch.cat(list(blocks(features, test)))
    votes = train.labels[nearest(queries, blocks(features, train), max(NEIGHBOURS))[1]]
    return {k: accuracy(majority_vote(votes[:, :k]), test.labels) for k in NEIGHBOURS}


def head_accuracy(
    features: Features, train: Source, test: Source, head: Head, layer: str, epochs: float
) -> float:
    """Train a head on shifted and mirrored images, and score its last weights."""
    assert train.classes and test.labels is not None
    size, lr, schedule = head.fitting
    recipe, size = Recipe("nesterov", 5e-4, schedule), max(min(size, len(train)), 2)
    shape = tuple(features(next(train.batches(1)).inputs).shape[1:])
    network = head.build(shape, len(train.classes), layer).to(train.device)
    optimizer, steps = (
        build_optimizer(recipe, network, lr, size),
        math.ceil(epochs * len(train) / size),
    )
    for step, indices in zip(range(steps), _shuffled(len(train), size), strict=False):
        set_rates(recipe, network, optimizer, step, step / steps, size)
        inputs, labels = (batch := train.batch(indices)).inputs, batch.labels
        assert labels is not None
        if isinstance(train.preprocessing, ImageFormat):
            inputs = augment_images(inputs, "photo")
        frozen = features(inputs)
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
