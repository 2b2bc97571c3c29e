"""Scores in words, for the terminal, the page and the card alike."""

from collections.abc import Mapping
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
    "share",
    "alarms",
    "misses",
}
BASELINES = {
    "majority": "always giving the commonest answer",
    "shuffled": "putting the items in clusters at random",
    "logistic_regression": "a linear classifier",
    "k_means": "clustering the same features directly",
    "tf_idf": "a linear classifier on the counts of words",
    "random_convolutions": "a linear classifier on fixed filters",
    "bag_of_patches": "matching the same parts wherever they lie",
}
COUNTS = {
    "left_out": "Left out of the scores: {:,} items that the run, or one that it started from, has "
    "learned, or whose copies or groups it has.",
    "left_out_by_group": "For {:,} items, only the name of their group says so. If those are other "
    "groups of the same names, pass --unrelated.",
    "left_out_of_training": "Left out of training: {:,} items that are copies of held-out ones, or "
    "of their groups.",
    "crossing_families": "Families that cross the split: {:,}. Their files seem to show one "
    "specimen both in training and here, which flatters the scores.",
    "skipped": "{:,} unreadable files were left out of the data.",
    "unlabelled": "Items without a label, which were left out of the data: {:,}.",
    "incomplete": "Rows without an item or a split, which were left out of the data: {:,}.",
    "unknown": "Items of classes that training lacks, which were left out of the scores: {:,}.",
    "unscored": "Items without a label, which were left out of the scores: {:,}.",
    "disturbed": "Disturbances are measured on {:,} items.",
}
NOT_METRICS = {
    "split",
    "count",
    "note",
    "positive",
    "curves",
    "baselines",
    "untested",
    "faults",
    *COUNTS,
}
FAULT_COLUMNS = "fault", "pictures", "misses", "roc auc"


def is_share(name: str) -> bool:
    """Whether a metric reads best as a percentage."""
    return not SHARES.isdisjoint(name.replace(" ", "_").split("_"))


def shown_metrics(evaluation: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Each metric's name, value and interval: ("cluster accuracy", "50.00%", "40.1% to 59.9%")."""
    rows = []
    for name, value in evaluation.items():
        stem, _, ending = name.rpartition("_")
        if name in NOT_METRICS or (ending in ("low", "high") and stem in evaluation):
            continue
        exact, rough = (
            (".2%", ".1%") if is_share(name) else (",d" if isinstance(value, int) else ".4g", ".3f")
        )
        ends = [
            format(evaluation[end], rough)
            for end in (f"{name}_low", f"{name}_high")
            if end in evaluation
        ]
        rows.append((name.replace("_", " "), format(value, exact), " to ".join(ends)))
    baselines = evaluation.get("baselines", {})
    return rows + [
        (f"{name.replace('_', ' ')} baseline", f"{score:.2%}", "")
        for name, score in baselines.items()
    ]


def fault_rows(faults: Mapping[str, Mapping[str, Any]]) -> list[tuple[str, ...]]:
    """A checker's figures for each kind of fault, under `FAULT_COLUMNS`."""
    return [
        (
            name,
            f"{own['count']:,}",
            *(f"{own[key]:.1%}" if key in own else "" for key in ("misses", "roc_auc")),
        )
        for name, own in faults.items()
    ]


def remarks(evaluation: Mapping[str, Any]) -> list[str]:
    """The sentences that go with the metrics."""
    positive, untested = evaluation.get("positive"), evaluation.get("untested", ())
    named = ", ".join(map(repr, untested[:10])) + f" and {len(untested) - 10:,} more" * (
        len(untested) > 10
    )
    sentences = {
        "baselines": _against_baselines(evaluation),
        **{name: told.format(evaluation.get(name, 0)) for name, told in COUNTS.items()},
        "untested": f"No item is of {named}, so the scores say nothing of that.",
        "accuracy_low": "Ranges are 95% intervals.",
        "false_alarms_low": "Ranges are 95% intervals.",
        "positive": f"The positive class is {positive!r}.",
        "threshold": f"The threshold on the lead of {positive!r} was chosen on validation."
        * bool(positive),
        "note": evaluation.get("note", ""),
    }
    return [sentence for name, sentence in sentences.items() if name in evaluation and sentence]


def _against_baselines(evaluation: Mapping[str, Any]) -> str:
    """Nothing, if the main score, which is the first, is clearly above them all."""
    main = next(filter(is_share, evaluation), None)
    if main is None or not (baselines := evaluation.get("baselines")):
        return ""
    score = evaluation[main]
    name = (
        "majority" if score <= baselines.get("majority", -1) else max(baselines, key=baselines.get)
    )
    how = BASELINES.get(name, "it")
    told = f"the {name.replace('_', ' ')} baseline: {how} scores {baselines[name]:.1%}"
    if score <= baselines[name]:
        return f"This run does not beat {told}."
    is_clear = evaluation.get(f"{main}_low", score) > baselines[name]
    return "" if is_clear else f"This run does not clearly beat {told}, which is within its range."
