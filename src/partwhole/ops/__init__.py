"""The hot operations. Each has a readable reference and a fused kernel that answers to it."""

from partwhole.ops.axes import agreed_axes
from partwhole.ops.backends import Backend, kernel_level
from partwhole.ops.convolution import conv3x3, large_conv2d
from partwhole.ops.em import em_routing
from partwhole.ops.frames import fit_edges, lead_votes, resample, ridges, sample_frames
from partwhole.ops.neighbourhoods import neighbor_max, neighbor_moments
from partwhole.ops.neighbourhoods.mlp import neighbor_mlp
from partwhole.ops.places import match_nearby
from partwhole.ops.points import chamfer_distance, farthest_points, nearest_neighbors
from partwhole.ops.routing import dynamic_routing, routing_couplings
from partwhole.ops.squash import squash
from partwhole.ops.templates import template_log_likelihood

__all__ = [
    "Backend",
    "agreed_axes",
    "chamfer_distance",
    "conv3x3",
    "dynamic_routing",
    "em_routing",
    "farthest_points",
    "fit_edges",
    "kernel_level",
    "large_conv2d",
    "lead_votes",
    "match_nearby",
    "nearest_neighbors",
    "neighbor_max",
    "neighbor_mlp",
    "neighbor_moments",
    "resample",
    "ridges",
    "routing_couplings",
    "sample_frames",
    "squash",
    "template_log_likelihood",
]
