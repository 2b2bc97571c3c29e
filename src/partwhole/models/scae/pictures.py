"""Pictures of templates, and of images taken apart."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.data import Source
from partwhole.data.drawing import palette
from partwhole.figures import Gallery, Sheet
from partwhole.nn import Parts, TemplateDecoder

MOST_SEARCHED, THUMBNAIL = 256, 64


def templates(decoder: TemplateDecoder, parts: Parts) -> Gallery:
    """Each part alone, filling the frame, fully present, in its usual colour."""
    count, size = parts.presence.shape[1], decoder.logits.shape[-1]
    weights = parts.presence[..., None]
    usual = (weights * parts.features).sum(0) / weights.sum(0).clamp_min(1e-8)
    identity = torch.eye(2, 3).to(usual).expand(count, count, 2, 3)
    alone = Parts(identity, torch.eye(count).to(usual), usual.expand(count, -1, -1))
    means, shares = decoder.components(alone, (size, size))
    return Gallery(
        "Templates",
        "What each part draws on the background, before its pose moves, scales and turns it.",
        (means * shares).sum(1),
        [(f"part {m}", f"presence {p:.2f}") for m, p in enumerate(parts.presence.mean(0).tolist())],
    )


def reconstructions(
    decoder: TemplateDecoder, parts: Parts, owners: Tensor, seen: list[tuple[str, Tensor]]
) -> Sheet:
    height, width = seen[0][1].shape[2:]
    means, shares = decoder.components(parts, (height, width))
    chosen = shares.argmax(1, keepdim=True)
    redrawn = means.gather(1, chosen)[:, 0]

    def tinted(indices: Tensor) -> Tensor:
        """The reconstruction, with each pixel in the colour of its part's index. -1 is grey."""
        winners = shares.mean(2).argmax(1).flatten(1)
        per_pixel = F.pad(indices, (0, 1), value=-1).gather(1, winners).view(-1, height, width)
        return palette(per_pixel).movedim(-1, 1) * redrawn.mean(1, keepdim=True).sqrt()

    every_part = torch.arange(owners.shape[1], device=owners.device).expand_as(owners)
    rows = [*seen, ("redrawn", redrawn), ("by part", tinted(every_part))]
    caption = "Each pixel is redrawn by its likeliest part, and then coloured by that part."
    if (owners >= 0).any():
        rows.append(("by object", tinted(owners)))
        caption += (
            " The last row colours it by the object that owns the part, or grey if none does."
        )
    return Sheet("Reconstructions", caption, rows)


def _spread_over(shares: Tensor, images: Tensor) -> Tensor:
    return F.interpolate(shares, images.shape[2:], mode="bilinear")


def what_parts_find(
    source: Source, shares: Float[Tensor, "items parts rows columns"], fits: Tensor
) -> Sheet:
    """The images that fit each part best, faded wherever it is not."""
    rows = []
    for part, best in enumerate(fits.amax(1).topk(min(8, len(source)), 0).indices.T):
        images = _visible(source.inputs(best))
        lit = _spread_over(shares[best, part, None], images)
        rows.append((f"part {part}", images.lerp(torch.ones_like(images), 0.85 * (1 - lit))))
    caption = "Each row has the images where a part is found most surely, faded where it is not."
    return Sheet("What each part finds", caption, rows)


def regions(
    images: Tensor, shares: Float[Tensor, "items parts rows columns"], owners: Tensor
) -> Sheet:
    winners = _spread_over(shares, images := _visible(images)).argmax(1)

    def tinted(indices: Tensor) -> Tensor:
        return palette(indices).movedim(-1, 1) * (0.35 + 0.65 * images.mean(1, keepdim=True))

    by_object = owners.gather(1, winners.flatten(1)).view_as(winners)
    return Sheet(
        "Regions",
        "Each place is coloured by its part, and then by the object that owns that part.",
        [("input", images), ("by part", tinted(winners)), ("by object", tinted(by_object))],
    )


def _visible(images: Tensor) -> Tensor:
    """At the size of a thumbnail, whether they were larger or smaller."""
    scale = THUMBNAIL / max(images.shape[2:])
    size = [max(round(scale * side), 1) for side in images.shape[2:]]
    return F.interpolate(images, size, mode="bilinear", antialias=True)
