"""What a checker's report shows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from partwhole.data import Source
from partwhole.evaluation.thresholds import are_unlike
from partwhole.figures import Comparisons, Figure, Spreads
from partwhole.figures.heat import marked, regions_of
from partwhole.tasks.check.inspecting import Inspection, Review, file_keys

SIDE, MOST_SHOWN = 256, 8


def unlike_the_rest(model: Any, good: Source) -> list[int]:
    """The training pictures that score far above the others, the worst first."""
    scores, keys = model.good_scores.cpu(), model.good_keys[:, 0].cpu()
    if not (count := int(are_unlike(scores).sum())):
        return []
    places = {key: at for at, key in enumerate(file_keys(good.items).tolist())}
    return [places[key] for key in keys[scores.topk(count).indices].tolist() if key in places]


def pictures(
    held: Inspection, faults: Sequence[str | None] | None, threshold: float
) -> Iterator[Figure]:
    """Without `faults`, the pictures are the training ones."""
    model, good, keys = held.model, held.good, held.model.good_keys.cpu()
    spreads = {"good, in training": model.good_scores.tolist()}
    if faults is not None:
        scores, is_faulty = held.inspected.scores, torch.tensor([f is not None for f in faults])
        spreads |= {"good": scores[~is_faulty].tolist(), "defective": scores[is_faulty].tolist()}
    caption = (
        "Each dot is a picture, and the line is the threshold. "
        "A training picture is scored against the others."
    )
    yield Spreads("Scores", caption, {name: own for name, own in spreads.items() if own}, threshold)

    places = {key: at for at, key in enumerate(file_keys(good.items if good else []).tolist())}
    examples = {number: places.get(key) for key, number, _ in keys.tolist()}

    def compared(
        title: str, caption: str, seen: Inspection, shown: Sequence[int]
    ) -> Iterator[Figure]:
        rows = []
        for at in shown[:MOST_SHOWN]:
            score = float(seen.inspected.scores[at])
            truth = f", {faults[at] or 'good'}" if faults is not None and seen is held else ""
            row = [(_marked(seen, at, threshold), f"{seen.source.name_of(at)}{truth}: {score:.2f}")]
            if good and (place := examples[int(seen.inspected.nearest[at])]) is not None:
                row.append((_small(good, place), f"nearest good: {good.name_of(place)}"))
            rows.append(row)
        if rows:
            yield Comparisons(title, caption, rows)

    def reviewed(title: str, caption: str, shown: list[int]) -> Iterator[Figure]:
        if good and shown:
            some = Review(model, good.subset(torch.tensor(shown[:MOST_SHOWN])))
            yield from compared(title, caption, some, range(len(some.source)))

    colours = "Colour starts at the threshold, and is red at 1.6 times that."
    if good and (odd := unlike_the_rest(model, good)):
        names = ", ".join(map(good.name_of, odd[:40])) + " and more" * (len(odd) > 40)
        advice = "Take out any that is not good, and add more like any that is. Then train again."
        yield from reviewed("Training pictures unlike the rest", f"{names}. {advice}", odd)
    if faults is None:
        order = keys[model.good_scores.cpu().argsort(descending=True), 0].tolist()
        worst = [places[key] for key in order if key in places] * (len(model.examples) > 1)
        yield from reviewed("The worst pieces", f"Of the training pictures. {colours}", worst[:4])
        return
    order = scores.argsort(descending=True).tolist()
    yield from compared("The worst pieces", colours, held, order)
    alarms = [at for at in order if not is_faulty[at] and float(scores[at]) > threshold]
    yield from compared("False alarms", "Good pieces that were flagged.", held, alarms[:4])
    misses = [at for at in order[::-1] if is_faulty[at] and float(scores[at]) <= threshold]
    yield from compared("Misses", "Faulty pieces that passed, the calmest first.", held, misses[:4])


def _small(source: Source, at: int) -> Tensor:
    image = source.inputs(torch.tensor([at])).cpu().expand(-1, 3, -1, -1)
    size = [max(round(side * SIDE / max(image.shape[2:])), 1) for side in image.shape[2:]]
    return F.interpolate(image, size, mode="bilinear", antialias=True)[0].clamp(0, 1)


def _marked(seen: Inspection, at: int, threshold: float) -> Tensor:
    pixels = (255 * _small(seen.source, at)).round().byte().movedim(0, 2).numpy()
    heat = seen.heat_map(at, SIDE).numpy()
    is_flagged = float(seen.inspected.scores[at]) > threshold
    regions = regions_of(heat, threshold, pixels.shape[:2]) if is_flagged else []
    drawn = marked(Image.fromarray(pixels), heat, threshold, regions)
    return torch.from_numpy(np.array(drawn)).movedim(2, 0) / 255
