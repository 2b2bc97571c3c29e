"""Bringing a run of an earlier format up to date, with the values that it had then."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from partwhole.data import Array, Collection, Kind, Split
from partwhole.data.kinds.images import ImageKind
from partwhole.data.leakage.learned import Exposure, Learned, digest_keys
from partwhole.data.readers.images import PICTURES
from partwhole.errors import UserError, taken_warnings
from partwhole.settings import DataSettings

FORMAT_VERSION = 8

Document = dict[str, Any]

ADDED: Document = {
    "devices": 1,
    "accumulate": 1,
    "tensorboard": False,
    "data": dict.fromkeys(["normals", "alpha", "ink", "skip_bad", "any_units"], False),
}
ADDED_TO_MODELS: dict[str, Document] = {
    "capsnet": {"backbone": "fast", "dropout": 0.0, "decoder_shrink": 1, "routing": "dynamic"},
    "cnn": {"top": "3/2x128,3x128", "view": 1.0, "jitter": 0.125, "recipe": "fast"},
}
"""The settings that formats 2 to 4 added, as earlier runs behaved. Any other is unset there."""
ADDED_TO_SHAPES: dict[str, Document] = {
    "point2spatialcapsule": {"bending": 0.0, "centre_votes": False, "mixing": 0.0},
    "pointnet": {"bending": 0.0},
}
"""The same for format 7."""
NEWER_PICTURES = {".avif", ".jp2", ".j2k", ".jpx"}
UNUSED_POSES = {"first": 48, "second": 96, "largest": 128, "layered": 32, "whole": 256}


def migrate(document: Document, usual_kind: str, usual_task: str) -> None:
    """Change a run.json in place. The model's first kind and task are those that it always had."""
    if document["format_version"] < 4:
        document.setdefault("kind", usual_kind)
        _to_format_4(document)
    if document["format_version"] < 5:
        _to_format_5(document, usual_task)
    if document["format_version"] < 7:
        document["config"]["data"]["skip_unknown"] = False
    if document["format_version"] < 8 and document["model"] in ("capsnet", "scae"):
        document["config"]["model"]["encoder"] = None
    if document["model"] in ADDED_TO_SHAPES:
        if document["format_version"] < 6:
            _shapes_to_format_6(document)
        if document["format_version"] < 7:
            document["config"]["model"] |= ADDED_TO_SHAPES[document["model"]]


def _to_format_4(document: Document) -> None:
    config = document["config"] = ADDED | document["config"]
    config["model"] = ADDED_TO_MODELS.get(document["model"], {}) | config["model"]
    reading = config["data"] = ADDED["data"] | config["data"]
    stored = document["preprocessing"]
    document["data"].setdefault("skipped", [])
    document["split"] = {"unused": ""} | document["split"] | {"ties": None, "counts": {}}
    reading |= {"label_case": "fold", "keep_masks": True, "families": False}
    if document["kind"] == "signals":
        reading |= {"step_columns": ["all"]}
        stored |= {"steps": stored["length"]}
        rows = zip(stored["mean"], stored["deviation"], strict=True)
        stored |= {
            "limits": [_wide_limits(mean - spread, mean + spread, 20) for mean, spread in rows]
        }
    elif stored.get("levels"):
        low, high = stored["levels"]
        stored |= {"limits": [_wide_limits(low, high, 4)]}
    elif "levels" in stored and not stored.get("white"):
        stored |= {"faintest": 0}


def _to_format_5(document: Document, usual_task: str) -> None:
    """The kind held what is now the task's. The recipe was the one that the config names."""
    stored, config = document["preprocessing"], document["config"]["model"]
    objects, parts = stored.pop("objects", None), stored.pop("parts", ())
    document["task"] = {"name": usual_task}
    if stored.pop("multi_label", False):
        document["task"] = {"name": "tag", "objects": objects}
    if stored.pop("per_point", False):
        document["task"] = {"name": "segment", "categories": config["categories"], "parts": parts}


def _shapes_to_format_6(document: Document) -> None:
    """They were upright and whole. Before format 5 no recipe was stored, and it was AdamW."""
    config = document["config"]
    document["preprocessing"]["thinning"] = "axes"
    config["model"] |= {"scans": 0.0, "retrieval": "scores"}
    if config["model"].get("recipe") != "official":
        adamw = {"optimizer": "adamw", "weight_decay": 0.05, "muon_layers": ["conv"]}
        config.setdefault("recipe", adamw | {"usual_epochs": 60})
    if document["model"] == "point2spatialcapsule":
        config["model"] |= {"orientation": "upright", "local": "points", "blocks": 0}
        config["model"] |= {"loss": "margin", "poses": UNUSED_POSES}


def _wide_limits(low: float, high: float, times: int) -> list[float]:
    """The spans of its items are not known, so only units that differ a hundredfold are told."""
    middle, half = (low + high) / 2, (high - low) / 2
    return [middle - times * half, middle + times * half, half / 40]


def stored_threshold(notes: Document, score_meaning: str) -> float | None:
    """Before format 4 a threshold was on one score, which is the lead only under a softmax."""
    earlier = notes.get("threshold") if "softmax" in score_meaning else None
    threshold: float | None = notes.get("lead_threshold", earlier)
    return threshold


def as_own_data_was_read(kind: Kind, split: Split, own: Collection) -> Kind:
    """Before format 4, a run read all its own floats on one scale, however faint some were."""
    is_older = split.ties is None and all(item.split == "train" for item in own.items)
    return replace(kind, faintest=0) if is_older and isinstance(kind, ImageKind) else kind


def earlier_listings(
    found: Collection,
    listed: Callable[[DataSettings], Collection],
    settings: DataSettings,
    is_own: bool,
) -> Iterator[Collection]:
    """How an earlier format may have listed the same data.

    Format 1 knew images only by their suffixes. Before format 7 there were fewer of those, and a
    folder's tables, columns of unusual names, x_dev and placeholders for labels meant nothing.
    """
    plain = replace(settings, layout="folders", missing_labels=("none",))
    yield from _by_earlier_suffixes(found)
    if is_own and found.indices("validation"):
        yield found.only(at for at, item in enumerate(found.items) if item.split != "validation")
    choices = product([settings.label_column, "none"], [settings.split_column, "none"])
    for labels, splits in choices if is_own else ():
        with suppress(UserError), taken_warnings():
            found = listed(replace(plain, label_column=labels, split_column=splits))
        yield from (found, *_by_earlier_suffixes(found))


def _by_earlier_suffixes(found: Collection) -> Iterator[Collection]:
    suffixes = [Path(item.name).suffix.lower() for item in found.items]
    for is_known in (PICTURES - NEWER_PICTURES).__contains__, lambda own: own not in NEWER_PICTURES:
        if not all(map(is_known, suffixes)):
            yield found.only(at for at, own in enumerate(suffixes) if is_known(own))


def learned_from_manifest(manifest: Path, exposures: Array) -> Learned | None:
    """Before format 4, only the list in the checkpoint knows a run's items, by their bytes."""
    with suppress(OSError, ValueError, IndexError):
        entries = json.loads(manifest.read_bytes()).values()
        keys = digest_keys(bytes.fromhex(entry[0]) for entry in entries)
        known = Exposure.SEEN, Exposure.FITTED
        return Learned({f"{each.name}/digests": keys[exposures == each] for each in known})
    return None
