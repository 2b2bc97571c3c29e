"""Keeping what a run has learned with the run, and working it out for a run that has not."""

from contextlib import suppress

import numpy as np
import torch

from partwhole.data.leakage.learned import Learned
from partwhole.errors import UserError
from partwhole.runs.folder import RunFolder, load_tensors, save_tensors
from partwhole.runs.locating import fetch_learned, find_run
from partwhole.runs.migrations import learned_from_manifest
from partwhole.runs.record import Record


def write_learned(folder: RunFolder, learned: Learned) -> None:
    tensors = {name: torch.from_numpy(a.view(np.int64)) for name, a in learned.arrays.items()}
    save_tensors(folder.learned, tensors, {})


def read_learned(folder: RunFolder, record: Record) -> Learned | None:
    """What the run and those that it started from have learned, or None if nothing tells."""
    fetch_learned(folder)
    if folder.learned.exists():
        tensors, _ = load_tensors(folder.learned)
        return Learned({name: tensor.numpy().view(np.uint64) for name, tensor in tensors.items()})
    own = _from_data(record) or learned_from_manifest(folder.manifest, record.exposures)
    return own and own | (inherited(record.settings.model) or Learned())


def inherited(config: object) -> Learned | None:
    """What a model of this config knows from the run that it starts from, if anything tells."""
    if not (name := getattr(config, "init", None)):
        return Learned()
    with suppress(UserError):
        record = (folder := find_run(name)).read_record()
        learned = read_learned(folder, record)
        return learned if learned is None or record.task.needs_labels else learned.without_labels()
    return None


def _from_data(record: Record) -> Learned | None:
    with suppress(UserError):
        if record.location and (collection := record.open()).fingerprint == record.fingerprint:
            return record.check(collection).learned(record.exposures)
    return None
