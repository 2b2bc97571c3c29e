"""Files in, tensors out.

`open_data` lists what the user gave as a `Collection`. A `Preprocessing`, one for each kind of
input, surveys it so that it can be split, then loads it into a `Source` of batches.
"""

from partwhole.data.clouds import CloudFormat
from partwhole.data.collection import Collection
from partwhole.data.images import ImageFormat
from partwhole.data.inputs import open_inputs
from partwhole.data.opening import Data, open_data
from partwhole.data.points import PointSetFormat
from partwhole.data.signals import SignalFormat
from partwhole.data.source import Batch, Preprocessing, Source
from partwhole.data.splits import Split, split_data
from partwhole.data.texts import TextFormat

__all__ = [
    "Batch",
    "CloudFormat",
    "Collection",
    "Data",
    "ImageFormat",
    "PointSetFormat",
    "Preprocessing",
    "SignalFormat",
    "Source",
    "Split",
    "TextFormat",
    "open_data",
    "open_inputs",
    "split_data",
]
