"""How alike two pictures are, where they may show one thing in another light, place or turn."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
import torch.nn.functional as F

from partwhole.data.collection import Array
from partwhole.data.leakage.alignment import BLUR, details, fisher, refined_fits, rough_fits
from partwhole.data.leakage.copies import FREQUENCIES, spectra
from partwhole.data.leakage.families import Likeness

MOST_OF_ONE_TONE = 24


def picture_likenesses(thumbnails: Array, tints: Array) -> list[Likeness]:
    """The cheapest first."""
    textures = _for_all(partial(_textures, thumbnails), len(thumbnails))
    tones = _for_all(partial(_tones, thumbnails, tints), len(thumbnails))
    return [
        Likeness(in_pieces(lambda a, b: fisher((textures()[a] * textures()[b]).sum(1)))),
        Likeness(in_pieces(lambda a, b: nearness(tones()[a], tones()[b])), False, MOST_OF_ONE_TONE),
        *(Likeness(in_pieces(partial(fit, thumbnails), 64), True) for fit in (_rough, _refined)),
    ]


def in_pieces(measure: Callable[[Array, Array], Array], size: int = 2048) -> Callable[..., Array]:
    def whole(a: Array, b: Array) -> Array:
        starts = range(0, len(a), size)
        return np.concatenate([measure(a[at : at + size], b[at : at + size]) for at in starts])

    return whole


def nearness(first: Array, second: Array) -> Array:
    return -np.log(np.linalg.norm(first - second, axis=1) + 1e-3)  # type: ignore[no-any-return]


def _for_all(describe: Callable[[slice], Array], count: int) -> Callable[[], Array]:
    """Worked out only if it is asked for."""
    pieces = [slice(start, start + 4096) for start in range(0, count, 4096)]
    return cache(lambda: np.concatenate([describe(some) for some in pieces]))


def _textures(thumbnails: Array, some: slice) -> Array:
    """Without the lowest frequencies, which are the lighting."""
    frequencies = torch.arange(FREQUENCIES).float()
    weights = (torch.hypot(frequencies, frequencies[:, None]) - 1).clamp(0, 3)
    return F.normalize((spectra(thumbnails[some]) * weights).flatten(1), dim=1).numpy()


def _tones(thumbnails: Array, tints: Array, some: slice) -> Array:
    """The spread of greys and the tint, which another viewpoint keeps."""
    greys = np.sort(thumbnails[some], axis=1, kind="stable")[:, 18::36] / np.float32(4 * 255)
    return np.hstack([greys, tints[some]])


def _rough(thumbnails: Array, a: Array, b: Array) -> Array:
    return fisher(rough_fits(details(thumbnails[a]), details(thumbnails[b])))


def _refined(thumbnails: Array, a: Array, b: Array) -> Array:
    return fisher(refined_fits(details(thumbnails[a], BLUR), details(thumbnails[b], BLUR))[0])
