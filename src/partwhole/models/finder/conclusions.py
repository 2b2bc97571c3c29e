"""From candidates to objects: which are in view, which explain others away, and their scores."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Int
from torch import Tensor

from partwhole.data.readers.scenes import Scenes
from partwhole.geometry import compose, invert, transform_points
from partwhole.geometry.frames import Frames, angle_of, is_mirrored, scale_of
from partwhole.models.finder.alignment import turns
from partwhole.models.finder.candidates import Candidates, logs
from partwhole.models.finder.catalogue import BODY_POINTS, Catalogue
from partwhole.ops import sample_frames
from partwhole.tasks.find.searching import Found

MOST_COVERED, LEAST_IN_VIEW, BORDER_MARGIN = 0.7, 0.48, 0.3


def concluded(
    found: Candidates,
    catalogue: Catalogue,
    scenes: Scenes,
    scales: tuple[float, float],
    mirror: bool,
) -> Found:
    size = found.frames.new_tensor([scenes.width, scenes.height])
    found, merits = _ranked(found, catalogue, size, scales)
    owners = _explainers(found, catalogue)
    stands = owners == torch.arange(len(owners)).to(owners)
    stands = (stands & (mirror | ~is_mirrored(found.frames))).nonzero()[:, 0]
    scores = _scores(found, merits, owners)
    order = stands[scores[stands].amax(1).argsort(descending=True, stable=True)]
    order = order[found.image_of[order].argsort(stable=True)]
    found, scores, labels = found.where(order), scores[order], scores[order].argmax(1)
    outlines = transform_points(found.frames, catalogue.outlines[labels])
    margin = BORDER_MARGIN * scale_of(found.frames)[:, None, None]
    cut = ((outlines < -margin) | (outlines > size + margin)).flatten(1).any(1)
    frames = _least_turned(found.frames, catalogue.anchors[labels], catalogue.symmetry[labels])
    return Found(found.image_of, scores, frames, catalogue.sizes[labels], cut, found.embedding)


def _ranked(
    found: Candidates, catalogue: Catalogue, size: Tensor, scales: tuple[float, float]
) -> tuple[Candidates, Tensor]:
    """Those that are half in view and of a size that is sought, best first, and their merits."""
    labels, are_mirrored = found.labels, is_mirrored(found.frames)
    points = transform_points(found.frames, catalogue.bodies[labels])
    own_scales = scale_of(compose(found.frames, catalogue.anchors[labels]))
    slack = 1.1 if found.are_fitted else 1.35
    is_kept = ((points >= 0) & (points <= size)).all(2).float().mean(1) >= LEAST_IN_VIEW
    is_kept &= (own_scales > scales[0] / slack) & (own_scales < scales[1] * slack)
    is_kept &= ~(are_mirrored & catalogue.is_its_mirror_image[labels])
    # All else being equal, what needs less scaling and no mirror is the likelier.
    merits = found.merits * (-own_scales.log().abs()).exp() * (1 - 0.2 * are_mirrored)
    order = merits.argsort(descending=True, stable=True)
    return found.where(order := order[is_kept[order]]), merits[order]


def _scores(found: Candidates, merits: Tensor, owners: Tensor) -> Tensor:
    """Rivals for an object pool their views of its class. Fitted ones each speak for one class.

    A root keeps a doubt between two classes from becoming a doubt that anything is there.
    """
    weights, owners = (
        merits[:, None] ** (1 if found.are_fitted else 2) + 1e-20,
        owners[:, None].expand_as(found.classes),
    )

    def pooled(values: Tensor, how: str) -> Tensor:
        return values.scatter_reduce(0, owners, values, how, include_self=False)

    if found.are_fitted:
        shares = F.normalize(pooled(weights * found.classes, "amax"), p=1, eps=1e-30) ** 0.25
    else:
        means = pooled(weights * logs(found.classes), "sum") / pooled(
            weights.expand_as(owners), "sum"
        )
        shares = means.softmax(1) ** 0.35
    return found.evidence.sigmoid()[:, None] * shares


def _least_turned(frames: Frames, anchors: Frames, symmetry: Tensor) -> Frames:
    """The reported frames. Of those that symmetry makes equal, the one with the lowest angle."""
    hands = 1 - 2 * is_mirrored(frames).to(frames)
    angles = -angle_of(compose(frames, anchors)) + math.pi * (hands < 0)
    period = 2 * math.pi / symmetry.clamp_min(1)
    excess = (angles - angles % period).where(symmetry > 0, angles)
    return compose(compose(frames, turns(hands * excess)), anchors)


def _explainers(found: Candidates, catalogue: Catalogue) -> Int[Tensor, " wholes"]:
    """For each, best first, itself if it stands, or the better one that took most of its claims."""
    labels, owners = found.labels, np.arange(len(found.frames))
    if len(owners) < 2:
        return torch.zeros_like(labels)
    reach = scale_of(found.frames) * catalogue.outlines.norm(dim=2).amax(1)[labels]
    worse, better = _neighbours(found.image_of, found.frames[..., 2], 2 * float(reach.max()))
    relations = compose(invert(found.frames[better]), found.frames[worse])
    relations[..., 2] += catalogue.covers.shape[-1] / 2
    claims = found.claims if found.are_fitted else F.pad(catalogue.bodies[labels], (0, 1), value=1)
    covers, maps = (
        catalogue.covers.flatten(0, 1)[:, None],
        2 * labels[better] + (labels[worse] == labels[better]),
    )
    hidden = sample_frames(covers, maps, relations, claims[..., :2], worse)
    hidden = (hidden[:, 0] * claims[worse, :, 2] > 0.5) << torch.arange(BODY_POINTS).to(labels)
    marks, allowed = hidden.sum(1), (MOST_COVERED * claims[..., 2].sum(1)).tolist()
    covered, most = [0] * len(owners), [0] * len(owners)
    stands, rivals = [True] * len(owners), owners.copy()
    for own, other, mark in torch.stack([worse, better, marks], 1)[marks > 0].tolist():
        if stands[other]:
            covered[own] |= mark
            stands[own] = covered[own].bit_count() <= allowed[own]
            if mark.bit_count() > most[own]:
                most[own], rivals[own] = mark.bit_count(), other
    return torch.from_numpy(np.where(stands, owners, rivals)).to(labels.device)


def _neighbours(image_of: Tensor, places: Tensor, reach: float) -> tuple[Tensor, Tensor]:
    """Pairs of one image that lie within reach: a later one, in rising order, and an earlier."""
    from scipy.spatial import KDTree

    points = torch.cat([places, 2 * (reach + 1) * image_of[:, None]], 1).numpy(force=True)
    pairs = KDTree(points).query_pairs(reach, output_type="ndarray")
    earlier, later = torch.from_numpy(pairs[pairs[:, 1].argsort(stable=True)]).to(places.device).T
    return later, earlier
