"""Layers and losses that work in any PyTorch model."""

from partwhole.nn.aggregation import FeatureSpatialCapsules, SoftClusters
from partwhole.nn.attention import Attention, SetTransformer
from partwhole.nn.capsules import ConvCapsules, PrimaryCapsules, RoutedCapsules, capsule_length
from partwhole.nn.decoder import MaskedDecoder
from partwhole.nn.frames import Agreement, Ballots, Framed, FrameVotes, RingSampler, edge_parts
from partwhole.nn.grouped import AttentionPooling, CapsuleLinear, CapsuleMLP
from partwhole.nn.grouping import MultiScaleGrouping, shuffle_scales
from partwhole.nn.losses import margin_loss, reconstruction_loss, spread_loss
from partwhole.nn.matrices import MatrixCapsules, MatrixGrid, PrimaryMatrices
from partwhole.nn.routing import Routed, Routing, exponential_squash, register_routing
from partwhole.nn.sparsity import agreement_loss, posterior_sparsity, prior_sparsity
from partwhole.nn.stem import Stem
from partwhole.nn.templates import Parts, TemplateDecoder
from partwhole.nn.transforming import TransformingCapsules
from partwhole.nn.votes import Explanation, Objects, VoteDecoder, vote_mixture

__all__ = [
    "Agreement",
    "Attention",
    "AttentionPooling",
    "Ballots",
    "CapsuleLinear",
    "CapsuleMLP",
    "ConvCapsules",
    "Explanation",
    "FeatureSpatialCapsules",
    "FrameVotes",
    "Framed",
    "MaskedDecoder",
    "MatrixCapsules",
    "MatrixGrid",
    "MultiScaleGrouping",
    "Objects",
    "Parts",
    "PrimaryCapsules",
    "PrimaryMatrices",
    "RingSampler",
    "Routed",
    "RoutedCapsules",
    "Routing",
    "SetTransformer",
    "SoftClusters",
    "Stem",
    "TemplateDecoder",
    "TransformingCapsules",
    "VoteDecoder",
    "agreement_loss",
    "capsule_length",
    "edge_parts",
    "exponential_squash",
    "margin_loss",
    "posterior_sparsity",
    "prior_sparsity",
    "reconstruction_loss",
    "register_routing",
    "shuffle_scales",
    "spread_loss",
    "vote_mixture",
]
