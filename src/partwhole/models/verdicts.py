"""The measures and tables that tell whether a classifier can be relied on."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from partwhole.data import Preprocessing, Source
from partwhole.errors import unknown
from partwhole.evaluation import decisions
from partwhole.evaluation.decisions import share, with_interval
from partwhole.models.exhibits import Chart, Exhibit, Table
from partwhole.nn.losses import class_mask

PRESENT = 0.5
"""The score from which a class counts as present, where items have varying numbers of them."""
MOST_CURVES = 10
POSITIVE = {"yes", "y", "true", "1", "positive", "pos", "abnormal", "malignant", "defective"}
NEGATIVE = {"no", "n", "false", "0", "negative", "neg", "normal", "benign", "healthy", "control"}


def positive_class(classes: Sequence[str], named: str | None) -> int:
    """Which of two classes is looked for: the named one, the likelier word, or the second."""
    if named is not None:
        if named not in classes:
            raise unknown("positive class", named, classes)
        return classes.index(named)
    words = [name.casefold().replace("-", "_").replace(" ", "_").split("_")[0] for name in classes]
    first, second = ((word in POSITIVE) - (word in NEGATIVE | {"not", "non"}) for word in words)
    return int(second >= first)


def calls_of(scores: Tensor, preprocessing: Preprocessing) -> Tensor:
    """Marks [items, classes] of what the scores say is there."""
    if preprocessing.multi_label and not preprocessing.objects:
        return scores >= PRESENT
    best = scores.argsort(dim=1, descending=True, stable=True)[:, : preprocessing.objects or 1]
    return torch.zeros_like(scores, dtype=torch.bool).scatter_(1, best, True)


def truth_and_calls(scores: Tensor, source: Source) -> tuple[Tensor, Tensor]:
    """Marks of what is there, and of what the scores say."""
    assert source.labels is not None
    truth = class_mask(source.labels, (scores.shape[0], scores.shape[1])).bool()
    return truth, calls_of(scores, source.preprocessing)


def _both_kinds(truth: Tensor) -> list[int]:
    """The classes that some items have and others lack."""
    both: list[int] = (truth.any(0) & ~truth.all(0)).nonzero()[:, 0].tolist()
    return both


def measures(
    scores: Tensor, source: Source, positive: int | None, threshold: float | None
) -> dict[str, float]:
    assert source.labels is not None
    weights = decisions.bootstrap_weights([item.group for item in source.items])
    truth, calls = truth_and_calls(scores, source)
    right = (truth == calls).all(1)
    results = share("accuracy", weights, right)
    if source.labels.ndim == 1:
        results |= decisions.balanced_accuracy(weights, right, source.labels)
    else:
        hits, named = (
            weights @ marks.sum(1).double() for marks in (truth & calls, truth + calls.long())
        )
        results |= with_interval("f1", 2 * hits / named.clamp_min(1e-12))
    ranked = [at for at in _both_kinds(truth) if positive in (None, at)]
    if ranked:
        few = weights[: max(1 + 2000 // len(ranked), 101)]
        each = [decisions.areas(few, scores[:, at], truth[:, at]) for at in ranked]
        roc, precision = (torch.stack(areas).mean(0) for areas in zip(*each, strict=True))
        # Near 1, an area is as sure as a share of 4 n₁ n₀ / n items (Hanley and McNeil's variance).
        ones = truth[:, ranked].sum(0).double()
        pairs = float((4 * ones * (1 - ones / len(truth))).sum().clamp(max=len(truth)))
        results |= with_interval("roc_auc", roc, pairs)
        results |= with_interval("average_precision", precision, float(ones.sum()))
    if positive is not None:
        results |= _rates("", weights, truth[:, positive], calls[:, positive])
        if threshold is not None:
            called = scores[:, positive].double() >= threshold
            results |= {"threshold": threshold} | _rates(
                "threshold_", weights, truth[:, positive], called
            )
    return results


def _rates(prefix: str, weights: Tensor, truth: Tensor, called: Tensor) -> dict[str, float]:
    sensitivity = share(f"{prefix}sensitivity", weights, called, among=truth)
    return sensitivity | share(f"{prefix}specificity", weights, ~called, among=~truth)


def exhibits(
    scores: Tensor, source: Source, names: Sequence[str], positive: int | None
) -> Iterator[Exhibit]:
    assert source.labels is not None
    weights = decisions.bootstrap_weights([item.group for item in source.items])[:201]
    truth, calls = truth_and_calls(scores, source)
    rows = []
    for at, name in enumerate(names):
        rates = _rates("", weights, truth[:, at], calls[:, at])
        rates |= share("precision", weights, truth[:, at], among=calls[:, at])
        cells = [_with_range(rates, rate) for rate in ("sensitivity", "specificity", "precision")]
        rows.append((name, f"{int(truth[:, at].sum()):,}", *cells))
    yield Table(
        "Each class",
        "Each class against all the others, with 95% intervals.",
        ("Class", "Items", "Sensitivity", "Specificity", "Precision"),
        rows,
    )
    ranked = [at for at in _both_kinds(truth) if positive in (None, at)]
    ranked = sorted(ranked, key=lambda at: -int(truth[:, at].sum()))[:MOST_CURVES]
    if lines := {names[at]: decisions.curves(scores[:, at], truth[:, at]) for at in ranked}:
        caption = (
            f"As the threshold on a class's score falls. At most {MOST_CURVES} classes are shown."
        )
        roc = {name: (fallout, recall) for name, (fallout, recall, _) in lines.items()}
        yield Chart("ROC curve", caption, "1 - specificity", "sensitivity", roc)
        yield Chart(
            "Precision and recall",
            caption,
            "recall",
            "precision",
            {n: (c[1], c[2]) for n, c in lines.items()},
        )


def _with_range(rates: dict[str, float], name: str) -> str:
    if name not in rates:
        return "–"
    return f"{rates[name]:.1%} ({rates[f'{name}_low']:.1%} to {rates[f'{name}_high']:.1%})"
