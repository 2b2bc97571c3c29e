"""Bringing the run.json of an earlier format up to date, with the values that it had then."""

from dataclasses import replace
from typing import Any

from partwhole.data import ImageFormat, Preprocessing

FORMAT_VERSION = 4

Document = dict[str, Any]


def migrated(document: Document) -> Document:
    """Formats 2 and 3 only added fields whose defaults are what earlier runs did."""
    if document["format_version"] < 4:
        _to_format_4(document)
    return document


def _to_format_4(document: Document) -> None:
    reading, stored = document["config"]["data"], document["preprocessing"]
    document["split"] |= {"ties": None, "counts": {}}
    reading |= {"label_case": "fold", "keep_masks": True, "families": False}
    if document.get("kind") == "signals":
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


def _wide_limits(low: float, high: float, times: int) -> list[float]:
    """The spans of its items are not known, so only units that differ a hundredfold are told."""
    middle, half = (low + high) / 2, (high - low) / 2
    return [middle - times * half, middle + times * half, half / 40]


def stored_threshold(notes: Document, score_meaning: str) -> float | None:
    """Before format 4 a threshold was on one score, which is the lead only under a softmax."""
    earlier = notes.get("threshold") if "softmax" in score_meaning else None
    threshold: float | None = notes.get("lead_threshold", earlier)
    return threshold


def with_one_white(own: Preprocessing) -> Preprocessing:
    """Before format 4, a run read all its own floats on one scale, however faint some were."""
    return replace(own, faintest=0) if isinstance(own, ImageFormat) else own
