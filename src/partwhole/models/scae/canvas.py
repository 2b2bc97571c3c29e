"""From an image to what the part autoencoder sees and has to explain."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

Images = Float[Tensor, "batch channels height width"]


def on_canvas(images: Images, margin: int, *, shifted: bool) -> Images:
    """Add a margin that continues the border. If `shifted`, each image moves within it.

    The offset on each axis is the authors': margin - ⌊s / 2⌋, with s uniform in ±2 margin.
    """
    count, channels, height, width = images.shape
    if not shifted:
        return F.pad(images, (margin,) * 4, mode="replicate")
    offsets = margin - torch.randint(-2 * margin, 2 * margin + 1, (2, count, 1)) // 2
    rows, columns = (
        (torch.arange(side + 2 * margin) - offset).clamp(0, side - 1).to(images.device)
        for side, offset in zip((height, width), offsets, strict=True)
    )
    places = (rows[:, :, None] * width + columns[:, None]).view(count, 1, -1)
    moved = images.flatten(2).gather(2, places.expand(-1, channels, -1))
    return moved.view(count, channels, height + 2 * margin, width + 2 * margin)


def sobel_edges(images: Images) -> Images:
    """For each channel: both Sobel directions summed, as distance from their median, up to 1."""
    kernel = images.new_tensor([[-2.0, -2, 0], [-2, 0, 2], [0, 2, 2]])[None, None]
    planes = F.pad(images.flatten(0, 1)[:, None], (1,) * 4, mode="reflect")
    edges = F.conv2d(planes, kernel).flatten(1)
    edges = (edges - edges.median(1, keepdim=True).values).abs()
    return (edges / edges.amax(1, keepdim=True).clamp_min(1e-6)).view_as(images)


def has_light_background(images: Images) -> bool:
    """Whether the borders are nearly white, as in scans and drawings."""
    borders = torch.cat([images[..., [0, -1]].flatten(), images[..., [0, -1], :].flatten()])
    return bool(borders.median() > 0.75)
