"""What the commands print and write."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from partwhole.errors import listed
from partwhole.evaluation.summary import FAULT_COLUMNS, fault_rows, remarks, shown_metrics
from partwhole.files import write_file

if TYPE_CHECKING:
    from partwhole.data import Array
    from partwhole.runs.run import Match, Run
from partwhole.errors import log

SPLIT = "{train:,} train, {validation:,} validation, {test:,} test"


def aligned(rows: Sequence[tuple[str, str]], indent: str = "") -> str:
    width = max((len(name) for name, _ in rows), default=0)
    return "\n".join(f"{indent}{name:{width}}  {value}" for name, value in rows)


def describe(run: "Run", evaluation: Mapping[str, Any]) -> str:
    rows = [
        (name, f"{value:7}  {ends}".rstrip()) for name, value, ends in shown_metrics(evaluation)
    ]
    items = f"{evaluation['count']:,} {run.record.preprocessing.noun}"
    where = (
        f"{items} that are new"
        if "left_out" in evaluation
        else f"{items} made up from the examples"
        if evaluation["split"] == "made-up"
        else f"all {items}"
        if evaluation["split"] == "all"
        else f"the {evaluation['split']} split, {items}"
    )
    curves = [
        (
            f"{c['metric']} under {name}",
            "  ".join(f"{a:g}: {v:.1%}" for a, v in zip(c["amounts"], c["values"], strict=True))
            + f"  ({c['unit']})",
        )
        for name, c in evaluation.get("curves", {}).items()
    ]
    faults = fault_rows(evaluation.get("faults", {}))
    kinds = [(row[0], "{:>8}  {:>7}  {:>7}".format(*row[1:])) for row in [FAULT_COLUMNS, *faults]]
    tables = [aligned(table, "  ") for table in (rows, kinds * bool(faults), curves) if table]
    return "\n".join([f"On {where}:", *tables, *remarks(evaluation)])


def describe_export(facts: Mapping[str, Any]) -> str:
    rows = [
        ("input", facts["input"]),
        ("outputs", ", ".join(facts["outputs"])),
        ("checked", f"onnxruntime agrees to {facts['difference']:.1e}"),
    ]
    return f"Wrote {facts['path']}\n{aligned(rows, '  ')}"


def describe_data(facts: Mapping[str, Any], data: str) -> str:
    split, root = facts["split"], f"{Path(data)}{os.sep}"
    rows = {
        "layout": facts["layout"],
        "files": _some(facts["files"], root),
        "columns": "; ".join(f"{role}: {name}" for role, name in facts["columns"].items()),
        "items": f"{facts['count']:,}: {facts['distinct']:,} distinct, "
        f"{facts['unique']:,} counting near copies once",
        "groups": facts["groups"] and f"{facts['groups']:,}",
        "families": facts["families"]
        and f"{len(facts['families']):,}, each kept on one side of a split that partwhole makes",
        **{topic: facts.get(topic) for topic in ("sizes", "pixels")},
        "read as": facts["read_as"],
        "split": split
        and SPLIT.format(**split) + f"; {split['left_out']:,} left out" * bool(split["left_out"]),
    }
    counts = [f"{name}: {count:,}" for name, count in facts["classes"].items()]
    lines = [aligned([(topic, text) for topic, text in rows.items() if text])]
    lines += [f"\n{len(counts):,} classes:", listed(counts, 40)] if counts else ["\nNo labels."]
    if families := [_some(names, root) for names in facts["families"]]:
        lines += ["\nFamilies, by name and content (--data.no-families turns this off):"]
        lines += [listed(families, 5)]
    for kind in dict.fromkeys(problem["kind"] for problem in facts["problems"]):
        found = [problem for problem in facts["problems"] if problem["kind"] == kind]
        told = [
            _some(problem["items"], root) + ": " * bool(problem["items"]) + problem["message"]
            for problem in found
        ]
        if kind == "left out":
            told = [f"{own['message'][9:]}\n  {_some(own['items'], root)}" for own in found]
        told = [own.replace("\n", "\n  ") for own in told]
        most = len(told) if kind in ("left out", "layout") else 5
        lines += [f"\n{kind.capitalize()}: {len(found):,}", listed(told, most)]
    return "\n".join(lines if facts["problems"] else [*lines, "\nNo problems found."])


def _some(names: Sequence[str], root: str) -> str:
    return ", ".join(name.removeprefix(root) for name in names[:6]) + ", ..." * (len(names) > 6)


def describe_findings(results: Sequence[Mapping[str, Any]], *, in_full: bool) -> str:
    """Each image's counts and, `in_full`, a table of its objects."""
    lines = []
    for result in results:
        objects = result["objects"]
        counts = ", ".join(
            f"{name}: {count:,}" for name, count in result["counts"].items() if count
        )
        lines.append(
            f"{result['id']}  "
            + (f"{len(objects):,} found ({counts})" if objects else "nothing found")
        )
        if objects and in_full:
            row = "{score:5.3f} {x:8.1f} {y:8.1f} {angle:6.1f} {scale:6.3f}  "
            rows = [
                (
                    o["label"],
                    (
                        row.format_map(o) + ", ".join(n for n in ("mirrored", "cut") if o[n])
                    ).rstrip(),
                )
                for o in objects
            ]
            lines.append(aligned([("label", "score        x        y  angle  scale"), *rows], "  "))
    return "\n".join(lines)


def describe_matches(matches: Sequence["Match"]) -> str:
    return aligned(
        [(str(m["id"]), f"{m['distance']:.3f}  {m['label'] or ''}".rstrip()) for m in matches]
    )


def leads() -> bool:
    """Of the processes that torchrun starts, one prints."""
    from partwhole.distributed import is_follower

    return not is_follower()


def print_outcome(run: "Run", *, with_report: bool) -> None:
    if not leads():
        return
    print(describe(run, run.evaluate()))
    if not with_report:  # The card lacks only the scores that were not yet at hand.
        run.write_card()
    print(f"Run:    {run.path}")
    if with_report:
        print(f"Report: {run.path / 'report.html'}")


def print_predictions(run: "Run", predictions: Sequence[dict[str, Any]]) -> None:
    print(aligned([(str(row["id"]), run.model.task.told(row)) for row in predictions]), flush=True)
    log.info(run.model.score_meaning)


def describe_installation(facts: Mapping[str, Any]) -> str:
    kernels = (
        f"fused, for {facts['kernels']}"
        if facts["kernels"]
        else ("none, so everything runs on the slower reference; install again with a C++ compiler")
    )
    return aligned(
        [
            *facts["versions"].items(),
            ("devices", ", ".join(facts["devices"])),
            ("threads", str(facts["threads"])),
            ("kernels", kernels),
            ("models", ", ".join(facts["models"])),
            ("runs", ", ".join(facts["runs"])),
            ("data", facts["data"]),
        ]
    )


def write_embeddings(path: Path, ids: Sequence[str | int], embeddings: "Array") -> None:
    import numpy as np

    np.savez(content := io.BytesIO(), ids=np.array(ids), embeddings=embeddings)
    write_file(path, content.getvalue())
    log.info("Wrote %s embeddings of %d to %s", f"{len(ids):,}", embeddings.shape[1], path)
