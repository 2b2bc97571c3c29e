"""What a trained finder keeps of each class's examples, beside its networks."""

import torch
from torch import Tensor, nn

from partwhole.geometry.frames import grid
from partwhole.models.finder.alignment import DIRECTIONS, around, farthest
from partwhole.models.finder.cutouts import grown
from partwhole.models.finder.edges import POINTS
from partwhole.models.finder.shapes import FITTED
from partwhole.models.finder.study import Study

BODY_POINTS, SIDES = 60, 12


class Catalogue(nn.Module):
    """Lengths are in working pixels, in the frame of the class."""

    units: Tensor
    """How many of an image's pixels make a working pixel, at a scale of 1."""
    anchors: Tensor
    """The frame that is reported: that of the first example, in its own pixels."""
    sizes: Tensor
    """The first example's width and height, in its own pixels."""
    outlines: Tensor
    bodies: Tensor
    """Points that are spread evenly over the object."""
    covers: Tensor
    """Maps of what it accounts for: against other classes its edges, and in its own all of it."""
    symmetry: Tensor
    """In how many positions of a turn it is the same in every detail, or 0 if in all."""
    is_its_mirror_image: Tensor
    usual_match: Tensor
    edges: Tensor
    halves: Tensor
    """Marks of the edges that are left, when one side or another is hidden."""
    examples: Tensor
    """How many of the class's `edges` are filled."""
    usual_parts: Tensor
    contrast: Tensor
    """Of the faintest class with its ground."""
    polarity: Tensor
    """1 for light ink on a plain ground, -1 for dark ink, and 0 for anything else."""

    def __init__(self, classes: int, window: tuple[int, ...], *, rigid: bool) -> None:
        super().__init__()
        side = max(window) + 4
        blank = {
            "units": torch.ones(classes),
            "anchors": torch.eye(2, 3).repeat(classes, 1, 1),
            "sizes": torch.ones(classes, 2),
            "outlines": torch.zeros(classes, DIRECTIONS, 2),
            "bodies": torch.zeros(classes, BODY_POINTS, 2),
            "covers": torch.zeros(classes, 2, side, side),
            "symmetry": torch.ones(classes, dtype=torch.long),
            "is_its_mirror_image": torch.zeros(classes, dtype=torch.bool),
            "usual_match": torch.ones(classes),
            "edges": torch.zeros(classes, FITTED * rigid, POINTS, 4),
            "halves": torch.zeros(classes, FITTED * rigid, SIDES, POINTS, dtype=torch.bool),
            "examples": torch.ones(classes, dtype=torch.long),
            "usual_parts": torch.full((classes,), 100.0),
            "contrast": torch.tensor(1.0),
            "polarity": torch.tensor(0),
        }
        for name, values in blank.items():
            self.register_buffer(name, values)

    def fill(self, study: Study) -> None:
        side = self.covers.shape[-1]
        points = grid(side, side)
        for at, shape in enumerate(study.shapes):
            self.units[at], self.anchors[at] = shape.unit, study.anchor(shape)
            self.sizes[at] = shape.crops.sizes[0] * shape.unit / shape.zoom
            self.outlines[at], self.usual_parts[at] = study.outline(shape), shape.usual_parts
            body = study.body(shape, side)
            if study.rigid:
                edges = shape.fitting[1]
                self.edges[at, : len(edges)], self.examples[at] = edges, len(edges)
                reaches = around(SIDES)[:, :, 0] @ edges[..., :2].mT
                self.halves[at, : len(edges)] = reaches >= reaches.median(2, keepdim=True).values
                self.symmetry[at] = shape.symmetry
                self.is_its_mirror_image[at] = shape.is_its_mirror_image
                self.usual_match[at] = shape.usual_match
                if not shape.crops.has_ground[0]:  # It ends with its edges, and not with the crop.
                    self.outlines[at] = farthest(edges[0, :, :2])
                traces = study.traces(shape, side)
                cover = grown(torch.stack([traces, traces.maximum(body > body.max() / 2)]), 1)
            else:  # No one outline holds for all, so it is taken for a disc.
                radius = 0.5 * (max(study.window) - 10)
                body, cover = (points.norm(dim=1) < radius / 2).float(), points.norm(dim=1) < radius
            totals = body.flatten().cumsum(0)
            marks = (torch.arange(BODY_POINTS) + 0.5) / BODY_POINTS * totals[-1]
            self.bodies[at] = points[torch.searchsorted(totals, marks)]
            self.covers[at] = cover.view(-1, side, side)
        self.contrast.fill_(min(shape.crops.contrast.median() for shape in study.shapes))
        self.polarity.fill_(study.polarity)
