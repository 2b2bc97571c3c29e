"""Training, resuming and loading runs."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from partwhole.data.cache import data_home
from partwhole.datasets import Data
from partwhole.distributed import is_follower
from partwhole.errors import SettingError
from partwhole.files import PathLike, require_new
from partwhole.inspection import inspect_data
from partwhole.models import OWN, find_system, model_names
from partwhole.ops import kernel_level
from partwhole.runs.folder import RunFolder
from partwhole.runs.locating import bundled_runs, find_run
from partwhole.runs.record import package_versions
from partwhole.runs.run import Run
from partwhole.settings import Training, read_config, updated
from partwhole.training.devices import available_devices, find_device
from partwhole.training.launching import begin, follow, go_on, usable_device
from partwhole.training.planning import plan

__all__ = ["Run", "info", "inspect", "load", "resume", "train"]


def train(
    model: str | nn.Module,
    data: Data,
    *,
    out: PathLike | None = None,
    preset: str = "default",
    config: PathLike | Mapping[str, Any] | None = None,
    report: bool = True,
    test: bool = True,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Train a model, and return the run.

    Args:
        model: A model's name, such as "capsnet", or any module that takes a batch to a score for
            each class. The run trains a copy of it, which is `run.model.network`.
        data: A folder, a table, an .npz file, a data set's name, arrays `(x, y)` or a Dataset.
        out: The run's folder, which must be new or empty. By default, a new one in `runs/`.
        preset: "default", or a published recipe such as "paper".
        config: Settings to lay over the preset: a TOML file, or a dict such as
            `{"model": {"iterations": 1}, "data": {"size": 32}}`.
        report: Whether to write report.html.
        test: Whether to hold out a test split, where the data has none. Validation always is.
        quiet: Show no progress.
        **settings: Laid over the config: `epochs`, `steps` or `minutes`, `batch_size`, `lr`,
            `seed`, `device`, `devices`, `accumulate`, `precision`, `backend`, `log_every` and
            `tensorboard`.
    """
    if not isinstance(model, str | nn.Module) or model == OWN:
        raise SettingError(
            f"The model must be a name or an nn.Module that is built, not {model!r}."
        )
    name, module = (model.lower(), None) if isinstance(model, str) else (OWN, model)
    system = find_system(name)
    chosen = updated(updated(system.preset(preset), as_config(config)), settings)
    device = usable_device(chosen)
    if is_follower():
        return follow(chosen, data, device, module)
    folder = None if out is None else RunFolder(Path(out).expanduser())
    if folder:
        folder.require_free()
    job = plan(name, preset.lower(), chosen, data, device, with_test=test, module=module)
    called = name if module is None else type(module).__name__.lower()
    folder = folder or RunFolder.unused(f"{called}-{Path(job.record.location or 'data').stem}")
    return begin(folder, job, report=report, quiet=quiet)


def as_config(config: PathLike | Mapping[str, Any] | None) -> Mapping[str, Any]:
    return (
        config or {} if config is None or isinstance(config, Mapping) else read_config(Path(config))
    )


def resume(
    run: PathLike,
    *,
    epochs: float | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    data: Data = None,
    devices: int | None = None,
    module: nn.Module | None = None,
    report: bool = True,
    quiet: bool = False,
) -> Run:
    """Continue a run that was stopped, or extend one to a larger total budget.

    `data` is needed only if the run's data has moved, or was in memory, and `module` only if
    the run is of your own.
    """
    folder = RunFolder(Path(run).expanduser(), module=module)
    record = folder.read_record()
    changed = {"epochs": epochs, "steps": steps, "minutes": minutes, "devices": devices}
    given = {name: amount for name, amount in changed.items() if amount is not None}
    record = replace(record, settings=updated(record.settings, given))
    return go_on(folder, record, data, report=report, quiet=quiet)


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
    given = updated(Training(), {"seed": seed, "data": settings})
    return inspect_data(data, given.data, given.seed, page)


def load(run: PathLike, *, device: str = "cpu", module: nn.Module | None = None) -> Run:
    """Open a run: a folder, a bundled run such as "capsnet-mnist", or "hf://OWNER/NAME".

    Its run.json and model.safetensors are enough to predict. A run of your own `module` stores no
    code, so it needs one like it again, and puts its weights in a copy.
    """
    return Run(replace(find_run(os.fspath(run)), module=module), find_device(device))


def info() -> dict[str, Any]:
    """Versions, devices, models, bundled runs, the kernels' level or None, and the data folder."""
    return {
        "versions": package_versions(),
        "devices": available_devices(),
        "threads": torch.get_num_threads(),
        "kernels": kernel_level(),
        "models": model_names(),
        "runs": bundled_runs(),
        "data": str(data_home()),
    }
