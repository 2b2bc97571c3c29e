"""The edges of an example, and fitting poses to them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.geometry import invert, transform_points
from partwhole.geometry.frames import Frames
from partwhole.models.finder.cutouts import Cutouts, pixel_centres
from partwhole.ops import Backend, fit_edges, ridges
from partwhole.ops.frames.edges import Fits

POINTS, SPACINGS = 192, (1.0, 1.0, 0.6, 0.0, 0.0)
Edges = Float[Tensor, "examples points 4"]
"""Points in their object's frame, each with its normal, which points uphill."""


class Fitting(NamedTuple):
    images: Tensor
    edges: Edges
    zoom: float
    """How many pixels of the images make a working pixel."""
    backend: Backend = "auto"

    def __call__(
        self,
        image_of: Tensor,
        frames: Frames,
        example_of: Tensor,
        spacings: Sequence[float] = SPACINGS,
    ) -> tuple[Frames, Tensor]:
        """The fitted frames, and how well each point matches. No spacing is under a pixel."""
        spacings = [max(each, 1 / self.zoom) for each in spacings]
        given = image_of, frames, self.edges, example_of
        return fit_edges(self.images, *given, spacings, max(1 / self.zoom, 0.5), self.backend)


def edges_of(crops: Cutouts, frames: Frames, zoom: float) -> Edges:
    """Points spread over the edges of each crop, at the places where `Fitting` finds them."""
    gradients, centres, rows = ridges(crops.images).flatten(2).mT, pixel_centres(crops.images), []
    depth = crops.sizes[:, None] / 2 - (centres - crops.own_frames[:, None, :, 2]).abs()
    steepness = gradients.norm(dim=2) * (crops.support.flatten(1) > 0.6) * (depth.amin(2) > 1)
    for gradient, steep, inverse in zip(gradients, steepness, invert(frames), strict=True):
        shares = (steep / steep.topk(min(20, len(steep))).values[-1].clamp_min(1e-6)).clamp(max=0.5)
        totals = (shares * (shares > 0.15)).cumsum(0)
        marks = (torch.arange(POINTS) * 0.6180339887 % 1) * totals[-1]
        at = torch.searchsorted(totals, marks, right=True).clamp_max(len(totals) - 1)
        normals = F.normalize(gradient[at] @ inverse[:, :2].T)
        rows.append(torch.cat([transform_points(inverse, centres[at]), normals], 1))
    edges, each = torch.stack(rows), torch.arange(len(rows))
    for _ in range(3):
        offsets, _ = Fits(crops.images, each, edges.mT).peaks(frames, 1 / zoom)
        edges[..., :2] += offsets[..., None] * edges[..., 2:]
    return edges
