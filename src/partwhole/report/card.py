"""A run's model card: the README.md that the Hugging Face Hub shows."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from partwhole.evaluation.summary import remarks, shown_metrics
from partwhole.files import write_file
from partwhole.models import OWN, find_system
from partwhole.report import Subject

MOST_LABELS = 100


def _sealed(text: str) -> str:
    digest = hashlib.sha256(text.encode()).hexdigest()[:12]
    return (
        f"{text}<!-- Written by partwhole, which leaves it alone once it is edited. {digest} -->\n"
    )


def write_card(path: Path, run: Subject, evaluation: Mapping[str, Any] | None) -> None:
    if path.exists():
        old = path.read_text(encoding="utf-8", errors="replace")
        if old != _sealed(old.rpartition("<!-- Written")[0]):
            return
    write_file(path, _sealed(_card(run, evaluation)))


def _card(run: Subject, evaluation: Mapping[str, Any] | None) -> str:
    """Users' words stand only in an indented block, where Markdown keeps them as text."""
    split, budget = run.split, f" for {run.settings.told_budget}" * bool(run.parameters)
    size = f"has {run.parameters:,} parameters and " * bool(run.parameters)
    own = ", module=module" * (run.name == OWN)
    lines = [
        *("---", "library_name: partwhole", f"tags: [{json.dumps(run.name)}]", "---", ""),
        *(f"# {run.name}", "", find_system(run.name).summary, ""),
        f"It {size}takes {run.model.task.kind}. It was trained "
        f"with the {run.preset} preset{budget}, on {len(split.train):,} items, by "
        f"partwhole {run.versions['partwhole']}.",
        *(
            "",
            "```python",
            "import partwhole as pw",
            "",
            f'run = pw.load("hf://OWNER/NAME"{own})  # Or this folder.',
        ),
        *(f"run.{'predict' if run.model.task.labels else 'embed'}(inputs)", "```", ""),
    ]
    if run.model.task.labels:
        names = json.dumps(list(run.model.task.labels[:MOST_LABELS]), ensure_ascii=False)
        more = f" The first {MOST_LABELS} are:" * (len(run.model.task.labels) > MOST_LABELS)
        lines += [
            "## Labels",
            "",
            f"{run.model.score_meaning}{more}".strip(),
            "",
            f"    {names}",
            "",
        ]
    if evaluation:
        lines += [
            "## Scores",
            "",
            f"On the {evaluation['count']:,} items of the {evaluation['split']} split.",
            "",
        ]
        lines += ["| Measure | Value | 95% interval |", "|---|---|---|"]
        lines += [*(f"| {' | '.join(row)} |" for row in shown_metrics(evaluation)), ""]
    if told := remarks(evaluation or split.counts):
        lines += ["Read the scores with this in mind:", "", *(f"    {line}" for line in told), ""]
    limits = "Scores hold only for data like the training data. Any other input still gets some."
    return "\n".join([*lines, "## Limits", "", limits, "", ""])
