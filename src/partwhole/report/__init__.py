"""A run's page: one HTML file that opens offline."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from partwhole.models.base import Model
from partwhole.models.exhibits import Chart, Counts, Exhibit, Table
from partwhole.report import figures
from partwhole.settings import setting_names
from partwhole.training.record import Record
from partwhole.wording import remarks, shown_metrics


def render_report(
    record: Record,
    model: Model,
    step: int | None,
    history: Sequence[Mapping[str, float]],
    evaluation: Mapping[str, Any] | None,
    exhibits: Sequence[Exhibit],
    samples: bool,
) -> str:
    data = PurePath(record.location).name if record.location else "data in memory"
    return _template("page.html").render(
        record=record,
        title=f"{record.model} on {data}",
        parameters=model.size,
        step=step,
        last=history[-1] if history else None,
        evaluation=evaluation,
        shown_metrics=shown_metrics,
        remarks=remarks,
        curves=figures.curves(history),
        exhibits=[e for e in exhibits if samples or isinstance(e, Counts | Chart | Table)],
        samples=samples and bool(exhibits),
        settings=_shown_settings(record),
    )


def render_contact_sheet(title: str, facts: Mapping[str, Any], exhibits: Sequence[Exhibit]) -> str:
    return _template("contacts.html").render(title=title, facts=facts, exhibits=exhibits)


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
        "png": figures.png,
        "chart": figures.chart,
        "colour": figures.colour,
        "flattened": figures.flattened,
        "zoom": figures.zoom,
        "kind": lambda exhibit: type(exhibit).__name__,
        "largest_counts": figures.largest_counts,
        "thousands": "{:,}".format,
    }
    return environment.get_template(name, globals={"dots": figures.dots})


def _shown_settings(record: Record) -> dict[str, Any]:
    settings = setting_names(record.settings)
    settings["data.augment"] = getattr(record.preprocessing, "augment", None)
    if settings.get("model.init"):
        settings["model.init"] = PurePath(settings["model.init"]).name
    return settings
