"""Made-up scenes on which to validate, where the examples are too few to hold any out."""

import torch

from partwhole.data import Item
from partwhole.data.readers.scenes import Scenes
from partwhole.geometry import compose
from partwhole.models.finder.catalogue import Catalogue
from partwhole.models.finder.stage import MAIN, Stage
from partwhole.models.finder.study import Study
from partwhole.tasks.find.searching import Found

SCENES = 96


def rehearsal(study: Study, catalogue: Catalogue) -> tuple[list[Item], list[Scenes]]:
    """Each has an object that is clearly in view, or none. They are as fine as a search looks."""
    zoom = min(shape.zoom for shape in study.shapes) if study.rigid else 1
    stage = Stage(study, zoom, most_props=64)
    examples = stage.cast.some_examples(SCENES)
    staged = stage.scenes(examples, alone=True)
    labels, own = staged.labels[:, MAIN], stage.cast.labels[examples]
    steps = catalogue.units.cpu()[own] / zoom
    frames = compose(steps[:, None, None] * staged.frames[:, MAIN], catalogue.anchors.cpu()[own])
    scores, blank = torch.eye(len(study.classes))[own], torch.empty(SCENES)
    rows = Found(blank, scores, frames, blank, blank, blank).rows.numpy()
    pixels = (255 * staged.images).round().byte().movedim(1, 3).contiguous()
    kept = ((labels < 0) | (staged.visible[:, MAIN] > 0.6)).nonzero()[:, 0].tolist()
    kept.sort(key=lambda at: float(steps[at]))
    items = [
        Item(n, pixels[at].numpy(), objects=rows[at : at + int(labels[at] >= 0)])
        for n, at in enumerate(kept)
    ]
    sides = (stage.side * steps).tolist()
    return items, [Scenes(pixels[at, None], sides[at], sides[at], float(steps[at])) for at in kept]
