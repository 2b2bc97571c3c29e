"""The hot operations. Each has a readable reference and a fused kernel that answers to it."""

from partwhole.ops.backends import Backend, kernel_level
from partwhole.ops.convolution import conv3x3
from partwhole.ops.routing import dynamic_routing, routing_couplings
from partwhole.ops.squash import squash
from partwhole.ops.templates import template_log_likelihood

__all__ = [
    "Backend",
    "conv3x3",
    "dynamic_routing",
    "kernel_level",
    "routing_couplings",
    "squash",
    "template_log_likelihood",
]
