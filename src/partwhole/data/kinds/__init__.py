"""The registry of kinds, by the names that --data.kind takes. Of equal claims, the first wins."""

from partwhole.data.kinds.base import Kind
from partwhole.data.kinds.images import ImageKind
from partwhole.data.kinds.point_sets import PointSetKind
from partwhole.data.kinds.shapes import ShapeKind
from partwhole.data.kinds.signals import SignalKind
from partwhole.data.kinds.texts import TextKind

KINDS: dict[str, type[Kind]] = {
    "images": ImageKind,
    "signals": SignalKind,
    "texts": TextKind,
    "shapes": ShapeKind,
    "points": PointSetKind,
}
