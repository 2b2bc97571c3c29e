"""Showing a checker its good pictures, once it can straighten them."""

from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data import Source
from partwhole.data.leakage.grain import SIDE, grainy_copies
from partwhole.data.leakage.groups import components, sharing
from partwhole.data.source import sampled, spaced
from partwhole.models.checker.calibration import Lesson
from partwhole.models.checker.cues import Features
from partwhole.models.checker.examples import worst
from partwhole.models.checker.variations import drifted, other_pieces, spoiled
from partwhole.tasks.check.inspecting import file_keys
from partwhole.tasks.passes import joined, progress

if TYPE_CHECKING:
    from partwhole.models.checker.model import Checker

STUDIED = 400
"""So many pictures are held at once, to choose the examples from. Any others are only scored."""
VARIED, ATTENDED, SPOILED, MOST_MARGIN = 8, 3, 6, 1.06


def learn(model: "Checker", train: Source) -> None:
    studied, report = sampled(len(train), STUDIED), progress("Learning", len(train))
    varied, rows, views = spaced(len(studied), VARIED), [], []
    for done, at in enumerate(studied.split(1)):
        seen = model.see(train.inputs(at))
        views += [seen.views] * (done in varied)
        thumbnail = F.adaptive_avg_pool2d(seen.views.mean(1), SIDE).cpu()
        rows.append((thumbnail, *(each.half() for each in model.features(seen.views)), *seen[1:]))
        report(done)
    thumbnails, meaning, surface, *rest = joined(rows)
    rows.clear()
    seen, copies = type(seen)(torch.cat(views), *rest), _copies(train, studied, thumbnails)
    if model.straightener and model.surroundings and seen.ground is not None:
        model.surroundings.learn(seen.ground, float(model.straightener.finder.catalogue.contrast))
    lesson = Lesson(
        model.examples, Features(meaning, surface), copies[studied], model.config.examples
    )
    kept, own_scores = _study(model, lesson, seen.views, varied.to(train.device))

    scores, numbers = torch.ones(len(train)), torch.full((len(train),), -1)
    scores[studied] = model.overall(own_scores.to(train.device), seen).cpu()
    numbers[studied[kept.cpu()]] = torch.arange(len(kept))
    others = np.setdiff1d(np.arange(len(train)), studied) if len(kept) > 1 else ()
    for done, other in enumerate(others, len(studied)):
        barred = (lesson.copies[kept] == copies[other])[None]
        image = train.inputs(torch.tensor([other]))
        scores[other] = model.inspect(image, barred=barred).scores.item()
        report(done)
    is_first = torch.zeros_like(numbers)
    is_first[np.unique(copies.cpu().numpy(), return_index=True)[1]] = 1
    model.good_scores = scores.to(train.device)
    model.good_keys = torch.stack([file_keys(train.items), numbers, is_first], 1).to(train.device)


def _study(
    model: "Checker", lesson: Lesson, views: Tensor, pieces: Tensor
) -> tuple[Tensor, Tensor]:
    """The pieces that become examples, and the scores. The `views` are of these `pieces`."""
    examples, patch = model.examples, model.encoders.patch
    chances = examples.attend(model.encoders.meaning.attention(views[:ATTENDED])).square()
    if is_alone := len(lesson.copies.unique()) == 1:
        views = other_pieces(views[:1], patch)
    some = torch.arange(SPOILED) % len(views)
    faults = model.features(
        torch.cat([spoiled(view[None], chances, patch) for view in views[some]])
    )
    if is_alone:
        model.margin.fill_(MOST_MARGIN)
        return lesson.learn_alone(model.features(views), faults)
    kept, scores = lesson.learn(faults, pieces[some])

    # A camera and its fixture do not stay just as they were, so the threshold allows for a drift.
    moved = torch.cat([drifted(view[None], at, patch) for at, view in enumerate(views)])
    after, before = (
        worst(examples.heat(lesson.compared(features, pieces, kept)))
        for features in (model.features(moved), lesson.features.at(pieces))
    )
    model.margin.copy_((after / before).nan_to_num(1).quantile(0.5).clamp(1, MOST_MARGIN))
    return kept, scores


def _copies(train: Source, studied: Tensor, thumbnails: Tensor) -> Tensor:
    """A number for each picture. Some copies, such as turned ones, show only once straightened."""
    groups = sharing(enumerate(item.group for item in train.items))
    numbers = components(len(train), groups, studied.numpy()[grainy_copies(thumbnails)])
    return torch.from_numpy(numbers).to(train.device)
