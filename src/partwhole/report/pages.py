"""The pages. Each is one HTML file that opens offline."""

from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from partwhole.evaluation.summary import remarks, shown_metrics
from partwhole.figures import Figure
from partwhole.files import without_folders
from partwhole.report import Subject, drawing, explorer
from partwhole.settings import setting_names
from partwhole.tasks import Evaluation


def render_report(
    run: Subject, evaluation: Evaluation | None, figures: Sequence[Figure], samples: bool
) -> str:
    settings = setting_names(run.settings) | {"data.augment": run.model.task.kind.augment}
    return _template("page.html").render(
        run=run,
        title=run.title,
        evaluation=evaluation,
        shown_metrics=shown_metrics,
        remarks=remarks,
        curves=drawing.curves(run.history),
        figures=[figure for figure in figures if samples or not figure.holds_samples],
        samples=samples and any(figure.holds_samples for figure in figures),
        settings={n: without_folders(v) if isinstance(v, str) else v for n, v in settings.items()},
    )


def render_contact_sheet(title: str, facts: Mapping[str, Any], figures: Sequence[Figure]) -> str:
    return _template("contacts.html").render(title=title, facts=facts, figures=figures)


def render_comparison(title: str, verdict: str, method: str, figures: Sequence[Figure]) -> str:
    return _template("compare.html").render(
        title=title, verdict=verdict, method=method, figures=figures
    )


def render_summary(run: Subject) -> str:
    """A fragment for a notebook."""
    return _template("summary.html").render(run=run, curves=drawing.curves(run.history, most=2))


def _template(name: str) -> Template:
    """The user's words reach a page only through its template, which escapes them."""
    environment = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "png": drawing.png,
        "jpeg": drawing.jpeg,
        "chart": drawing.chart,
        "spreads": drawing.spreads,
        "colour": drawing.colour,
        "flattened": drawing.flattened,
        "zoom": drawing.zoom,
        "explored": explorer.data_of,
        "kind": lambda figure: type(figure).__name__,
        "largest_counts": drawing.largest_counts,
        "thousands": "{:,}".format,
    }
    return environment.get_template(
        name, globals={"dots": drawing.dots, "script": explorer.script()}
    )
