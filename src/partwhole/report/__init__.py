"""A run's page: one HTML file that opens offline."""

from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from partwhole.evaluation.summary import remarks, shown_metrics
from partwhole.figures import Figure
from partwhole.files import without_folders
from partwhole.models.base import Model
from partwhole.report import drawing, explorer
from partwhole.runs.record import Record
from partwhole.settings import setting_names


def render_report(
    record: Record,
    model: Model,
    step: int | None,
    history: Sequence[Mapping[str, float]],
    evaluation: Mapping[str, Any] | None,
    figures: Sequence[Figure],
    samples: bool,
) -> str:
    return _template("page.html").render(
        record=record,
        title=title_of(record),
        parameters=model.size,
        step=step,
        last=history[-1] if history else None,
        evaluation=evaluation,
        shown_metrics=shown_metrics,
        remarks=remarks,
        curves=drawing.curves(history),
        figures=[e for e in figures if samples or not e.holds_samples],
        samples=samples and any(e.holds_samples for e in figures),
        settings=_shown_settings(record),
    )


def render_contact_sheet(title: str, facts: Mapping[str, Any], figures: Sequence[Figure]) -> str:
    return _template("contacts.html").render(title=title, facts=facts, figures=figures)


def render_comparison(title: str, verdict: str, method: str, figures: Sequence[Figure]) -> str:
    return _template("compare.html").render(
        title=title, verdict=verdict, method=method, figures=figures
    )


def render_summary(record: Record, model: Model, history: Sequence[Mapping[str, float]]) -> str:
    """A fragment for a notebook."""
    return _template("summary.html").render(
        title=title_of(record), record=record, model=model, curves=drawing.curves(history, most=2)
    )


def title_of(record: Record) -> str:
    data = PureWindowsPath(record.location).name if record.location else "data in memory"
    return f"{record.model} on {data}"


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
        "chart": drawing.chart,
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


def _shown_settings(record: Record) -> dict[str, Any]:
    settings = setting_names(record.settings)
    settings["data.augment"] = getattr(record.preprocessing, "augment", None)
    return {n: without_folders(v) if isinstance(v, str) else v for n, v in settings.items()}
