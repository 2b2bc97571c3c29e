"""Parse trees for the report: where parts lie, and what each gives to each whole."""

from collections.abc import Iterable, Sequence

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.figures import Tree, Trees
from partwhole.figures.parses import Parse
from partwhole.geometry import pixel_grid

MOST_WHOLES, MOST_CELLS = 10, 16
CORNERS = ((-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0))
Outlines = Float[Tensor, "parts corners 2"]


def support(votes: Float[Tensor, "batch parts wholes dim"], couplings: Sequence[Tensor]) -> Tensor:
    """[batch, iterations, parts, wholes]: how far each coupled vote lengthens its whole's total."""
    coupled = (shares[..., None] * votes for shares in couplings)
    return torch.stack(
        [(c * F.normalize(c.sum(1, keepdim=True), dim=3)).sum(3) for c in coupled], 1
    )


def field_centres(
    layers: Iterable[nn.Module], counts: Sequence[int], size: Sequence[int]
) -> list[Tensor]:
    """For rows and for columns, where each position after these layers looks, from 0 to 1."""
    centres = []
    for axis, (count, side) in enumerate(zip(counts, size, strict=True)):
        start, jump = 0.5, 1
        for layer in layers:
            shape = (
                getattr(layer, name, unset)
                for name, unset in (("kernel_size", 1), ("stride", 1), ("padding", 0))
            )
            kernel, stride, padding = (n[axis] if isinstance(n, tuple) else n for n in shape)
            start, jump = start + ((kernel - 1) / 2 - padding) * jump, jump * stride
        centres.append(
            ((start + jump * torch.arange(count)) / side).clamp(max=1)
            if side > 1
            else torch.tensor([0.5])
        )
    return centres


def even_centres(*counts: int) -> list[Tensor]:
    return [(torch.arange(count) + 0.5) / count for count in counts]


def cells(given: Tensor, centres: Sequence[Tensor]) -> tuple[Tensor, Outlines]:
    """From support [..., rows * columns * types, wholes] to that of at most 16 x 16 cells."""
    grid = torch.unflatten(given, -2, (*map(len, centres), -1)).sum(-2).cpu()
    middles, halves = [], []
    for axis, along in zip((-3, -2), centres, strict=True):
        pieces = along.tensor_split(min(len(along), MOST_CELLS))
        grid = torch.stack([some.sum(axis) for some in grid.split([*map(len, pieces)], axis)], axis)
        middles.append(torch.stack([piece.mean() for piece in pieces]))
        halves.append(float(middles[-1].diff().min()) / 2 if len(pieces) > 1 else 0.5)
    places = torch.cartesian_prod(*middles).flip(1)
    return grid.flatten(-3, -2), places[:, None] + torch.tensor(CORNERS) * torch.tensor(
        halves[::-1]
    )


def strip(count: int) -> Outlines:
    """A row of boxes under the image, for parts that have no place in it."""
    places = torch.stack([*even_centres(count), torch.full((count,), 1.07)], 1)
    return places[:, None] + torch.tensor(CORNERS) * torch.tensor([0.45 / count, 0.04])


def circle() -> Float[Tensor, "16 3"]:
    """Points (x, y, 1) on the unit circle."""
    angles = torch.arange(16) * torch.pi / 8
    return torch.stack([angles.cos(), angles.sin(), torch.ones(16)], 1)


def ovals(templates: Float[Tensor, "parts channels rows columns"]) -> Float[Tensor, "parts 16 3"]:
    """Points (x, y, 1) on an ellipse around each template's stroke, from its moments."""
    ink = templates.float().mean(1).cpu()
    weights = (ink - ink.amin((1, 2), keepdim=True)).flatten(1) ** 3 + 1e-9
    weights = weights / weights.sum(1, keepdim=True)
    points = pixel_grid(ink.shape[1], ink.shape[2], ink).flatten(0, 1)
    gaps = points - (centres := weights @ points)[:, None]
    axes = torch.linalg.cholesky((weights[..., None] * gaps).mT @ gaps + 1e-3 * torch.eye(2))
    return F.pad(centres[:, None] + 1.5 * circle()[:, :2] @ axes.mT, (0, 1), value=1.0)


def tree(
    name: str,
    shown: Tensor | Sequence[str],
    outlines: Tensor | None,
    names: Sequence[str],
    presence: Tensor,
    given: Tensor,
) -> Tree:
    """With only the most present wholes."""
    order = presence.argsort(descending=True, stable=True)[:MOST_WHOLES].tolist()
    wholes = {names[at]: float(presence[at]) for at in order}
    return Tree(name, shown, outlines, wholes, given[..., order].clamp_min(0).cpu())


def routed_trees(parts: str, trees: Sequence[Tree]) -> Trees:
    return Trees("Parts and wholes", f"{parts} Point at a class to see what supports it.", trees)


def parsed(name: str, image: Tensor, shapes: Tensor, parse: Parse) -> Tree:
    """An autoencoder's objects that own parts. Parts that have no owner hang from one root."""
    wholes: dict[int | None, float] = {o.index: o.presence for o in parse.objects if o.parts}
    if loose := [part.presence for part in parse.parts if part.owner is None]:
        wholes[None] = max(loose)
    given = torch.tensor(
        [[part.presence * (part.owner == at) for at in wholes] for part in parse.parts]
    )
    outlines = (shapes @ torch.tensor([part.pose for part in parse.parts]).mT + 1) / 2
    names = ["parts" if at is None else f"object {at}" for at in wholes]
    return tree(name, image, outlines, names, torch.tensor([*wholes.values()]), given[None])
