"""How numbers read, in the terminal and on the page alike."""

from collections.abc import Mapping
from typing import Any

SHARES = {
    "accuracy",
    "map",
    "iou",
    "sensitivity",
    "specificity",
    "precision",
    "recall",
    "f1",
    "auc",
}


def is_share(name: str) -> bool:
    """Whether a metric reads best as a percentage."""
    return not SHARES.isdisjoint(name.replace(" ", "_").split("_"))


def shown_metrics(evaluation: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Each metric's name, value and interval: ("cluster accuracy", "50.00%", "40.1% to 59.9%")."""
    rows = []
    for name, value in evaluation.items():
        stem, _, ending = name.rpartition("_")
        if name in ("split", "count", "note", "positive", "skipped") or (
            ending in ("low", "high") and stem in evaluation
        ):
            continue
        exact, rough = (".2%", ".1%") if is_share(name) else (".4g", ".3f")
        ends = [
            format(evaluation[end], rough)
            for end in (f"{name}_low", f"{name}_high")
            if end in evaluation
        ]
        rows.append((name.replace("_", " "), format(value, exact), " to ".join(ends)))
    return rows


def remarks(evaluation: Mapping[str, Any]) -> list[str]:
    """The sentences that go with the metrics."""
    positive = evaluation.get("positive")
    sentences = {
        "accuracy_low": "Ranges are 95% intervals.",
        "positive": f"The positive class is {positive!r}.",
        "threshold": f"The threshold on the score of {positive!r} was chosen on validation.",
        "skipped": f"{evaluation.get('skipped')} unreadable files were left out of the data.",
        "note": evaluation.get("note", ""),
    }
    return [sentence for name, sentence in sentences.items() if name in evaluation]
