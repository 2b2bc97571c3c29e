"""Layers and losses that work in any PyTorch model."""

from partwhole.nn.capsules import PrimaryCapsules, RoutedCapsules, capsule_length
from partwhole.nn.decoder import MaskedDecoder
from partwhole.nn.losses import margin_loss, reconstruction_loss
from partwhole.nn.stem import Stem

__all__ = [
    "MaskedDecoder",
    "PrimaryCapsules",
    "RoutedCapsules",
    "Stem",
    "capsule_length",
    "margin_loss",
    "reconstruction_loss",
]
