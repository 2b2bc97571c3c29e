"""Reading the mask of what may vary."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Bool
from torch import Tensor

from partwhole.data.readers.images import read_pixels
from partwhole.errors import SettingError

ADVICE = "Paint what may vary white on black, or in any colour on a transparent layer."


def read_ignored(name: str | None, size: tuple[int, int]) -> Bool[Tensor, "height width"]:
    if name is None:
        return torch.zeros(size, dtype=torch.bool)
    try:
        pixels = read_pixels(Path(name).expanduser(), alpha=True)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or f"it {error}"
        raise SettingError(f"Cannot read the mask {name}: {reason}.") from error
    height, width = pixels.shape[:2]
    if abs(np.log(height * size[1] / (width * size[0]))) > 0.03:
        raise SettingError(
            f"The mask {name} is {height} x {width}, and the good pictures are {size[0]} x "
            f"{size[1]}. Draw it over the first of them."
        )
    paint = pixels[..., 3] if np.ptp(pixels[..., 3]) else pixels[..., :3].max(2)
    shares = paint / max(float(paint.max()), 1e-9)
    if (abs(shares - 0.5) < 0.3).mean() > 0.1:
        raise SettingError(f"{name} has shades, as a picture has, and is no mask. {ADVICE}")
    marks = F.adaptive_max_pool2d(torch.tensor(shares > 0.5).float()[None], size)[0] > 0
    if not marks.any() or marks.float().mean() > 0.98:
        raise SettingError(
            f"The mask {name} covers {'all' if marks.any() else 'none'} of the picture. {ADVICE}"
        )
    return marks
