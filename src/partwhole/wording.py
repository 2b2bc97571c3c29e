"""How numbers read, in the terminal and on the page alike."""

from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

SHARES = {
    "accuracy",
    "unchanged",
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
        if name in ("split", "count", "note", "positive", "skipped", "curves", "disturbed") or (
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
        "disturbed": f"Disturbances are measured on {evaluation.get('disturbed')} items.",
        "skipped": f"{evaluation.get('skipped')} unreadable files were left out of the data.",
        "note": evaluation.get("note", ""),
    }
    return [sentence for name, sentence in sentences.items() if name in evaluation]


def as_cell(cell: str | int) -> str | int:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it text."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula and not str(cell)[1:].isdigit() else cell


def comparison_rows(results: Mapping[str, Any]) -> list[list[str]]:
    """A header, then each model of a comparison."""
    header = [
        "model",
        results["metric"].replace("_", " "),
        "95% interval",
        "parameters",
        "ms a step",
        "items a second",
    ]
    return [header] + [
        [
            *(m["name"], f"{m['score']:.2%}", f"{m['low']:.2%} to {m['high']:.2%}"),
            *(
                f"{m['parameters']:,}",
                f"{1000 * m['step_seconds']:.0f}",
                f"{m['items_per_second']:,.0f}",
            ),
        ]
        for m in results["models"]
    ]


def without_folders(value: str) -> str:
    """Of an absolute path, only the last name. Anything else as it is."""
    path = PureWindowsPath(value)
    return path.name if path.root or value.startswith("~") else value


def told_budget(budget: Mapping[str, float]) -> str:
    """Such as "1 minute" or "1,200 steps"."""
    ((unit, amount),) = budget.items()
    return f"{amount:,.10g} {unit.removesuffix('s') if amount == 1 else unit}"
