"""Layers and losses that work in any PyTorch model."""

from partwhole.nn.attention import Attention, SetTransformer
from partwhole.nn.capsules import PrimaryCapsules, RoutedCapsules, capsule_length
from partwhole.nn.decoder import MaskedDecoder
from partwhole.nn.grouped import AttentionPooling, CapsuleLinear, CapsuleMLP
from partwhole.nn.losses import margin_loss, reconstruction_loss
from partwhole.nn.sparsity import agreement_loss, posterior_sparsity, prior_sparsity
from partwhole.nn.stem import Stem
from partwhole.nn.templates import Parts, TemplateDecoder
from partwhole.nn.votes import Explanation, Objects, VoteDecoder, vote_mixture

__all__ = [
    "Attention",
    "AttentionPooling",
    "CapsuleLinear",
    "CapsuleMLP",
    "Explanation",
    "MaskedDecoder",
    "Objects",
    "Parts",
    "PrimaryCapsules",
    "RoutedCapsules",
    "SetTransformer",
    "Stem",
    "TemplateDecoder",
    "VoteDecoder",
    "agreement_loss",
    "capsule_length",
    "margin_loss",
    "posterior_sparsity",
    "prior_sparsity",
    "reconstruction_loss",
    "vote_mixture",
]
