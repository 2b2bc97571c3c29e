"""What the report shows of predicted classes. `truth` and `calls` are marks [items, classes]."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from partwhole.data import Source
from partwhole.evaluation import decisions
from partwhole.figures import Chart, Figure, Gallery, Passages, Table
from partwhole.tasks.passes import Pass

MISTAKES_SHOWN, MOST_CURVES = 24, 10


def each_class(source: Source, names: Sequence[str], truth: Tensor, calls: Tensor) -> Table:
    weights = decisions.bootstrap_weights([item.group for item in source.items])[:201]
    rows = []
    for name, own, called in zip(names, truth.T, calls.T, strict=True):
        rates = decisions.rates("", weights, own, called)
        rates |= decisions.share("precision", weights, own, among=called)
        cells = [_with_range(rates, rate) for rate in ("sensitivity", "specificity", "precision")]
        rows.append((name, f"{int(own.sum()):,}", *cells))
    columns = "Class", "Items", "Sensitivity", "Specificity", "Precision"
    return Table(
        "Each class", "Each class against all the others, with 95% intervals.", columns, rows
    )


def _with_range(rates: dict[str, float], name: str) -> str:
    if name not in rates:
        return "–"
    return f"{rates[name]:.1%} ({rates[f'{name}_low']:.1%} to {rates[f'{name}_high']:.1%})"


def threshold_curves(
    names: Sequence[str], ranked: list[int], leads: Tensor, truth: Tensor
) -> Iterator[Chart]:
    largest = sorted(ranked, key=lambda at: -int(truth[:, at].sum()))[:MOST_CURVES]
    if lines := {names[at]: decisions.curves(leads[:, at], truth[:, at]) for at in largest}:
        caption = (
            f"As the threshold on a class's lead falls. At most {MOST_CURVES} classes are shown."
        )
        roc = {name: (fallout, recall) for name, (fallout, recall, _) in lines.items()}
        yield Chart("ROC curve", caption, "1 - specificity", "sensitivity", roc)
        precise = {name: (recall, precision) for name, (_, recall, precision) in lines.items()}
        yield Chart("Precision and recall", caption, "recall", "precision", precise)


def mistakes(held: Pass, names: Sequence[str], truth: Tensor, calls: Tensor) -> Figure:
    scores, source = held.scores, held.source
    wrong = (truth != calls).any(1).nonzero()[:, 0]
    gaps = (scores * (truth & ~calls)).sum(1) - (scores * (calls & ~truth)).sum(1)
    worst = wrong[gaps[wrong].argsort()[:MISTAKES_SHOWN]]

    def listing(at: int, marks: Tensor) -> str:
        marked = marks[at].nonzero()[:, 0].tolist()
        return ", ".join(f"{names[c]} ({scores[at, c]:.2f})" for c in marked) or "nothing"

    notes = [
        (f"said {listing(at, calls)}", f"is {listing(at, truth)}", source.name_of(at))
        for at in worst.tolist()
    ]
    caption = (
        f"{len(wrong):,} of {len(source):,} are wrong. Those with the widest gap between the "
        f"predicted and the true class come first. {held.model.score_meaning}"
    )
    shown = source.shown(worst)
    if isinstance(shown, Tensor):
        return Gallery("Worst mistakes", caption, shown, notes)
    return Passages("Worst mistakes", caption, shown, notes)
