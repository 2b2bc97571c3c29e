"""The commands. Each takes the words that follow its name."""

import json
from dataclasses import asdict, make_dataclass
from pathlib import Path

from tyro import MISSING

import partwhole as pw
from partwhole.cli import flags, output
from partwhole.errors import SettingError
from partwhole.files import require_new, unused_path
from partwhole.models import find_system, model_names
from partwhole.settings import BUDGETS, READING, read_config, updated


def train(words: list[str]) -> None:
    if not words or words[0].startswith("-"):
        models = output.aligned([(n, find_system(n).summary) for n in model_names()], "  ")
        usage = (
            f"usage: partwhole train MODEL DATA [flags]\n\n{models}\n\n"
            "For a model's flags:  partwhole train MODEL --help"
        )
        if not {"-h", "--help"} & set(words):
            raise SettingError(usage)
        return print(usage)
    preamble = flags.train_preamble(words)
    base = find_system(words[0]).preset(preamble.preset)
    if preamble.config:
        base = updated(base, read_config(preamble.config))
    # The model decides the flags, and the preset their defaults. Budget flags start unset.
    kind = make_dataclass(
        "Train", [("model", type(base.model))], bases=(flags.Train,), frozen=True, kw_only=True
    )
    offered = {name: value for name, value in vars(base).items() if name != "recipe"}
    defaults = kind(MISSING, MISSING, **offered | dict.fromkeys(BUDGETS))
    given = flags.parse("train", kind, words, defaults)
    settings = {name: value for name, value in asdict(given).items() if name in offered}
    run = pw.train(
        given.name,
        given.source,
        out=given.out,
        preset=given.preset,
        config=asdict(updated(base, settings | (given.budget or base.budget))),
        report=not given.no_report,
    )
    output.print_outcome(run, with_report=not given.no_report)


def resume(words: list[str]) -> None:
    given = flags.parse("resume", flags.Resume, words)
    options = {name: getattr(given, name) for name in (*BUDGETS, "data", "devices")}
    run = pw.resume(given.run, **options, report=not given.no_report)
    output.print_outcome(run, with_report=not given.no_report)


def evaluate(words: list[str]) -> None:
    given = flags.parse("evaluate", flags.Evaluate, words)
    run = pw.load(given.run, device=given.device)
    others = "run", "device", "json"
    evaluation = run.evaluate(
        **{n: v for n, v in vars(given).items() if n not in others and (v or n not in READING)}
    )
    if output.leads():
        print(json.dumps(evaluation) if given.json else output.describe(run, evaluation))


def predict(words: list[str]) -> None:
    given = flags.parse("predict", flags.Predict, words)
    if not given.inputs:
        raise SettingError("Give at least one INPUT: partwhole predict RUN INPUT...")
    run = pw.load(given.run, device=given.device)
    if given.out:
        run.model.task.require_writable(given.out)
    seen = run.infer(run.read(list(given.inputs), **given.reading))
    if given.out:
        run.write_predictions(seen, given.out, false_alarms=given.false_alarms)
    if given.json:
        print(json.dumps(run.predict(seen, false_alarms=given.false_alarms)))
    elif not given.out:
        output.print_predictions(run, run.predict(seen, false_alarms=given.false_alarms))


def find(words: list[str]) -> None:
    given = flags.parse("find", flags.Find, words)
    if not given.inputs:
        raise SettingError("Give at least one IMAGE: partwhole find RUN IMAGE...")
    asked = {name: getattr(given, name) for name in ("threshold", "scales", "out", "format")}
    results = pw.load(given.run, device=given.device).find(list(given.inputs), **asked)
    print(
        json.dumps(results)
        if given.json
        else output.describe_findings(results, in_full=not given.out)
    )


def embed(words: list[str]) -> None:
    given = flags.parse("embed", flags.Embed, words)
    require_new(given.out, ".npz")
    run = pw.load(given.run, device=given.device)
    source = run.read(given.data, **given.reading)
    output.write_embeddings(given.out, source.ids, run.embed(source))


def search(words: list[str]) -> None:
    given = flags.parse("search", flags.Search, words)
    is_row = given.query.isdecimal() and not Path(given.query).exists()
    run = pw.load(given.run, device=given.device)
    source = run.read(given.within, **given.reading)
    query = int(given.query) if is_row else run.read(given.query, any_units=given.any_units)
    matches = run.search(query, source, given.count)
    print(json.dumps(matches) if given.json else output.describe_matches(matches))


def inspect(words: list[str]) -> None:
    given = flags.parse("inspect", flags.Inspect, words)
    out = given.out
    if out is None and not given.json:
        out = unused_path("runs", f"inspect-{Path(given.source).stem}", ".html")
    facts = pw.inspect(given.source, out=out, seed=given.seed, **asdict(given.data))
    print(
        json.dumps(facts)
        if given.json
        else f"{output.describe_data(facts, given.source)}\n\nContact sheet: {out}"
    )


def compare(words: list[str]) -> None:
    given = flags.parse("compare", flags.Compare, words)
    options = {
        name: value for name, value in vars(given).items() if name not in ("source", "data", "json")
    }
    from partwhole.comparison.writing import describe_comparison

    results = pw.compare(
        given.source, **options, config={"data": asdict(given.data)}, quiet=given.json
    )
    print(json.dumps(results) if given.json else describe_comparison(results))


def export(words: list[str]) -> None:
    given = flags.parse("export", flags.Export, words)
    print(output.describe_export(pw.load(given.run).export(given.out)))


def report(words: list[str]) -> None:
    given = flags.parse("report", flags.Report, words)
    print(f"Report: {pw.load(given.run).report(samples=not given.no_samples, out=given.out)}")


def info(words: list[str]) -> None:
    given = flags.parse("info", flags.Info, words)
    facts = pw.info()
    print(json.dumps(facts) if given.json else output.describe_installation(facts))
