"""Starting and continuing the training of a run, in one process or several."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from partwhole.datasets import Data
from partwhole.distributed import is_follower, require_devices, together
from partwhole.errors import DataError, RunError, log
from partwhole.models.base import count_parameters
from partwhole.ops import kernel_level
from partwhole.ops.backends import use_kernel, use_triton
from partwhole.runs.folder import RunFolder
from partwhole.runs.learned import write_learned
from partwhole.runs.record import Record
from partwhole.runs.run import Run
from partwhole.seeding import seeded
from partwhole.settings import Settings, updated
from partwhole.training.devices import find_device
from partwhole.training.loop import Trainer
from partwhole.training.manifest import changes, write_manifest
from partwhole.training.planning import Job
from partwhole.training.transfer import find_start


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


def begin(folder: RunFolder, job: Job, *, report: bool, quiet: bool) -> Run:
    """Train a job that has been checked, in a folder that is free."""
    folder = replace(folder, module=job.record.module)
    with folder.claimed():
        write_manifest(folder.manifest, job.collection)
        write_learned(folder, job.learned)
        _lead(folder, job, quiet)
    return _finished(folder, job, report)


def go_on(folder: RunFolder, record: Record, data: Data, *, report: bool, quiet: bool) -> Run:
    device = usable_device(record.settings)
    if is_follower():
        return follow(record.settings, data, device, folder.module)
    with folder.locked():
        job = _reopened(folder, record, data, device)
        if not folder.checkpoint.exists():
            with seeded(0):
                find_start(record.settings).load(job.model)
        _lead(folder, job.checked(), quiet)
    return _finished(folder, job, report)


def _finished(folder: RunFolder, job: Job, report: bool) -> Run:
    run = Run(folder, job.train.device, job.collection)
    if report:
        run.report()
    run.write_card(scored=report)
    return run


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


def _lead(folder: RunFolder, job: Job, quiet: bool) -> None:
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
        size = f" ({count:,} parameters)" if (count := count_parameters(job.model)) else ""
        log.info("Training %s%s in %s\n%s", job.record.model, size, folder.path, job.summary)
        trainer.fit(quiet=quiet)
        if doubt := trainer.doubt():
            log.warning(doubt)


def follow(
    settings: Settings[Any], data: Data, device: torch.device, module: nn.Module | None
) -> Run:
    """Train beside the leading process, which plans the run and alone writes to its folder."""
    with together(device, settings.devices, settings.precision) as (fabric, processes):
        folder = RunFolder(Path(processes.text("")), module=module)
        record = folder.read_record()
        budget = settings.budget or record.settings.budget
        record = replace(record, settings=updated(record.settings, budget))
        job = _reopened(folder, record, data, processes.device)
        trainer = Trainer(
            folder, record.settings, job.model, job.train, job.validation, fabric, processes
        )
        if not trainer.state.finished:
            trainer.fit(quiet=True)
    return Run(folder, processes.device, job.collection)
