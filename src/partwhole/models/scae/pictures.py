"""Pictures of templates, and of images taken apart."""

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.drawing import palette
from partwhole.figures import Gallery, Sheet
from partwhole.nn import Parts, TemplateDecoder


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
