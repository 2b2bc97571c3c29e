"""Examples that no training could make good."""

import numpy as np
import torch
from scipy import ndimage

from partwhole.errors import DataError, listed
from partwhole.models.finder.cutouts import MARGIN, blurred, grown
from partwhole.models.finder.glances import Glance
from partwhole.models.finder.shapes import MANY
from partwhole.models.finder.study import Study

FEWEST_PIXELS, LEAST_CONTRAST, SCENE_SIDE = 10, 0.02, 320
CUT_OUT = "Cut out one object for each example, with a little of its surroundings."


def require_crops(study: Study) -> None:
    """Each example shows one thing, large enough to have parts."""
    faults = []
    for items, glances in zip(study.examples, study.glances, strict=True):
        others = map(Glance.at, items[len(glances) :] if len(items) < MANY else ())
        for glance in (*glances, *others):
            if fault := _fault(glance):
                faults.append(f"{glance.item.name} {fault}")
    if faults:
        raise DataError(f"These cannot serve as examples:\n{listed(faults)}\n{CUT_OUT}")


def _fault(glance: Glance) -> str | None:
    width, height = (glance.step * glance.crop.sizes[0]).round().int().tolist()
    if max(width, height) < FEWEST_PIXELS or min(width, height) < 4:
        return f"is tiny: {width} x {height} pixels, where an object needs {FEWEST_PIXELS} across"
    if max(width, height) >= SCENE_SIDE and (_has_many_things(glance) or _repeats(glance)):
        return f"looks like a whole scene: it is {width} x {height}, and shows several things"
    images = glance.crop.images[..., MARGIN:-MARGIN, MARGIN:-MARGIN]
    smooth = blurred(images, 1.5)
    detail, grain = smooth - blurred(smooth, 6), images - blurred(images, 0.7)
    if detail.abs().max() < max(LEAST_CONTRAST / 2, 2.2 * float(grain.abs().mean())):
        return "is blank: it has no edges"
    if (length := glance.sides[1]) < 0.7 * FEWEST_PIXELS:
        return f"shows a tiny object: {length:.0f} pixels across, where it needs {FEWEST_PIXELS}"
    return None


def _has_many_things(glance: Glance) -> bool:
    """Separate pieces, of which none is most of the whole, or spans much of it."""
    solid = (glance.crop.filled > 0.5).float()
    numbers, count = ndimage.label(grown(solid, 1)[0, 0].numpy())
    if count < 3:
        return False
    areas = np.bincount(numbers[solid[0, 0].numpy() > 0], minlength=count + 1)[1:]
    spans = [max(box.stop - box.start for box in boxes) for boxes in ndimage.find_objects(numbers)]
    is_spread = max(spans) * glance.step < 0.6 * glance.sides[1]
    return bool((areas > areas.max() / 6).sum() >= 3 and is_spread)


def _repeats(glance: Glance) -> bool:
    """Whether a large picture is much the same again, both further along and further down."""
    if glance.step * glance.crop.sizes.min() < 2 * SCENE_SIDE:
        return False
    images = glance.crop.images.mean(1)[0]
    detail = images - blurred(images, 3)
    rows, columns = detail.shape
    spectrum = torch.fft.rfft2(detail, (2 * rows, 2 * columns))
    likeness = torch.fft.irfft2(spectrum.abs().square()) / detail.square().sum()
    down, across = likeness[:rows, 0], likeness[0, :columns]
    rises = [(line - line.cummin(0).values)[len(line) // 12 :].max() for line in (down, across)]
    return bool(min(rises) > 0.3)


def require_distinct(study: Study) -> None:
    """Only rigid classes can be shown to be the same. Others may merely look it."""
    pairs = [(pair, "the same, at some angle, as", "") for pair in study.twins(mirror=False)]
    if study.config.mirror:
        advice = " Or leave out --model.mirror."
        pairs += [(pair, "the mirror image of", advice) for pair in study.twins(mirror=True)]
    for (one, other), how, advice in pairs:
        raise DataError(
            f"The classes {study.classes[one]!r} and {study.classes[other]!r} cannot be told "
            f"apart: {study.examples[other][0].name} is {how} {study.examples[one][0].name}.\n"
            f"Put both in one class's folder, or give examples that show how they differ.{advice}"
        )
