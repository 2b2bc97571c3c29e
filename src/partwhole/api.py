"""Training, resuming and loading runs."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from partwhole.data import Collection, Data, Preprocessing, Source, open_data, split_data
from partwhole.data.cache import data_home
from partwhole.data.splits import in_content_order
from partwhole.errors import DataError, RunError, SettingError
from partwhole.evaluation.classification import beats_guessing
from partwhole.models import find_system, model_names
from partwhole.models.base import Model
from partwhole.ops import kernel_level
from partwhole.ops.backends import use_kernel
from partwhole.run import Run
from partwhole.settings import DataSettings, Settings, read_config, updated
from partwhole.training.devices import available_devices, find_device
from partwhole.training.donors import Donor, find_donor
from partwhole.training.folder import RunFolder
from partwhole.training.loop import Trainer
from partwhole.training.record import Record, package_versions
from partwhole.training.seeding import steps_per_epoch

__all__ = ["Run", "info", "load", "resume", "train"]

log = logging.getLogger("partwhole")

PathLike = str | os.PathLike[str]


def train(
    model: str,
    data: Data,
    *,
    out: PathLike | None = None,
    preset: str = "default",
    config: PathLike | Mapping[str, Any] | None = None,
    report: bool = True,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Train a model, and return the run.

    Args:
        model: A model's name, such as "capsnet".
        data: A folder, an .npz file, a data set's name, arrays `(x, y)` or a torch Dataset.
        out: The run's folder, which must be new or empty. By default, a new one in `runs/`.
        preset: "default", or a published recipe such as "paper".
        config: Settings to lay over the preset: a TOML file, or a dict such as
            `{"model": {"iterations": 1}, "data": {"size": 32}}`.
        report: Whether to write report.html.
        quiet: Show no progress.
        **settings: Laid over the config: `epochs`, `steps` or `minutes`, `batch_size`, `lr`,
            `seed`, `device`, `precision`, `backend` and `log_every`.
    """
    if config is not None and not isinstance(config, Mapping):
        config = read_config(Path(config))
    system = find_system(model)
    chosen = updated(updated(system.preset(preset), config or {}), settings)
    device = _usable_device(chosen)
    folder = None if out is None else RunFolder(Path(out).expanduser())
    if folder:
        folder.require_free()
    donor = find_donor(chosen)
    collection = open_data(data, system.model_class().reads, chosen.data.class_depth)
    record, network = _plan(model.lower(), preset.lower(), chosen, collection, donor)
    sources = _training_sources(record, collection, device)
    network.check_items(sources[0])
    folder = folder or RunFolder.unused(f"{record.model}-{Path(record.location or 'data').stem}")
    folder.create(record)
    _fit(folder, record, network, *sources, quiet=quiet)
    return _finished(folder, collection, device, report=report)


def resume(
    run: PathLike,
    *,
    epochs: float | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    data: Data = None,
    report: bool = True,
    quiet: bool = False,
) -> Run:
    """Continue a run that was stopped, or extend one to a larger total budget.

    `data` is needed only if the run's data has moved, or was in memory.
    """
    folder = RunFolder(Path(run).expanduser())
    record = folder.read_record()
    budget = {"epochs": epochs, "steps": steps, "minutes": minutes}
    given = {name: amount for name, amount in budget.items() if amount is not None}
    record = replace(record, settings=updated(record.settings, given))
    device = _usable_device(record.settings)
    if data is None and record.location is None:
        raise RunError(f"{run} was trained on data in memory. Pass it again, as `data`.")
    collection = record.open(data)
    if collection.fingerprint != record.fingerprint:
        raise DataError(
            f"{collection.name} is not the data that {run} began with: it had "
            f"{record.split.count:,} items and has {len(collection):,}, and files or labels differ."
            "\nRestore the data, or start a new run."
        )
    record = replace(record, location=collection.location or record.location)
    network = record.build_model(record.settings.backend)
    if not folder.checkpoint.exists() and (donor := find_donor(record.settings)):
        network.start_from(donor.encoder)
    _fit(folder, record, network, *_training_sources(record, collection, device), quiet=quiet)
    return _finished(folder, collection, device, report=report)


def load(run: PathLike, *, device: str = "cpu") -> Run:
    """Open a run. Its run.json and model.safetensors are enough to predict."""
    return Run(RunFolder(Path(run).expanduser()), find_device(device))


def info() -> dict[str, Any]:
    """Versions, devices, models, the kernels' instruction set (or None) and the data folder."""
    return {
        "versions": package_versions(),
        "devices": available_devices(),
        "threads": torch.get_num_threads(),
        "kernels": kernel_level(),
        "models": model_names(),
        "data": str(data_home()),
    }


def _usable_device(settings: Settings[Any]) -> torch.device:
    device = find_device(settings.device)
    use_kernel(settings.backend, torch.empty(0, device=device))
    if kernel_level() is None and settings.backend == "auto":
        log.warning(
            "The fused kernels are not installed, so training runs on the slower reference. "
            "Install again with a C++ compiler to get them."
        )
    return device


def _plan(
    name: str, preset: str, settings: Settings[Any], collection: Collection, donor: Donor | None
) -> tuple[Record, Model]:
    """Settle all that follows the data, and refuse what cannot work before anything is written."""
    model_class = find_system(name).model_class()
    _require_suitable(settings.data, model_class.reads)
    survey = model_class.reads.survey(collection, settings.data)
    split = split_data(collection, survey.copies(), settings.seed, stratify=model_class.supervised)
    preprocessing = survey.preprocessing(split.train)
    if donor:
        settings, preprocessing = donor.suit(settings, preprocessing)
    config, task = model_class.plan_task(settings.model, preprocessing, collection)
    record = Record(
        name,
        preset,
        replace(settings, model=config),
        list(task.classes),
        task.preprocessing,
        collection.location,
        collection.fingerprint,
        split,
        package_versions(),
    )
    model = record.build_model(settings.backend)
    if donor:
        model.start_from(donor.encoder)
    model.check(len(split.train), settings.batch_size)
    if not settings.budget:
        steps = model.default_steps(steps_per_epoch(len(split.train), settings.batch_size))
        record = replace(record, settings=replace(record.settings, steps=steps))
    return record, model


def _require_suitable(settings: DataSettings, kind: type[Preprocessing]) -> None:
    for name in "size", "augment", "points", "up", "normals":
        if getattr(settings, name) and name not in kind.options:
            raise SettingError(f"--data.{name} is not for {kind.noun}. Leave it out.")


def _training_sources(
    record: Record, collection: Collection, device: torch.device
) -> tuple[Source, Source]:
    train, validation = (
        collection.subset(in_content_order(collection, part))
        for part in (record.split.train, record.split.validation)
    )
    learned = watched = record.classes or None
    if find_system(record.model).model_class().probed and validation.is_labelled:
        watched = validation.classes
    return (
        Source.load(train, record.preprocessing, learned, device),
        Source.load(validation, record.preprocessing, watched, device),
    )


def _fit(
    folder: RunFolder, record: Record, model: Model, train: Source, validation: Source, quiet: bool
) -> None:
    with folder.locked():
        trainer = Trainer(folder, record.settings, model, train, validation)
        if trainer.state.finished:
            log.warning("%s is complete. To train it further, give a larger budget.", folder.path)
            return
        folder.write_record(record)
        log.info(
            "Training %s (%s parameters) in %s\n%s: %s to train, %s to validate, %s to test",
            *(record.model, f"{model.size:,}", folder.path, record.preprocessing),
            *(f"{len(part):,}" for part in (train, validation, record.split.test)),
        )
        trainer.fit(quiet=quiet)
    best = trainer.state.best
    if (
        best is not None
        and validation.labels is not None
        and validation.labels.ndim == 1
        and not beats_guessing(best, validation.labels)
    ):
        log.warning(
            "Validation accuracy (%s of %d) is not clearly above chance. "
            "Check the labels, add data, or train for longer.",
            *(f"{best:.1%}", len(validation)),
        )


def _finished(
    folder: RunFolder, collection: Collection, device: torch.device, *, report: bool
) -> Run:
    run = Run(folder, device, collection)
    if report:
        run.report()
    return run
