"""How well one thumbnail fits another when it is turned, mirrored, cropped or moved."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.data.collection import Array
from partwhole.data.leakage.copies import SIDE, orientations

RADIUS, ANGLES, SCALES = 8, (-30, -15, 0, 15, 30, 45), (0.82, 1.0, 1.22)
"""Of the disc that is looked for, at every shift that fits. With 8 orientations, all angles."""
REFINEMENTS, BLUR = 4, 0.7
"""So blurred, details are smooth enough to be read between pixels."""

Details = Float[Tensor, "pairs side side"]


class Search(NamedTuple):
    sampling: Tensor
    """[pixels, turns x disc]: the disc at a thumbnail's centre, at each angle and scale."""
    oriented: Tensor
    """[8, disc]: where each of its points is read from, in each orientation."""
    places: Tensor
    """[turns x 8, disc, 2]: x and y of what those two read."""
    windows: Tensor
    """[shifts, disc]: the disc's pixels at each shift."""
    offsets: Tensor
    """[disc, 3]: x, y and 1, by which an affine change moves each point."""


class Fits(NamedTuple):
    correlations: Array
    changes: Array
    """How far each map is from one that only mirrors, shifts and turns by quarters."""
    gains: Array
    """The contrast of the first, over that of the second."""


def _axis() -> Tensor:
    return torch.arange(SIDE) - (SIDE - 1) / 2


def bilinear(points: Tensor) -> Tensor:
    """The weights [pixels, points] that read a thumbnail at these x + iy from its centre."""
    across, down = (
        (1 - (p - _axis()[:, None]).abs()).clamp_min(0) for p in (points.real, points.imag)
    )
    return (down[:, None] * across).flatten(0, 1)


@cache
def _search() -> Search:
    pixels = torch.complex(_axis(), _axis()[:, None]).flatten()
    disc = (pixels.abs() <= RADIUS).nonzero()[:, 0]
    turns = torch.tensor(SCALES)[:, None] * torch.exp(1j * torch.tensor(ANGLES).deg2rad())
    points = turns.flatten()[:, None] * pixels[disc]
    oriented = torch.searchsorted(disc, orientations()[:, disc].contiguous())
    moves = torch.arange(RADIUS - SIDE // 2, SIDE // 2 - RADIUS + 1)
    return Search(
        bilinear(points.flatten()),
        oriented,
        torch.view_as_real(points[:, oriented].flatten(0, 1)),
        (moves[:, None] * SIDE + moves).flatten()[:, None] + disc,
        F.pad(torch.view_as_real(pixels[disc]) / RADIUS, (0, 1), value=1.0),
    )


def details(thumbnails: Array, finest: float = 0.1) -> Details:
    """Without the lighting, and blurred by a deviation of `finest` pixels."""
    images = torch.from_numpy(thumbnails).view(-1, SIDE, SIDE).float()
    gaps = _axis() - _axis()[:, None]
    fine, coarse = (
        F.normalize(torch.exp(-(gaps**2) / (2 * width**2)), 1, 1) for width in (finest, 2.5)
    )
    return fine @ images @ fine.T - coarse @ images @ coarse.T


def fisher(correlations: Array) -> Array:
    """A scale on which correlations vary alike at any level."""
    return np.arctanh(np.clip(correlations, -0.999, 0.999))  # type: ignore[no-any-return]


def _on_grid(first: Details, second: Details) -> tuple[Tensor, Tensor, Tensor]:
    """The best correlation, the places in the first that give it, and the second's values."""
    search = _search()
    discs = (first.flatten(1) @ search.sampling).view(len(first), -1, len(search.offsets))
    windows = second.flatten(1)[:, search.windows]
    fits = (
        F.normalize(discs, dim=2)[:, :, search.oriented].flatten(1, 2)
        @ F.normalize(windows, dim=2).mT
    )
    (best, place), shifts = fits.flatten(1).max(1), fits.shape[2]
    return best, search.places[place // shifts], windows[torch.arange(len(first)), place % shifts]


def rough_fits(first: Details, second: Details) -> Array:
    """The best correlation of the first's centre with the second, on a grid of poses."""
    return _on_grid(first, second)[0].numpy()


def refined_fits(first: Details, second: Details) -> Fits:
    """The same under the best affine map, by Gauss and Newton's method, for details of `BLUR`."""
    search, (best, places, wanted) = _search(), _on_grid(first, second)
    contrast = wanted.norm(dim=1, keepdim=True).clamp_min(1e-6)
    wanted, layers = wanted / contrast, torch.stack([first, *torch.gradient(first, dim=(2, 1))], 1)
    for _ in range(REFINEMENTS + 1):
        grid = places[:, None] / ((SIDE - 1) / 2)
        read = F.grid_sample(layers, grid, padding_mode="border", align_corners=True)[:, :, 0].mT
        own = read[..., :1].norm(dim=1, keepdim=True).clamp_min(1e-6)
        read = read / own
        best = best.maximum((read[..., 0] * wanted).sum(1))
        slopes = torch.cat(
            [(read[..., 1:, None] * search.offsets[:, None]).flatten(2), -wanted[..., None]], 2
        )
        normal = slopes.mT @ slopes + 1e-3 * torch.eye(7)
        step = torch.linalg.solve(normal, slopes.mT @ (wanted[..., None] - read[..., :1]))
        places = places + search.offsets @ step[:, :6].view(-1, 2, 3).clamp(-1, 1).mT
    linear = (torch.linalg.pinv(search.offsets) @ places)[:, :2] / RADIUS
    changes = (linear - linear.round()).abs().amax((1, 2))
    return Fits(best.numpy(), changes.numpy(), (own[:, 0] / contrast)[:, 0].numpy())
