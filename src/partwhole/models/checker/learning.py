"""Showing a checker its good pictures, once it can straighten them."""

from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data import Source
from partwhole.data.leakage.grain import SIDE, grainy_copies
from partwhole.data.leakage.groups import components, sharing
from partwhole.data.source import sampled
from partwhole.geometry.frames import frame, grid
from partwhole.models.checker.calibration import Lesson
from partwhole.models.checker.cues import Features
from partwhole.ops import sample_frames
from partwhole.tasks.check.inspecting import file_keys
from partwhole.tasks.passes import progress

if TYPE_CHECKING:
    from partwhole.models.checker.model import Checker

STUDIED = 400
"""So many pictures are held at once, to choose the examples from. Any others are only scored."""
NUDGES = (0.5, 0.5, 2), (-0.5, 0.25, -2), (0.25, -0.5, 3), (-0.25, -0.25, -3)
"""Across and down in cells, and degrees."""


def learn(model: "Checker", train: Source) -> None:
    studied, report = sampled(len(train), STUDIED), progress("Learning", len(train))
    features, thumbnails, rest = [], [], []
    for done, at in enumerate(studied.split(1)):
        seen = model.see(train.inputs(at))
        features.append([each.half() for each in model.features(seen.views)])
        thumbnails.append(F.adaptive_avg_pool2d(seen.views.mean(1), SIDE).cpu())
        rest.append(seen._replace(views=seen.views[:, :, :0].clone()))
        report(done)
    seen = type(seen)._make(None if t[0] is None else torch.cat(t) for t in zip(*rest, strict=True))
    copies = _copies(train, studied, torch.cat(thumbnails)).to(train.device)
    if model.straightener and model.surroundings and seen.ground is not None:
        model.surroundings.learn(seen.ground, float(model.straightener.finder.catalogue.contrast))

    stacked = Features._make(map(torch.cat, zip(*features, strict=True)))
    features.clear()
    lesson = Lesson(model.examples, stacked, copies[studied], model.config.examples)
    if len(lesson.copies.unique()) > 1:
        kept, own_scores = lesson.learn()
    else:
        views = _nudged(model.see(train.inputs(studied[:1])).views, model.encoders.patch)
        kept, own_scores = lesson.learn_alone(model.features(views))

    scores, numbers = torch.ones(len(train)), torch.full((len(train),), -1)
    scores[studied] = model.overall(own_scores.to(train.device), seen).cpu()
    numbers[studied[kept.cpu()]] = torch.arange(len(kept))
    others = [at for at in range(len(train)) if at not in studied] * (
        len(lesson.copies.unique()) > 1
    )
    for done, at in enumerate(others, len(studied)):
        barred = (lesson.copies[kept] == copies[at])[None]
        scores[at] = model.inspect(train.inputs(torch.tensor([at])), barred=barred).scores.item()
        report(done)
    is_first = torch.zeros_like(numbers)
    is_first[np.unique(copies.cpu().numpy(), return_index=True)[1]] = 1
    model.good_scores = scores.to(train.device)
    model.good_keys = torch.stack([file_keys(train.items), numbers, is_first], 1).to(train.device)


def _copies(train: Source, studied: Tensor, thumbnails: Tensor) -> Tensor:
    """A number for each picture. Some copies, such as turned ones, show only once straightened."""
    pairs = studied.numpy()[grainy_copies(thumbnails)]
    return torch.from_numpy(
        components(len(train), sharing(enumerate(i.group for i in train.items)), pairs)
    )


def _nudged(view: Tensor, patch: int) -> Tensor:
    """Moved, turned and lit a little differently, with noise of their own."""
    amounts, size = view.new_tensor(NUDGES), view.shape[2:]
    frames = frame(
        patch * amounts[:, :2] + view.new_tensor(size[::-1]) / 2, amounts[:, 2].deg2rad()
    )
    first = torch.zeros(len(frames), dtype=torch.long, device=view.device)
    moved = sample_frames(view, first, frames, grid(*size).to(view)).unflatten(2, size)
    lit: Tensor = moved * (1 + amounts[:, 1, None, None, None] / 5)
    return lit + 0.01 * torch.randn_like(moved[:, :1])
