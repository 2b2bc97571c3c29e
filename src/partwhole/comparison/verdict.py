"""From the outcomes of all the runs to scores, intervals and one sentence."""

from collections import Counter
from pathlib import PurePath
from statistics import fmean, median
from typing import Any

import torch
from torch import Tensor

from partwhole.comparison.rounds import FOLDS
from partwhole.comparison.trials import Outcome, Trials
from partwhole.data.leakage.groups import bundles
from partwhole.evaluation.decisions import wilson
from partwhole.evaluation.paired import Design, Estimate, estimate
from partwhole.evaluation.summary import remarks


def summarise(trials: Trials, outcomes: dict[str, list[Outcome]]) -> dict[str, Any]:
    collection = trials.checked.collection
    items = sorted({at for each in trials.rounds for at in each.split.test})
    design, metric, chance = _design(trials, items)
    right = {
        name: _by_seed(trials, items, [o["right"] for o in own]) for name, own in outcomes.items()
    }
    ranked = sorted(right, key=lambda name: -float(right[name].mean(0) @ design.weights))
    # The best is chosen from all, so its lead has to hold at a level shared among all the pairs.
    level = 1 - 0.05 / (len(ranked) * (len(ranked) - 1) / 2)
    leads = {name: estimate(right[ranked[0]] - right[name], design, level) for name in ranked[1:]}
    learned = estimate(right[ranked[0]], design, 1 - 0.05 / len(ranked)).low > chance
    verdict, winner = decide(ranked[0], leads, learned=learned)
    models = [
        {"name": name, **_score(right[name], design), **_means(outcomes[name])}
        | ({"behind": leads[name]._asdict()} if name in leads else {})
        for name in ranked
    ]
    baselines = [
        {"name": name, **_score(own, design)}
        | {"behind": estimate(right[ranked[0]] - own, design, level)._asdict()}
        for name, own in _baselines(trials, items, outcomes[ranked[0]]).items()
    ]
    return {
        "data": PurePath(collection.location or "data in memory").name,
        "metric": metric,
        "count": len(items),
        "chance": chance,
        "method": _method(trials, len(items), len(right[ranked[0]])),
        "verdict": verdict,
        "winner": winner,
        "models": models,
        "baselines": baselines,
    }


def _baselines(trials: Trials, items: list[int], outcomes: list[Outcome]) -> dict[str, Tensor]:
    """Those that a model's runs hold, which are on that model's own features."""
    each = [outcome.get("baselines", {}) for outcome in outcomes]
    names = [name for name in each[0] if all(name in own for own in each)]
    return {name: _by_seed(trials, items, [own[name] for own in each]) for name in names}


def decide(best: str, leads: dict[str, Estimate], *, learned: bool) -> tuple[str, str | None]:
    """The sentence, and the winner if the best is clearly above chance and above all the others."""
    if not learned:
        return "No difference: no model is clearly better than guessing.", None
    beaten = [name for name, lead in leads.items() if lead.low > 0]
    if len(beaten) == len(leads):
        second, lead = next(iter(leads.items()))
        return f"{best} wins: it is {_points(lead)} ahead of {second}.", best
    if not beaten:
        return "No difference: the gaps are within what other items or seeds would give.", None
    close = [f"{n} ({100 * lead.value:.2f} points)" for n, lead in leads.items() if n not in beaten]
    doubt = f"its lead over {_joined(close)} is within what other items or seeds would give"
    return f"No single winner: {best} beats {_joined(beaten)}, but {doubt}.", None


def _points(lead: Estimate) -> str:
    return f"{100 * lead.value:.2f} points ({100 * lead.low:.2f} to {100 * lead.high:.2f})"


def _joined(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _by_seed(trials: Trials, items: list[int], values: list[list[int]]) -> Tensor:
    """[seeds, items], from a list for each round's test split."""
    table = torch.zeros(
        trials.rounds[-1].seed + 1, len(trials.checked.collection), dtype=torch.float64
    )
    for each, own in zip(trials.rounds, values, strict=True):
        table[each.seed, each.split.test] = torch.tensor(own).double()
    return table[:, items]


def _design(trials: Trials, items: list[int]) -> tuple[Design, str, float]:
    """With the metric and what guessing gets. Where a class is rare, each class counts the same."""
    collection = trials.checked.collection
    labels = [collection.items[at].label for at in items]
    counts = Counter(labels)
    is_balanced = collection.is_labelled and max(counts.values()) > 3 * min(counts.values())
    weights = torch.tensor([1 / counts[label] if is_balanced else 1 for label in labels]).double()
    numbers = bundles(collection, trials.checked.copies, trials.checked.families)[items]
    folds = None
    if trials.rounds[0].fold is not None:
        folds = _by_seed(
            trials, items, [[each.fold or 0] * len(each.split.test) for each in trials.rounds]
        ).long()
    design = Design(weights / weights.sum(), torch.from_numpy(numbers), folds)
    if is_balanced:
        return design, "balanced_accuracy", 1 / len(counts)
    return design, "accuracy", max(counts.values()) / len(items)


def _score(right: Tensor, design: Design) -> dict[str, float]:
    """At least Wilson's interval, since items that are all right show no variance at all."""
    score, low, high = estimate(right, design)
    least, most = wilson(min(score, 1), 1 / float(design.weights.square().sum()))
    return {"score": min(score, 1), "low": max(min(low, least), 0), "high": min(max(high, most), 1)}


def _means(outcomes: list[Outcome]) -> dict[str, Any]:
    first = outcomes[0]
    timings = {
        name: median(o[name] for o in outcomes) for name in ("step_seconds", "items_per_second")
    }
    measured = [name for name in first if name.endswith(("_r2", "_change", "_auc"))]
    curves = {
        name: curve
        | {
            "values": [
                *map(fmean, zip(*(o["curves"][name]["values"] for o in outcomes), strict=True))
            ]
        }
        for name, curve in first["curves"].items()
    }
    measures = {name: fmean(o[name] for o in outcomes if name in o) for name in measured}
    return {"parameters": first["parameters"], **timings, "measures": measures, "curves": curves}


def _method(trials: Trials, items: int, seeds: int) -> str:
    first, budget = trials.rounds[0], trials.shared.told_budget
    scored = (
        f"{items:,} test items"
        if first.fold is None
        else f"{items:,} items in {FOLDS} grouped, stratified folds"
    )
    method = (
        f"Each run had {budget}, batches of {trials.shared.batch_size} and "
        f"{len(first.split.train):,} training items. Scores are means of {seeds} seeds on {scored}."
    )
    return " ".join([method, *remarks(first.split.counts)])
