"""Opening a data set: by its name, if it is published or generated, or else by its layout."""

from partwhole.datasets.inputs import open_inputs
from partwhole.datasets.opening import Data, open_data

__all__ = ["Data", "open_data", "open_inputs"]
