"""Choosing between the upright network and the one for any orientation."""

from dataclasses import replace

from partwhole.data.kinds.shapes.standing import share_an_orientation
from partwhole.data.source import sampled
from partwhole.errors import log
from partwhole.models.point2spatialcapsule import SpatialCapsuleConfig
from partwhole.models.shapes import ShapeConfig
from partwhole.seeding import CPU
from partwhole.tasks.orientation import Oriented

MOST_LOOKED_AT, SCANS_IN_ANY_ORIENTATION = 2000, 0.3
USED_IN_ANY_ORIENTATION = "orientation", "aligned", "centres", "neighbours", "poses", "recipe"


def oriented(config: SpatialCapsuleConfig, task: Oriented) -> SpatialCapsuleConfig:
    """With `orientation` settled from the training shapes, and what follows from it."""
    if config.orientation == "upright":
        return config
    if config.aligned is None:
        assert task.training is not None
        some = task.training.subset(sampled(len(task.training), MOST_LOOKED_AT).tolist())
        shapes = task.load(some, task.classes, CPU)
        assert shapes.labels is not None
        config = replace(config, aligned=share_an_orientation(shapes, task.wholes(shapes.labels)))
    if config.orientation is None:
        if config.aligned:
            return replace(config, orientation="upright")
        log.info("The shapes share no orientation, so this run takes --model.orientation any.")
    if config.task == "classify" and (unused := _upright_settings(config)):
        log.warning("With --model.orientation any, these have no effect: %s.", ", ".join(unused))
    scans = SCANS_IN_ANY_ORIENTATION if config.scans is None else config.scans
    return replace(config, orientation="any", scans=scans)


def _upright_settings(config: SpatialCapsuleConfig) -> list[str]:
    """Those that were changed, as flags."""
    shared, usual = {*vars(ShapeConfig()), *USED_IN_ANY_ORIENTATION}, SpatialCapsuleConfig()
    return [
        f"--model.{name.replace('_', '-')}"
        for name, value in vars(config).items()
        if name not in shared and value != getattr(usual, name)
    ]
