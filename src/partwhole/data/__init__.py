"""Files in, tensors out.

A layout lists what the user gave as a `Collection`. Its `Kind` surveys it, so that it can be split,
and then loads it into a `Source` of batches.
"""

from partwhole.data.collection import Array, Collection, Item
from partwhole.data.kinds import KINDS
from partwhole.data.kinds.base import Kind, Survey
from partwhole.data.source import Batch, Source
from partwhole.data.splits import Split

__all__ = ["KINDS", "Array", "Batch", "Collection", "Item", "Kind", "Source", "Split", "Survey"]
