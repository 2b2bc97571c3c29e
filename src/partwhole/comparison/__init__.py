"""Training several models alike, and telling whether any is really better."""

import json
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

from partwhole.comparison.entrants import choose_entrants, kinds_for, on_one_encoder
from partwhole.comparison.rounds import plan_rounds
from partwhole.comparison.trials import Trials
from partwhole.comparison.verdict import summarise
from partwhole.comparison.writing import write_results
from partwhole.data.checks import check_data
from partwhole.data.usable import labelled_part
from partwhole.datasets import Data
from partwhole.datasets.detection import open_as_one_of
from partwhole.errors import Interrupted, RunError, SettingError, unknown
from partwhole.files import PathLike, unused_path, write_file
from partwhole.settings import Budget, DataSettings, updated
from partwhole.training.planning import known_before, warn_of_faults


def compare(
    data: Data,
    *,
    models: Sequence[str] = (),
    seeds: int = 3,
    out: PathLike | None = None,
    epochs: float | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    batch_size: int | None = None,
    per_class: int | None = None,
    config: Mapping[str, Any] | None = None,
    device: str = "auto",
    quiet: bool = False,
) -> dict[str, Any]:
    """Train each model with each seed, and return the `models`, the `verdict` and the `winner`.

    Args:
        data: Labelled data, as for `train`.
        models: Each is "NAME", "NAME:ROUTING" or "NAME:FIELD=VALUE", with as many colons as it
            needs. By default, those that suit the data. Uniform routing and the baseline are added.
        seeds: At least two.
        out: The folder. The same call there goes on from where it stopped.
        epochs, steps, minutes: The budget of every run. By default, the first model's steps.
        batch_size: The batch of every run. By default, the first model's.
        per_class: Train on only so many items of each class.
        config: Settings of the data, as `{"data": {...}}`.
    """
    if seeds < 2 or (per_class is not None and per_class < 1):
        raise SettingError("compare needs --seeds of 2 or more, and --per-class above zero.")
    if odd := set(config or {}) - {"data"}:
        raise unknown("setting of compare", min(odd), ["data"])
    budget = updated(Budget(), {"epochs": epochs, "steps": steps, "minutes": minutes}).budget
    written = [models] if isinstance(models, str) else models
    reading = updated(DataSettings(), (config or {}).get("data", {}))
    collection, kind = open_as_one_of(data, kinds_for(written), reading)
    collection = labelled_part(collection, reading)
    entrants = choose_entrants(written, kind, collection)
    checked = check_data(collection, kind, reading)
    checked.collection.learnable_classes()
    warn_of_faults(checked, of_labels=True)
    entrants = on_one_encoder(entrants, checked.collection, kind, reading)
    entrants = [entrant._replace(before=known_before(entrant.settings)) for entrant in entrants]
    before = reduce(or_, (entrant.before for entrant in entrants))
    rounds = plan_rounds(checked, seeds, per_class, checked.exposures(before))
    trials = Trials.planned(entrants, rounds, checked, reading, budget, batch_size, device)
    folder = _claim(out, Path(collection.location or "data").stem, trials.terms)
    try:
        outcomes = trials.run(folder, quiet=quiet)
    except KeyboardInterrupt as stop:
        raise Interrupted(f"Stopped. The same command goes on from here, in {folder}.") from stop
    return write_results(folder, summarise(trials, outcomes))


def _claim(out: PathLike | None, name: str, terms: dict[str, Any]) -> Path:
    """A new folder, or the one that holds runs on the same terms."""
    text = json.dumps(terms, indent=2) + "\n"
    earlier = [Path(out).expanduser()] if out else sorted(Path("runs").glob("compare-*"))
    for folder in earlier:
        if (file := folder / "terms.json").is_file() and file.read_text(encoding="utf-8") == text:
            return folder
    folder = earlier[0] if out else unused_path("runs", f"compare-{name}")
    if (folder / "terms.json").exists():
        raise RunError(
            f"{folder} holds a comparison with other data, groups or budget, or by an earlier "
            "release.\nChoose another --out."
        )
    if folder.is_file() or any(folder.glob("[!.]*")):
        raise RunError(f"{folder} already exists. Give --out a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    write_file(folder / "terms.json", text)
    return folder
