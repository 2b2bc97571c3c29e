"""How alike two pictures are, where they may show one thing in another light, place or turn."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.collection import Array
from partwhole.data.leakage.copies import FREQUENCIES, SIDE, orientations, spectra
from partwhole.data.leakage.families import Likeness

RADIUS, ANGLES, SCALES = 8, (-30, -15, 0, 15, 30, 45), (0.82, 1.0, 1.22)
"""Of the disc at a thumbnail's centre that is looked for in another, at every shift that fits."""
MOST_OF_ONE_TONE = 24


def picture_likenesses(thumbnails: Array, tints: Array) -> list[Likeness]:
    """The cheapest first."""
    details = _for_all(partial(_details, thumbnails), len(thumbnails))
    tones = _for_all(partial(_tones, thumbnails, tints), len(thumbnails))
    return [
        Likeness(in_pieces(lambda a, b: fisher((details()[a] * details()[b]).sum(1)))),
        Likeness(in_pieces(lambda a, b: nearness(tones()[a], tones()[b])), False, MOST_OF_ONE_TONE),
        Likeness(in_pieces(lambda a, b: _moved(thumbnails[a], thumbnails[b]), 64), True),
    ]


def in_pieces(measure: Callable[[Array, Array], Array], size: int = 2048) -> Callable[..., Array]:
    def whole(a: Array, b: Array) -> Array:
        starts = range(0, len(a), size)
        return np.concatenate([measure(a[at : at + size], b[at : at + size]) for at in starts])

    return whole


def fisher(correlations: Array) -> Array:
    return np.arctanh(correlations.clip(-0.999, 0.999))  # type: ignore[no-any-return]


def nearness(first: Array, second: Array) -> Array:
    return -np.log(np.linalg.norm(first - second, axis=1) + 1e-3)  # type: ignore[no-any-return]


def _for_all(describe: Callable[[slice], Array], count: int) -> Callable[[], Array]:
    """Worked out only if it is asked for."""
    pieces = [slice(start, start + 4096) for start in range(0, count, 4096)]
    return cache(lambda: np.concatenate([describe(some) for some in pieces]))


def _details(thumbnails: Array, some: slice) -> Array:
    """Without the lowest frequencies, which are the lighting."""
    frequencies = torch.arange(FREQUENCIES).float()
    weights = (torch.hypot(frequencies, frequencies[:, None]) - 1).clamp(0, 3)
    return F.normalize((spectra(thumbnails[some]) * weights).flatten(1), dim=1).numpy()


def _tones(thumbnails: Array, tints: Array, some: slice) -> Array:
    """The spread of greys and the tint, which another viewpoint keeps."""
    greys = np.sort(thumbnails[some], axis=1, kind="stable")[:, 18::36] / np.float32(4 * 255)
    return np.hstack([greys, tints[some]])


@cache
def _tables() -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """A blur; the disc's sampling at each angle and scale; its 8 orientations; and its shifts."""
    places = torch.arange(SIDE) - (SIDE - 1) / 2
    blur = F.normalize(torch.exp(-((places - places[:, None]) ** 2) / (2 * 2.5**2)), 1, 1)
    y, x = (axis.flatten() for axis in torch.meshgrid(places, places, indexing="ij"))
    disc = (torch.hypot(y, x) <= RADIUS).nonzero()[:, 0]
    turns = torch.tensor(SCALES)[:, None] * torch.exp(1j * torch.tensor(ANGLES).deg2rad())
    wanted = (turns.flatten()[:, None] * torch.complex(x, y)[disc]).flatten()
    across, down = (
        (1 - (w - p[:, None]).abs()).clamp_min(0) for w, p in ((wanted.real, x), (wanted.imag, y))
    )
    moves = torch.arange(RADIUS - SIDE // 2, SIDE // 2 - RADIUS + 1)
    shifts = (moves[:, None] * SIDE + moves).flatten()[:, None] + disc
    return (
        blur,
        across * down,
        torch.searchsorted(disc, orientations()[:, disc].contiguous()),
        shifts,
    )


def _moved(first: Array, second: Array) -> Array:
    """The best correlation of fine detail, over turns, mirrorings, scales and shifts."""
    blur, sampling, turned, shifts = _tables()
    a, b = (torch.from_numpy(side).view(-1, SIDE, SIDE).float() for side in (first, second))
    a, b = ((images - blur @ images @ blur.T).flatten(1) for images in (a, b))
    discs = F.normalize((a @ sampling).view(len(a), -1, turned.shape[1]), dim=2)
    windows = F.normalize(b[:, shifts], dim=2)
    return fisher((discs[:, :, turned].flatten(1, 2) @ windows.mT).amax((1, 2)).numpy())
