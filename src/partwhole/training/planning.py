"""Settling all that follows the data, and refusing what cannot work before anything is written."""

import os
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, cast

import torch
from torch import nn

from partwhole.data import Collection, Source, Split
from partwhole.data.checks import Checked, check_data
from partwhole.data.leakage.learned import Learned
from partwhole.data.splits import in_content_order, with_ties
from partwhole.datasets import Data
from partwhole.datasets.detection import Kinds, open_as_one_of
from partwhole.distributed import process_count
from partwhole.errors import DataError, RunError, SettingError, UserError, listed, log
from partwhole.evaluation.clustering import count_clusters
from partwhole.evaluation.summary import remarks
from partwhole.extras import require_extra
from partwhole.machine import gigabytes, without_collecting
from partwhole.models import System, find_system, model_names
from partwhole.models.base import Model, Task
from partwhole.models.own.model import meaning_of_scores, require_scores
from partwhole.optim.following import set_training
from partwhole.runs.learned import inherited
from partwhole.runs.record import Record, package_versions
from partwhole.seeding import CPU, seeded
from partwhole.settings import Settings, updated
from partwhole.training.encoders import with_encoder
from partwhole.training.footprint import build_within_memory, require_fit
from partwhole.training.sampling import steps_per_epoch
from partwhole.training.transfer import find_start

MOST_COUNTED, ITEMS_TRIED = 3000, 5


@dataclass(frozen=True)
class Job:
    """A model and its data, ready to train."""

    record: Record
    model: Model
    collection: Collection
    train: Source
    validation: Source
    learned: Learned = field(default_factory=Learned)
    """What a new run will have learned."""
    summary: str = ""

    @classmethod
    def load(
        cls, record: Record, model: Model, collection: Collection, device: torch.device
    ) -> "Job":
        train, validation = (
            with_ties(collection, in_content_order(collection, indices), record.split.ties or ())
            for indices in (record.split.train, record.split.validation)
        )
        task = record.task_on_own(collection)
        loaded = (
            task.load(train, task.classes or None, device),
            task.load(validation, task.watched(validation), device),
        )
        return cls(record, model, collection, *loaded)

    def checked(self) -> "Job":
        """Refuse what cannot train. The result has a summary of what will."""
        settings, model = self.record.settings, self.model
        processes = process_count(settings.devices)
        pieces, batch = processes * settings.accumulate, min(settings.batch_size, len(self.train))
        if pieces > 1 and batch < 2 * pieces:
            raise SettingError(
                f"A batch of {batch} cannot be cut into {pieces} pieces of two or more. "
                "Lower --devices or --accumulate, or raise --batch-size."
            )
        if model.spans_batch and settings.accumulate > 1:
            raise SettingError(
                f"A loss of {self.record.model} spans the batch, so --accumulate would change it. "
                "Lower --batch-size instead."
            )
        if settings.tensorboard:
            require_extra("torch.utils.tensorboard", "tensorboard", "--tensorboard")
        set_training(settings.recipe, model)
        with seeded(settings.seed):
            model.check(self.train, settings.batch_size)
        needed = require_fit(model, self.train, settings, processes)
        train, validation, test = (
            f"{len(p):,}" for p in (self.train, self.validation, self.record.split.test)
        )
        sizes = f"{train} to train, {validation} to validate, {test} to test"
        memory = [f"The model will take about {gigabytes(needed)} of memory."] * (needed > 5e8)
        counts, told = self.record.split.counts, self.collection.account.left_out
        left_out = remarks({name: count for name, count in counts.items() if name not in told})
        return replace(self, summary="\n".join([f"{self.train.kind}: {sizes}", *left_out, *memory]))


@dataclass(frozen=True)
class Surveyed:
    """Data that has been read once, and that any number of runs can then be planned on."""

    checked: Checked
    split: Split
    before: Learned
    """What the model knows from the run that it starts from."""
    settings: Settings[Any] | None = None
    """If it was read for one run, that run's, with the encoder that decided how."""

    @classmethod
    def of(
        cls, data: Data, system: System, settings: Settings[Any], *, with_test: bool = True
    ) -> "Surveyed":
        kinds = system.model_class().reads
        try:
            collection, kind = open_as_one_of(data, kinds, settings.data)
            usable = system.task_for(settings.model, collection).usable(collection, settings.data)
            settings = with_encoder(settings, system, usable, kind)
            checked = check_data(usable, kind, settings.data)
        except DataError as error:
            if hint := _other_readers(data, kinds, settings):
                raise DataError(f"{error}\n{hint}") from error
            raise
        warn_of_faults(checked, of_labels=system.needs_labels)
        known = checked.exposures(before := known_before(settings))
        split = (
            system.model_class().tasks[0].split(checked, settings.seed, known, with_test=with_test)
        )
        return cls(checked, split, before, settings)


def known_before(settings: Settings[Any]) -> Learned:
    if (learned := inherited(settings.model)) is None:
        raise RunError(
            f"Nothing tells what {settings.model.init} has learned, so its items could not be kept "
            "out of the test.\nRestore its learned.safetensors or its data, or train it again."
        )
    return learned


def _other_readers(data: Data, kinds: Kinds, settings: Settings[Any]) -> str | None:
    """Which models to use instead, if the files are of a kind that this one does not read."""
    with suppress(UserError):
        if isinstance(data, str | os.PathLike):
            kind = open_as_one_of(data, None, settings.data)[1]
            if not any(issubclass(own, kind) for own in kinds):
                names = [n for n in model_names() if kind in find_system(n).model_class().reads]
                return f"It looks like {kind.noun}, which these models read: {', '.join(names)}."
    return None


@without_collecting()
def plan(
    name: str,
    preset: str,
    settings: Settings[Any],
    data: "Data | Surveyed",
    device: torch.device,
    *,
    with_test: bool = True,
    module: nn.Module | None = None,
) -> Job:
    system, start = find_system(name), find_start(settings)
    settings = start.suit(settings)
    if not isinstance(data, Surveyed):
        data = Surveyed.of(data, system, settings, with_test=with_test)
    checked, split, collection = data.checked, data.split, data.checked.collection
    kind = checked.survey.fitted(split.train)
    settings = data.settings or with_encoder(settings, system, collection, type(kind))
    if not getattr(settings.model, "init", None):
        start = find_start(settings)
    kind = start.suit_kind(kind)
    if getattr(settings.model, "clusters", None) == "auto":
        trial = replace(data, settings=updated(settings, {"model": {"clusters": 1}}))
        settings = _with_clusters(settings, plan(name, preset, settings, trial, device))
    task = system.task_for(settings.model, collection).planned(
        settings.model, kind, collection, settings.data.positive
    )
    settings = replace(
        settings,
        model=system.model_class().adapt(
            settings.model, task.shown(collection.subset(split.train))
        ),
    )
    followed: dict[str, Any] = {"data": dict(collection.settled)}
    if module is not None:
        some = Source.load(collection.subset(split.train[:ITEMS_TRIED]), kind, CPU)
        module, followed["model"] = _tried(module, some, task, settings)
    if task.needs_labels and settings.data.balance is None:
        followed["data"]["balance"] = kind.usual_balance if preset == "default" else "none"
    if not settings.budget:
        epoch = steps_per_epoch(len(split.train), settings.batch_size)
        followed["steps"] = settings.recipe.default_steps(epoch)
    origin = collection.location, collection.fingerprint, split, package_versions(), checked.skipped
    record = Record(name, preset, updated(settings, followed), task, *origin, module)
    model = build_within_memory(lambda: record.build_model(settings.backend), kind)
    with seeded(0):
        start.load(model)
    learned = data.before | checked.learned(record.exposures)
    return replace(Job.load(record, model, collection, device), learned=learned).checked()


def _tried(
    module: nn.Module, some: Source, task: Task, settings: Settings[Any]
) -> tuple[nn.Module, dict[str, str]]:
    """A copy of the user's module that is known to fit the data, and what its scores are."""
    with seeded(settings.seed):
        require_scores(module := deepcopy(module).cpu(), some, len(task.classes))
        return module, {"scores": settings.model.scores or meaning_of_scores(module, some.inputs())}


def _with_clusters(settings: Settings[Any], trial: Job) -> Settings[Any]:
    with torch.no_grad(), seeded(0):
        count = count_clusters(cast(Any, trial.model).likeness(trial.train.sample(MOST_COUNTED)))
    log.info("The images fall into %d clusters.", count)
    return updated(settings, {"model": {"clusters": count}})


def warn_of_faults(checked: Checked, *, of_labels: bool) -> None:
    if checked.unreadable:
        lines = [f"{name}: {reason}" for name, reason in checked.unreadable.items()]
        log.warning("Skipped %d that cannot be read:\n%s", len(checked.skipped), listed(lines))
    if of_labels and (conflicts := checked.conflicts):
        lines = [" and ".join(checked.names(members[:3])) for members in conflicts]
        log.warning("%d sets of copies have different labels:\n%s", len(lines), listed(lines, 3))
