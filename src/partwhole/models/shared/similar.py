"""Exhibits of which items a model finds alike."""

from collections.abc import Sequence

import torch
from torch import Tensor

from partwhole.data import Source, TextFormat
from partwhole.evaluation.retrieval import nearest_others
from partwhole.figures import Scatter, Sheet, small
from partwhole.figures.trees import item_name
from partwhole.models.base import Model

MAPPED = 800


def spaced(count: int, most: int) -> Tensor:
    return torch.linspace(0, count - 1, min(most, count)).long()


def neighbour_rows(model: Model, source: Source) -> Sheet:
    source = source.sample(3000)
    descriptors, queries = model.search_vectors(model.infer_all(source)), spaced(len(source), 10)
    found = torch.column_stack([queries, nearest_others(descriptors, queries, 10)])
    return Sheet(
        "Nearest neighbours",
        f"Each row is a query, then what search finds nearest among {len(source):,} held-out "
        f"{source.preprocessing.noun}.",
        [
            (source.label_of(int(row[0])) or "", model.as_images(source.batch(row).inputs))
            for row in found
        ],
        ["query", *map(str, range(1, found.shape[1]))],
        side=72,
    )


def embedding_map(
    model: Model,
    source: Source,
    points: Tensor,
    groups: Tensor,
    names: Sequence[str],
    coloured_by: str,
) -> Scatter:
    some, are_texts = spaced(len(points), MAPPED), isinstance(source.preprocessing, TextFormat)
    items = [
        str(source.items[at].content)[:300] if are_texts else item_name(source, at)
        for at in some.tolist()
    ]
    pieces = () if are_texts else some.split(source.comfortable_batch)
    images = [small(model.as_images(source.batch(piece).inputs), 40).cpu() for piece in pieces]
    return Scatter(
        "A map of the embeddings",
        f"t-SNE of {len(some):,} {source.preprocessing.noun}, coloured by {coloured_by}. "
        "Near points are alike; long distances mean little. Pick a point to see its item.",
        points[some],
        groups[some],
        names,
        items,
        torch.cat(images) if images else None,
    )
