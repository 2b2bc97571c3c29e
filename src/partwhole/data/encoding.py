"""Sources whose inputs are a frozen encoder's features, each computed once."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from partwhole.data.cache import ITEMS_AT_ONCE, Cache, cache_path
from partwhole.data.collection import Collection
from partwhole.data.source import Source
from partwhole.nn.frozen import FeatureEncoder, Features

ITEMS_IN_A_PASS = 16
HELD, KNOWN = "features", "features of"
"""In what a collection has decoded: features by their keys, and another data set that has some."""


@dataclass(frozen=True, eq=False)
class Encoded:
    """Rows that come from memory, or else from the data set's cache, or else from the encoder.

    As with decoding, items that belong to no data set leave no trace on disk.
    """

    source: Source
    collection: Collection
    encoder: FeatureEncoder
    keeps: bool

    @cached_property
    def _recipe(self) -> bytes:
        read_as = json.dumps({**self.source.kind.stored(), "augment": None, "limits": None})
        return hashlib.sha256(self.encoder.digest + read_as.encode()).digest()

    def __getitem__(self, indices: Tensor) -> Tensor:
        digests = self.collection.subset(self.source.places(indices)).digests
        keys = [digest + self._recipe for digest in digests]
        held = self.collection.decoded.get(HELD, {})
        found = {key: held[key] for key in keys if key in held}
        if missing := {
            k: at for k, at in zip(keys, indices.tolist(), strict=True) if k not in found
        }:
            found |= self._fetched(missing)
            if self.keeps:
                self.collection.decoded.setdefault(HELD, {}).update(found)
        return pad_sequence([found[key] for key in keys], batch_first=True).as_subclass(Features)

    def _fetched(self, places: dict[bytes, int]) -> dict[bytes, Tensor]:
        origin = self.collection.origin
        if not (self.encoder.is_costly and (known := origin or self.collection.decoded.get(KNOWN))):
            return dict(zip(places, self._computed([*places.values()]), strict=True))
        with closing(Cache(known)) as cache:
            found = {key: torch.tensor(own[HELD]) for key, own in cache.read([*places]).items()}
            missing = [key for key in places if key not in found]
            fresh = dict(zip(missing, self._computed([places[k] for k in missing]), strict=True))
            cache.write({key: {HELD: rows.numpy()} for key, rows in fresh.items() if origin})
        return found | fresh

    def _computed(self, places: Sequence[int]) -> list[Tensor]:
        """In float32 whatever training's precision, and each without its padding."""
        each, device = list[Tensor](), self.source.device
        for start in range(0, len(places), ITEMS_IN_A_PASS):
            inputs = self.source.inputs(torch.tensor(places[start : start + ITEMS_IN_A_PASS]))
            with torch.no_grad(), torch.autocast(device.type, enabled=False):
                each += [self.encoder.unpadded(rows).clone() for rows in self.encoder(inputs).cpu()]
        return each


def encoded(source: Source, encoder: FeatureEncoder | None, *, keep: bool = False) -> Source:
    """As it is, unless the encoder is frozen, and features are to be kept or may have been."""
    collection = source.collection
    if not (encoder and encoder.is_frozen) or collection is None:
        return source
    if not (keep or collection.origin or collection.decoded.keys() & {HELD, KNOWN}):
        return source
    return source.holding(Encoded(source, collection, encoder, keep))


def recall(inputs: Collection, own: Collection | None, location: str | None) -> None:
    """Let many inputs find the features that a run's own data has. They add none to those."""
    if len(inputs) < ITEMS_IN_A_PASS:
        return
    if own and HELD in own.decoded:
        inputs.decoded[HELD] = own.decoded[HELD]
    if location and cache_path(location).exists():
        inputs.decoded[KNOWN] = location


def encoded_ahead(source: Source, encoder: FeatureEncoder, report: Callable[[int], None]) -> Source:
    """With every item's features in memory. Items of like size are encoded together."""
    if source.collection is None:
        return source
    result, done = encoded(source, encoder, keep=True), 0
    for indices in source.sizes.argsort(descending=True, stable=True).split(ITEMS_AT_ONCE):
        result.inputs(indices)
        report(done := done + len(indices))
    return result
