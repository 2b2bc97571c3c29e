"""A comparison's table and page."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from partwhole.figures import Chart, Figure, Table
from partwhole.files import without_folders, write_csv, write_file
from partwhole.report.pages import render_comparison

COLUMNS = ("score", "low", "high", "parameters", "step_seconds", "items_per_second")


def write_results(folder: Path, results: dict[str, Any]) -> dict[str, Any]:
    rows = ([model[column] for column in ("name", *COLUMNS)] for model in results["models"])
    write_csv(folder / "results.csv", [["model", results["metric"], *COLUMNS[1:]], *rows], 8)
    write_file(folder / "results.json", json.dumps(results, indent=2) + "\n")
    verdict = results["verdict"]
    for model in results["models"]:
        verdict = verdict.replace(model["name"], _shown(model["name"]))
    title, page = f"Do capsules help on {results['data']}?", folder / "report.html"
    verdict = " ".join([verdict, *_unbeaten(results)])
    write_file(page, render_comparison(title, verdict, results["method"], list(_figures(results))))
    return results | {"page": str(page)}


def comparison_rows(results: Mapping[str, Any]) -> list[list[str]]:
    """A header, then each model of a comparison, then each baseline."""
    header = [
        "model",
        results["metric"].replace("_", " "),
        "95% interval",
        "parameters",
        "ms a step",
        "items a second",
    ]
    costs = "{parameters:,}", "{milliseconds:.0f}", "{items_per_second:,.0f}"
    models = [
        [
            m["name"],
            *_scored(m),
            *(c.format(**m, milliseconds=1000 * m["step_seconds"]) for c in costs),
        ]
        for m in results["models"]
    ]
    baselines = [[_called(b), *_scored(b), *[""] * len(costs)] for b in results["baselines"]]
    return [header, *models, *baselines]


def _scored(row: Mapping[str, Any]) -> tuple[str, str]:
    return f"{row['score']:.2%}", f"{row['low']:.2%} to {row['high']:.2%}"


def _called(baseline: Mapping[str, Any]) -> str:
    return f"{baseline['name'].replace('_', ' ')} baseline"


def _unbeaten(results: Mapping[str, Any]) -> list[str]:
    return [
        f"No model clearly beats the {_called(own)}, which scores {own['score']:.2%}."
        for own in results["baselines"]
        if own["behind"]["low"] <= 0
    ]


def _figures(results: dict[str, Any]) -> Iterator[Figure]:
    header, *rows = comparison_rows(results)
    models = {_shown(model["name"]): model for model in results["models"]}
    best, *others = models
    yield Table(
        "Scores",
        f"Intervals cover the choice of items and of seeds. Guessing gets {results['chance']:.1%}.",
        header,
        [[_shown(name), *row] for name, *row in rows],
    )
    behind = {name: models[name] for name in others} | {_called(b): b for b in results["baselines"]}
    gaps = {
        name: [f"{100 * gap:+.2f}" for gap in own["behind"].values()]
        for name, own in behind.items()
    }
    yield Table(
        f"How far {best} leads",
        "In points, paired by item and seed. All the intervals together hold with 95% "
        "confidence. A lead counts only if its interval is above zero.",
        ("over", "lead", "interval"),
        [(name, lead, f"{low} to {high}") for name, (lead, low, high) in gaps.items()],
    )
    for name, curve in models[best]["curves"].items():
        series = {n: (curve["amounts"], m["curves"][name]["values"]) for n, m in models.items()}
        yield Chart(
            f"Under {name}",
            "The mean of all runs, on some of the held-out items.",
            curve["unit"],
            curve["metric"],
            series,
        )
    if measures := models[best]["measures"]:
        yield Table(
            "Poses, presences and arrangement",
            "Pose R² is how well a movement can be read from the change in the embedding. "
            "Presence change is how much the best score moves with it. Rearranged AUC is how well "
            "that score tells real images from ones whose quarters are swapped: 0.5 is not at all.",
            ("", *models),
            [
                (n.replace("_", " "), *(f"{m['measures'][n]:.3f}" for m in models.values()))
                for n in measures
            ],
        )


def _shown(name: str) -> str:
    """A setting may be a path, of which a page shows only the end."""
    pieces = (piece.partition("=") for piece in name.split(":"))
    return ":".join(field + sign + without_folders(value) for field, sign, value in pieces)


def describe_comparison(results: Mapping[str, Any]) -> str:
    rows = comparison_rows(results)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    told = results["method"], *_unbeaten(results), results["verdict"]
    return "\n".join([*table, "", *told, f"Page: {results['page']}"])
