"""Training, resuming and loading runs."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from partwhole.data import Collection, Data
from partwhole.data.cache import data_home
from partwhole.errors import DataError, RunError
from partwhole.files import require_new
from partwhole.inspection import inspect_data
from partwhole.models import find_system, model_names
from partwhole.ops import kernel_level
from partwhole.ops.backends import use_kernel
from partwhole.run import Run
from partwhole.settings import DataSettings, Settings, read_config, updated
from partwhole.training.devices import available_devices, find_device
from partwhole.training.donors import find_donor
from partwhole.training.folder import RunFolder
from partwhole.training.loop import Trainer
from partwhole.training.manifest import changes, write_manifest
from partwhole.training.planning import Job, plan
from partwhole.training.processes import is_follower, require_devices, together
from partwhole.training.record import Record, package_versions

__all__ = ["Run", "info", "inspect", "load", "resume", "train"]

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
        data: A folder, a table, an .npz file, a data set's name, arrays `(x, y)` or a Dataset.
        out: The run's folder, which must be new or empty. By default, a new one in `runs/`.
        preset: "default", or a published recipe such as "paper".
        config: Settings to lay over the preset: a TOML file, or a dict such as
            `{"model": {"iterations": 1}, "data": {"size": 32}}`.
        report: Whether to write report.html.
        quiet: Show no progress.
        **settings: Laid over the config: `epochs`, `steps` or `minutes`, `batch_size`, `lr`,
            `seed`, `device`, `devices`, `accumulate`, `precision`, `backend`, `log_every` and
            `tensorboard`.
    """
    if config is not None and not isinstance(config, Mapping):
        config = read_config(Path(config))
    system = find_system(model)
    chosen = updated(updated(system.preset(preset), config or {}), settings)
    device = _usable_device(chosen)
    if is_follower():
        return _follow(chosen, data, device)
    folder = None if out is None else RunFolder(Path(out).expanduser())
    if folder:
        folder.require_free()
    job = plan(model.lower(), preset.lower(), chosen, data, device)
    summary = job.checked()
    folder = folder or RunFolder.unused(
        f"{model.lower()}-{Path(job.record.location or 'data').stem}"
    )
    with folder.claimed():
        write_manifest(folder.manifest, job.collection)
        _lead(folder, job, summary, quiet)
    return _finished(folder, job.collection, device, report=report)


def resume(
    run: PathLike,
    *,
    epochs: float | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    data: Data = None,
    devices: int | None = None,
    report: bool = True,
    quiet: bool = False,
) -> Run:
    """Continue a run that was stopped, or extend one to a larger total budget.

    `data` is needed only if the run's data has moved, or was in memory.
    """
    folder = RunFolder(Path(run).expanduser())
    record = folder.read_record()
    changed = {"epochs": epochs, "steps": steps, "minutes": minutes, "devices": devices}
    given = {name: amount for name, amount in changed.items() if amount is not None}
    record = replace(record, settings=updated(record.settings, given))
    device = _usable_device(record.settings)
    if is_follower():
        return _follow(record.settings, data, device)
    with folder.locked():
        job = _reopened(folder, record, data, device)
        if not folder.checkpoint.exists() and (donor := find_donor(record.settings)):
            job.model.start_from(donor.encoder())
        _lead(folder, job, job.checked(), quiet)
    return _finished(folder, job.collection, device, report=report)


def inspect(
    data: Data, *, out: PathLike | None = None, seed: int = 0, **settings: Any
) -> dict[str, Any]:
    """What would be read, how it would be split, and the `problems` that it has.

    Args:
        data: As for `train`.
        out: Where to write a contact sheet, as a new HTML file.
        seed: Decides the split.
        **settings: Those of the data, such as `class_depth`.
    """
    page = None if out is None else Path(out).expanduser()
    if page:
        require_new(page, ".html")
    return inspect_data(data, updated(DataSettings(), settings), seed, page)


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
    require_devices(device, settings.devices)
    use_kernel(settings.backend, torch.empty(0, device=device))
    if kernel_level() is None and settings.backend == "auto":
        log.warning(
            "The fused kernels are not installed, so training runs on the slower reference. "
            "Install again with a C++ compiler to get them."
        )
    return device


def _reopened(folder: RunFolder, record: Record, data: Data, device: torch.device) -> Job:
    if data is None and record.location is None:
        raise RunError(f"{folder.path} was trained on data in memory. Pass it again, as `data`.")
    collection = record.open(data)
    is_same = collection.fingerprint == record.fingerprint
    if differences := changes(folder.manifest, collection, is_same=is_same):
        raise DataError(
            f"{collection.name} is not the data that {folder.path} began with: it had "
            f"{record.split.count:,} items and has {len(collection):,}.\n{differences}\n"
            "Restore the data, or start a new run."
        )
    record = replace(record, location=collection.location or record.location)
    return Job.load(record, record.build_model(record.settings.backend), collection, device)


def _lead(folder: RunFolder, job: Job, summary: str, quiet: bool) -> None:
    settings = job.record.settings
    if not folder.record.exists():
        folder.write_record(job.record)
    with together(job.train.device, settings.devices, settings.precision) as (fabric, team):
        team.text(str(folder.path.resolve()))
        trainer = Trainer(folder, settings, job.model, job.train, job.validation, fabric, team)
        if trainer.state.finished:
            log.warning("%s is complete. To train it further, give a larger budget.", folder.path)
            return
        folder.write_record(job.record)
        size = f"{job.model.size:,}"
        log.info(
            "Training %s (%s parameters) in %s\n%s", job.record.model, size, folder.path, summary
        )
        trainer.fit(quiet=quiet)
        trainer.warn_of_chance()


def _follow(settings: Settings[Any], data: Data, device: torch.device) -> Run:
    """Train beside the leading process, which plans the run and alone writes to its folder."""
    with together(device, settings.devices, settings.precision) as (fabric, team):
        folder = RunFolder(Path(team.text("")))
        record = folder.read_record()
        budget = settings.budget or record.settings.budget
        record = replace(record, settings=updated(record.settings, budget))
        job = _reopened(folder, record, data, team.device)
        trainer = Trainer(
            folder, record.settings, job.model, job.train, job.validation, fabric, team
        )
        if not trainer.state.finished:
            trainer.fit(quiet=True)
    return Run(folder, team.device, job.collection)


def _finished(
    folder: RunFolder, collection: Collection, device: torch.device, *, report: bool
) -> Run:
    run = Run(folder, device, collection)
    if report:
        run.report()
    return run
