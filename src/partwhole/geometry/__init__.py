"""Poses, warps and families of transformations, in one convention.

A point is (x, y): x grows to the right and y downwards. Both run from -1 at the centre of the
first pixel to +1 at the centre of the last, whatever the image's size or proportions.

A pose is the top two rows of an affine matrix, [..., 2, 3]. It takes a thing's own coordinates
to those of what contains it: a template to the image, a part to its object.
"""

from partwhole.geometry.affine import Affine, Shift, Similarity
from partwhole.geometry.families import Family, MatrixFamily, PlanarFamily
from partwhole.geometry.functions import Induced, NonParametric, elastic
from partwhole.geometry.poses import compose, invert, pose_map, transform_points
from partwhole.geometry.projective import Projective, homography
from partwhole.geometry.registry import find_family, register_family
from partwhole.geometry.scenes import Lighting, Rotation3D
from partwhole.geometry.warps import pixel_grid, project, resample, warp

__all__ = [
    "Affine",
    "Family",
    "Induced",
    "Lighting",
    "MatrixFamily",
    "NonParametric",
    "PlanarFamily",
    "Projective",
    "Rotation3D",
    "Shift",
    "Similarity",
    "compose",
    "elastic",
    "find_family",
    "homography",
    "invert",
    "pixel_grid",
    "pose_map",
    "project",
    "register_family",
    "resample",
    "transform_points",
    "warp",
]
