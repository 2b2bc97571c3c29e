"""Choosing what the two networks learn from in made-up scenes: some parts, and some frames."""

import math

import torch
from torch import Tensor

from partwhole.geometry import compose
from partwhole.geometry.frames import frame
from partwhole.models.finder.cast import NOTHING
from partwhole.models.finder.props import chance
from partwhole.models.finder.stage import MAIN, Staged
from partwhole.nn.frames import Ballots, Framed

ANGLE_NOISE = 0.12
FAVOURS = 0.4, 1.0, 0.5, 0.12
"""How readily a part is taken from each layer, and from the ground."""
NUDGES = (0.4, 0.4, 0.13, 0.08), (1.5, 0.8, 0.5, 0.3)
"""Deviations of x and y, as shares of the distance of agreement, and of the angle and log scale."""


def parts_to_teach(parts: Framed, staged: Staged, each: int) -> tuple[Framed, Tensor]:
    """So many for each scene on average, a little turned, and the layer that each is on, or -1."""
    x, y = parts.frames[..., 2].long().unbind(1)
    shown = staged.shown[parts.image_of, :, y, x]
    # An edge between two things belongs to the upper one.
    strongest, layers = (shown * shown.new_tensor([1, 1.5, 2])).max(1)
    layers = layers.where(strongest > 0.1, NOTHING)
    favours, count = shown.new_tensor(FAVOURS)[layers], min(each * len(staged.images), len(layers))
    kept = (torch.rand_like(favours).log() / favours).topk(count, sorted=False).indices
    noise = frame(shown.new_zeros(count, 2), ANGLE_NOISE * torch.randn(count).to(shown))
    return Framed(parts.image_of[kept], compose(parts.frames[kept], noise)), layers[kept]


def frames_to_judge(agreed: Ballots, staged: Staged, distance: float, seconds: int) -> Framed:
    """One in each scene, and then a second in so many.

    Most are what the votes agree on, rightly or not, since those are what the judge will meet.
    The others are the main thing's own frame: the first nudged a little, and the second far.
    """
    count, device = len(staged.images), staged.images.device
    reach = torch.tensor(NUDGES)[:, None] * torch.tensor([distance, distance, 1, 1])
    amounts = reach * torch.randn(2, count, 4)
    amounts[1, :, 2] += math.pi * chance(0.25, count)
    nudges = frame(amounts[..., :2], amounts[..., 2], amounts[..., 3].exp()).to(device)
    frames = compose(staged.frames[:, MAIN], nudges)
    ranked = agreed.weights * (0.6 * torch.randn_like(agreed.weights)).exp()
    for row in frames:
        best = ranked.new_zeros(count).scatter_reduce(0, agreed.image_of, ranked, "amax")
        leads = (ranked == best[agreed.image_of]) & (ranked > 0)
        taken = leads & chance(0.7, len(leads)).to(device)
        row[agreed.image_of[taken]] = agreed.frames[taken].to(row)
        ranked = ranked * ~leads
    kept = count + seconds
    return Framed(torch.arange(kept, device=device) % count, frames.flatten(0, 1)[:kept])
