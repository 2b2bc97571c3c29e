"""A run's page: one HTML file that opens offline."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from partwhole.models.base import Model
from partwhole.models.exhibits import Chart, Counts, Exhibit
from partwhole.report import figures
from partwhole.settings import setting_names
from partwhole.training.record import Record
from partwhole.wording import shown_metric


def render_report(
    record: Record,
    model: Model,
    step: int | None,
    history: Sequence[Mapping[str, float]],
    evaluation: Mapping[str, Any] | None,
    exhibits: Sequence[Exhibit],
    samples: bool,
) -> str:
    """The page. The user's words reach it only through the template, which escapes them."""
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
    return environment.get_template("page.html").render(
        record=record,
        data=PurePath(record.location).name if record.location else "data in memory",
        parameters=model.size,
        step=step,
        last=history[-1] if history else None,
        evaluation=evaluation,
        dots=figures.dots,
        shown_metric=shown_metric,
        curves=figures.curves(history),
        exhibits=[e for e in exhibits if samples or isinstance(e, Counts | Chart)],
        samples=samples and bool(exhibits),
        settings=_shown_settings(record),
    )


def _shown_settings(record: Record) -> dict[str, Any]:
    settings = setting_names(record.settings)
    settings["data.augment"] = getattr(record.preprocessing, "augment", None)
    if settings.get("model.init"):
        settings["model.init"] = PurePath(settings["model.init"]).name
    return settings
