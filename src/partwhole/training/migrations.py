"""Bringing the run.json of an earlier format up to date, with the values that it had then."""

from typing import Any

FORMAT_VERSION = 4

Document = dict[str, Any]


def migrated(document: Document) -> Document:
    """Formats 2 and 3 only added fields whose defaults are what earlier runs did."""
    if document["format_version"] < 4:
        _to_format_4(document)
    return document


def _to_format_4(document: Document) -> None:
    reading, stored = document["config"]["data"], document["preprocessing"]
    reading |= {"label_case": "fold", "keep_masks": True}
    if document.get("kind") == "signals":
        reading |= {"step_columns": ["all"]}
        stored |= {"steps": stored["length"]}
