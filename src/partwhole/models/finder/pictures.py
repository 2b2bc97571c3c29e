"""What the report shows of a finder: an object, the parts that voted for it, and their votes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from partwhole.data.readers.scenes import Scenes
from partwhole.figures import Figure, Sheet, Table
from partwhole.figures.outlines import outlined
from partwhole.geometry import compose, invert
from partwhole.geometry.frames import grid, scale_of
from partwhole.models.finder.search import Level, Tile
from partwhole.ops import sample_frames
from partwhole.tasks.find.searching import Found, Search

if TYPE_CHECKING:
    from partwhole.models.finder.model import Finder

ROWS, SIDE, FINER = 6, 240, 2
AGREEING, OTHER = (255, 170, 0), (90, 170, 255)


def pictures(model: "Finder", held: Search) -> Iterator[Figure]:
    found = held.found.reaching(model.task.threshold or 0)
    labels, rows = found.scores.argmax(1), []
    if len(labels):
        # The surest of each class, and then others from all through the scenes.
        ranked = found.scores.amax(1).argsort(descending=True, stable=True)
        firsts = [int(ranked[labels[ranked] == label][0]) for label in labels.unique()]
        others = torch.linspace(0, len(labels) - 1, ROWS).long().tolist()
        for at in [*dict.fromkeys(firsts + others)][:ROWS]:
            one = found.where(torch.tensor([at]))
            scene = held.picture(int(one.image_of), model.channels, 1)
            name = f"{model.task.classes[int(labels[at])]}, {float(one.scores.max()):.2f}"
            rows.append((name, _panels(model, scene, one)))
        caption = (
            "Each part is a point of an edge, facing across it. It votes for the centre and angle "
            "of its whole. Orange parts agree on this object, and their votes meet. Blue ones "
            "vote for something else."
        )
        columns = ["Found", "Its parts", "Their votes"]
        yield Sheet("Parts vote for their whole", caption, rows, columns, side=200)
    yield _classes(model)
    if model.study:
        yield _examples(model)


def _panels(model: "Finder", scene: Scenes, one: Found) -> Tensor:
    catalogue, label = model.catalogue, int(one.scores.argmax())
    unit, scale = float(catalogue.units[label]), float(scale_of(one.frames))
    side, step = max(model.config.window) + 8, unit * scale
    centre = compose(one.frames[0], invert(catalogue.anchors[label].cpu()))[:, 2]
    left, top = (centre - step * side / 2).tolist()
    level = Level(unit, scale, catalogue.units == unit)
    tile = Tile(model, scene, level, (left, top), (side, side), (0, 0, 0, 0))
    votes, parts = tile.votes(seen := tile.seen(), tile.parts(seen))
    places, parts, weights = votes.frames[..., 2].cpu(), parts.cpu(), votes.weights.cpu()
    agree = ((places - side / 2).norm(dim=1) < model.agreement.distance).tolist()
    zoom = FINER * SIDE / side
    view = scene.level(step / zoom, (FINER * SIDE, FINER * SIDE), (left, top))[0].expand(3, -1, -1)
    photo = Image.fromarray((255 * view).round().byte().movedim(0, 2).numpy())
    box = ((one.corners[0] - torch.tensor([left, top])) * zoom / step).tolist()
    panels = [photo.point(lambda shade: shade // 2) for _ in range(2)]
    marks, lines = (ImageDraw.Draw(panel, "RGBA") for panel in panels)
    for at in sorted((weights > 0.1).nonzero()[:, 0].tolist(), key=agree.__getitem__):
        colour, start = AGREEING if agree[at] else OTHER, zoom * parts[at, :, 2]
        end, strength = zoom * places[at], int(60 + 140 * weights[at])
        marks.line([*start.tolist(), *(start + 10 * parts[at, :, 0]).tolist()], colour, 2)
        marks.circle(start.tolist(), 3, colour)
        lines.line([*start.tolist(), *end.tolist()], (*colour, strength // 2), 2)
        lines.circle(end.tolist(), 3, (*colour, strength))
    boxed = outlined(photo.reduce(FINER), [{"corners": np.array(box) / FINER}], ())
    drawn = [boxed, *(panel.reduce(FINER) for panel in panels)]
    return torch.from_numpy(np.array(drawn)).movedim(3, 1) / 255


def _classes(model: "Finder") -> Table:
    catalogue, told = model.catalogue, {0: "round", 1: "none"}
    facts = (t.tolist() for t in (catalogue.sizes, catalogue.units, catalogue.symmetry))
    rows = [
        [name, f"{width:.0f} x {height:.0f}", f"{unit:.2g}", told.get(folds, f"{folds}-fold")]
        for name, (width, height), unit, folds in zip(model.task.classes, *facts, strict=True)
    ]
    caption = (
        f"It looks in {'colour' if model.config.colour else 'grey'}, and takes each class for "
        f"{'one rigid shape' if model.config.rigid else 'a shape that varies'}. An object counts "
        f"from a score of {model.task.threshold or 0:.2f}."
    )
    columns = ["Class", "First example", "Pixels in a working pixel", "Symmetry"]
    return Table("What the examples showed", caption, columns, rows)


def _examples(model: "Finder") -> Sheet:
    assert model.study
    window, rows = [FINER * side for side in model.config.window], []
    for name, shape in zip(model.task.classes[: 4 * ROWS], model.study.shapes, strict=False):
        frames = model.study.frames(shape)[:8]
        points = grid(*window) / FINER
        samples = sample_frames(shape.crops.images, torch.arange(len(frames)), frames, points)
        rows.append((name, samples.unflatten(2, window)))
    caption = "Those of a class should lie alike. If one does not, cut it out again, or remove it."
    return Sheet("The examples, as they were aligned", caption, rows, side=64)
