"""The measures and tables that tell whether a classifier can be relied on."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from partwhole.data import Preprocessing, Source
from partwhole.errors import unknown
from partwhole.evaluation import decisions
from partwhole.evaluation.decisions import share, with_interval
from partwhole.figures import Chart, Figure, Table
from partwhole.nn.losses import class_mask

PRESENT = 0.5
"""The score from which a class counts as present, where items have varying numbers of them."""
MOST_CURVES = 10
ALL_ALIKE = "Measures that compare classes are left out, because all these items have the same."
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


def leads(scores: Tensor, preprocessing: Preprocessing) -> Tensor:
    """For each class, a score that is above one half exactly where `calls_of` marks the class.

    Where the best k classes are called, it is (1 + own score - the k-th best of the others) / 2.
    For a softmax over two classes that is the probability itself.
    """
    scores = scores.double()
    called = preprocessing.objects or 1
    if (preprocessing.multi_label and not preprocessing.objects) or called >= scores.shape[1]:
        return scores
    last_in, first_out = scores.topk(called + 1).values[:, -2:].split(1, 1)
    return torch.add(scores - first_out.where(scores >= last_in, last_in), 1) / 2


def majority(source: Source) -> float:
    """The accuracy of always giving the answer that is commonest among these items."""
    assert source.labels is not None
    return int(source.labels.unique(dim=0, return_counts=True)[1].max()) / len(source)


def measures(
    scores: Tensor, source: Source, positive: int | None, threshold: float | None
) -> dict[str, Any]:
    """Those that these items define. `untested` and `note` tell of the others."""
    assert source.labels is not None and source.classes
    weights = decisions.bootstrap_weights([item.group for item in source.items])
    truth, calls = truth_and_calls(scores, source)
    right, lead = (truth == calls).all(1), leads(scores, source.preprocessing)
    results: dict[str, Any] = share("accuracy", weights, right)
    if source.labels.ndim == 1 and _both_kinds(truth):
        results |= decisions.balanced_accuracy(weights, right, source.labels)
    elif source.labels.ndim == 2 and truth.any():
        hits, named = (
            weights @ marks.sum(1).double() for marks in (truth & calls, truth + calls.long())
        )
        results |= with_interval("f1", 2 * hits / named)
    if ranked := [at for at in _both_kinds(truth) if positive in (None, at)]:
        results |= _areas(weights, lead[:, ranked], truth[:, ranked])
    else:
        results["note"] = ALL_ALIKE
    if positive is not None:
        results |= _rates("", weights, truth[:, positive], calls[:, positive])
        if threshold is not None:
            called = lead[:, positive] >= threshold
            results |= {"threshold": threshold} | _rates(
                "threshold_", weights, truth[:, positive], called
            )
    if untested := list(compress(source.classes, (~truth.any(0)).tolist())):
        results["untested"] = untested
    return results | {"baselines": {"majority": majority(source)}}


def _areas(weights: Tensor, scores: Tensor, truth: Tensor) -> dict[str, float]:
    """The means over the columns."""
    few = weights[: max(1 + 2000 // scores.shape[1], 101)]
    each = [decisions.areas(few, *column) for column in zip(scores.T, truth.T, strict=True)]
    roc, precision = (torch.stack(areas).mean(0) for areas in zip(*each, strict=True))
    # Near 1, an area is as sure as a share of 4 n₁ n₀ / n items (Hanley and McNeil's variance).
    ones, worth = truth.sum(0).double(), decisions.independence(few, roc)
    pairs = float((4 * ones * (1 - ones / len(truth))).sum().clamp(max=len(truth)))
    return with_interval("roc_auc", roc, pairs * worth) | with_interval(
        "average_precision", precision, float(ones.sum()) * worth
    )


def _rates(prefix: str, weights: Tensor, truth: Tensor, called: Tensor) -> dict[str, float]:
    sensitivity = share(f"{prefix}sensitivity", weights, called, among=truth)
    return sensitivity | share(f"{prefix}specificity", weights, ~called, among=~truth)


def figures(
    scores: Tensor, source: Source, names: Sequence[str], positive: int | None
) -> Iterator[Figure]:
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
    lead = leads(scores, source.preprocessing)
    if lines := {names[at]: decisions.curves(lead[:, at], truth[:, at]) for at in ranked}:
        caption = (
            f"As the threshold on a class's lead falls. At most {MOST_CURVES} classes are shown."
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
