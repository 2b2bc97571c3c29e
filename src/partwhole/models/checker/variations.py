"""Good pictures made a little different, or faulty, to see how the scores answer."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.geometry import transform_points
from partwhole.geometry.frames import frame, grid

View = Float[Tensor, "1 channels height width"]

OTHER_PIECES = (
    (0.25, 0.25, 0.8, 1),
    (-0.25, 0.1, -0.8, 1),
    (0.1, -0.25, 1.2, 1),
    (-0.1, -0.1, -1.2, 1),
)
DRIFTS = (0.15, 0, 0, 1.01), (0, 0.15, 0, 0.99), (-0.15, 0, 0, 0.99), (0, -0.15, 0, 1.01)
"""Steps across and down in cells, a turn in degrees, and a scale."""
NOISE, SPOILED_CELLS = 0.01, 2.5


def other_pieces(view: View, patch: int) -> Float[Tensor, "pieces channels height width"]:
    """Stand-ins for the other good pieces, where there is only one."""
    views = torch.cat([_moved(view, amounts, patch) for amounts in OTHER_PIECES])
    return views + NOISE * torch.randn_like(views[:, :1])


def drifted(view: View, number: int, patch: int) -> View:
    """As a camera that has slipped a little would see it."""
    return _moved(view, DRIFTS[number % len(DRIFTS)], patch)


def spoiled(view: View, chances: Float[Tensor, "rows columns"], patch: int) -> View:
    """With one patch of the object copied over another."""
    cells = chances.flatten().cpu().add(1e-9).multinomial(2)
    side = min(round(SPOILED_CELLS * patch), *view.shape[2:])
    rows, columns = (
        (patch * at + (patch - side) // 2).clamp(0, length - side).tolist()
        for at, length in zip(
            torch.unravel_index(cells, chances.shape), view.shape[2:], strict=True
        )
    )
    to, source = (
        (..., slice(y, y + side), slice(x, x + side)) for y, x in zip(rows, columns, strict=True)
    )
    (result := view.clone())[to] = view[source]
    return result


def _moved(view: View, amounts: tuple[float, ...], patch: int) -> View:
    (across, down, degrees, scale), size = view.new_tensor(amounts), view.shape[2:]
    pose = frame(patch * torch.stack([across, down]), degrees.deg2rad(), scale)
    places = 2 * transform_points(pose, grid(*size).to(view)) / view.new_tensor(size[::-1])
    return F.grid_sample(view, places.view(1, *size, 2), "bicubic", "border", False)
