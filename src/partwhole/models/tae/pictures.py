"""What the report shows of a transforming auto-encoder."""

from collections.abc import Callable

import torch
from torch import Tensor

from partwhole.figures import Chart, Sheet
from partwhole.models.tae.pairs import Pairs
from partwhole.nn import TransformingCapsules


def predictions(pairs: Pairs, redraw: Callable[[Tensor, Tensor], Tensor]) -> Sheet:
    rows = {
        "input": pairs.inputs,
        "prediction": redraw(pairs.inputs, pairs.transformations),
        "target": pairs.targets,
    }
    is_stereo = pairs.inputs.shape[1] == 2
    return Sheet(
        "Redrawn at a new pose",
        "The network is given the input and the transformation, and never sees the target."
        + " These are the left eye's views." * is_stereo,
        [(name, images[:, :1] if is_stereo else images) for name, images in rows.items()],
    )


def pose_changes(
    before: Tensor,
    after: Tensor,
    due: Tensor,
    present: Tensor,
    still_present: Tensor,
    *,
    in_pixels: bool,
) -> Chart:
    weights = (present * still_present).flatten() + 1e-12
    drawn = torch.multinomial(weights, min(400, len(weights)), replacement=True)
    asked, moved = ((poses - before).flatten(0, 1)[drawn] for poses in (due, after))
    entries = asked.square().sum(0).argsort(descending=True)[:3].sort().values.tolist()
    names = {entry: "xy"[entry] if in_pixels else f"entry {entry}" for entry in entries}
    return Chart(
        "Pose against the true shift" if in_pixels else "Pose against the true change",
        "Each dot is one capsule on one pair, drawn by how present it is in both images. "
        "Poses that are true coordinates lie on the diagonal.",
        "true shift, in pixels" if in_pixels else "change that the transformation asks for",
        "change of the recognised pose",
        {
            name: (asked[:, entry].tolist(), moved[:, entry].tolist())
            for entry, name in names.items()
        },
        dots=True,
    )


def generative_fields(capsules: TransformingCapsules, presence: Tensor) -> Sheet:
    weight, channels = capsules.pen.weight, capsules.shape[0]
    if capsules.grid:
        fields = weight.unflatten(2, (channels, capsules.grid.reach, capsules.grid.reach))
    else:
        fields = weight.T.reshape(capsules.count, -1, *capsules.shape)
    rows = []
    for capsule in presence.argsort(descending=True)[:10].tolist():
        own = fields[capsule, :-1]
        own = own[own.flatten(1).norm(dim=1).argsort(descending=True)[:14]]
        rows.append((f"capsule {capsule}", 0.5 + own / (2 * own.abs().max().clamp_min(1e-12))))
    return Sheet(
        "Generative fields",
        "What the strongest generation units of the most present capsules add to the image. "
        "Grey adds nothing.",
        rows,
    )
