"""Figures of the items themselves, and of which ones a model finds alike."""

from collections.abc import Sequence

import torch
from torch import Tensor

from partwhole.data import Source
from partwhole.data.source import spaced
from partwhole.evaluation.retrieval import nearest_others
from partwhole.figures import Clouds, Scatter, Sheet, small

MAPPED = 800


def neighbour_rows(source: Source, descriptors: Tensor) -> Sheet:
    queries = spaced(len(source), 10)
    found = torch.column_stack([queries, nearest_others(descriptors, queries, 10)])
    return Sheet(
        "Nearest neighbours",
        f"Each row is a query, then what search finds nearest among {len(source):,} held-out "
        f"{source.kind.noun}.",
        [
            (source.label_of(int(row[0])) or "", source.kind.drawn(source.inputs(row)))
            for row in found
        ],
        ["query", *map(str, range(1, found.shape[1]))],
        side=72,
    )


def embedding_map(
    source: Source, points: Tensor, groups: Tensor, names: Sequence[str], coloured_by: str
) -> Scatter:
    some, images, texts = spaced(len(points), MAPPED), [], []
    for shown in map(source.shown, some.split(source.comfortable_batch)):
        if isinstance(shown, Tensor):
            images.append(small(shown, 40).cpu())
        else:
            texts += [text[:300] for text in shown]
    caption = (
        f"t-SNE of {len(some):,} {source.kind.noun}, coloured by {coloured_by}. "
        "Near points are alike; long distances mean little. Pick a point to see its item."
    )
    items = texts or [*map(source.name_of, some.tolist())]
    pictures = torch.cat(images) if images else None
    return Scatter(
        "A map of the embeddings", caption, points[some], groups[some], names, items, pictures
    )


def turnable(source: Source, groups: Tensor, endings: Sequence[str]) -> Clouds:
    """`groups` is for each point, or [shapes, 1]. An ending follows each shape's name."""
    clouds = source.inputs().cpu()
    groups, some = groups.expand(clouds.shape[:2]), spaced(clouds.shape[1], 2048)
    names = [source.name_of(at) + ending for at, ending in enumerate(endings)]
    caption = "Coloured as predicted. Drag a shape, or use the arrow keys, to turn it."
    return Clouds(
        "Shapes", caption, [*zip(names, clouds[:, some, :3], groups[:, some], strict=True)]
    )
