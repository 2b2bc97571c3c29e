"""Starting and continuing the training of a run, in one process or several."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from partwhole.data import Collection
from partwhole.datasets import Data
from partwhole.distributed import require_devices, together
from partwhole.errors import DataError, RunError
from partwhole.ops import kernel_level
from partwhole.ops.backends import use_kernel, use_triton
from partwhole.runs.folder import RunFolder
from partwhole.runs.record import Record
from partwhole.settings import Settings, updated
from partwhole.training.devices import find_device
from partwhole.training.loop import Trainer
from partwhole.training.manifest import changes
from partwhole.training.planning import Job

log = logging.getLogger("partwhole")


def usable_device(settings: Settings[Any]) -> torch.device:
    device = find_device(settings.device)
    require_devices(device, settings.devices)
    use_kernel(settings.backend, torch.empty(0, device=device))
    use_triton(settings.backend, torch.empty(0, device=device))
    if kernel_level() is None and settings.backend == "auto":
        log.warning(
            "The fused kernels are not installed, so training runs on the slower reference. "
            "Install again with a C++ compiler to get them."
        )
    return device


def reopened(folder: RunFolder, record: Record, data: Data, device: torch.device) -> Job:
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


def lead(folder: RunFolder, job: Job, summary: str, quiet: bool) -> None:
    settings = job.record.settings
    if not folder.record.exists():
        folder.write_record(job.record)
    with together(job.train.device, settings.devices, settings.precision) as (fabric, processes):
        processes.text(str(folder.path.resolve()))
        trainer = Trainer(folder, settings, job.model, job.train, job.validation, fabric, processes)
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


def follow(
    settings: Settings[Any], data: Data, device: torch.device
) -> tuple[RunFolder, torch.device, Collection]:
    """Train beside the leading process, which plans the run and alone writes to its folder."""
    with together(device, settings.devices, settings.precision) as (fabric, processes):
        folder = RunFolder(Path(processes.text("")))
        record = folder.read_record()
        budget = settings.budget or record.settings.budget
        record = replace(record, settings=updated(record.settings, budget))
        job = reopened(folder, record, data, processes.device)
        trainer = Trainer(
            folder, record.settings, job.model, job.train, job.validation, fabric, processes
        )
        if not trainer.state.finished:
            trainer.fit(quiet=True)
    return folder, processes.device, job.collection
