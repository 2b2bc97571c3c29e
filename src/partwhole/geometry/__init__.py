"""Poses and warps, in one convention.

A point is (x, y): x grows to the right and y downwards. Both run from -1 at the centre of the
first pixel to +1 at the centre of the last, whatever the image's size or proportions.

A pose is the top two rows of an affine matrix, [..., 2, 3]. It takes a thing's own coordinates
to those of what contains it: a template to the image, a part to its object.
"""

from partwhole.geometry.poses import compose, invert, pose_map, transform_points
from partwhole.geometry.warps import pixel_grid, resample, warp

__all__ = ["compose", "invert", "pixel_grid", "pose_map", "resample", "transform_points", "warp"]
