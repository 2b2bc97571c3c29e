"""Files in, tensors out.

`open_data` lists what the user gave as a `Collection`. A `Preprocessing`, one for each kind of
input, surveys it so that it can be split, then loads it into a `Source` of batches.
"""

from partwhole.data.collection import Collection
from partwhole.data.kinds.images import ImageFormat
from partwhole.data.kinds.point_sets import PointSetFormat
from partwhole.data.kinds.shapes import CloudFormat
from partwhole.data.kinds.signals import SignalFormat
from partwhole.data.kinds.texts import TextFormat
from partwhole.data.source import Batch, Preprocessing, Source
from partwhole.data.splits import Split, split_data

__all__ = [
    "Batch",
    "CloudFormat",
    "Collection",
    "ImageFormat",
    "PointSetFormat",
    "Preprocessing",
    "SignalFormat",
    "Source",
    "Split",
    "TextFormat",
    "split_data",
]
