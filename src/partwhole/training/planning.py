"""Settling all that follows the data, and refusing what cannot work before anything is written."""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from partwhole.data import Collection, Source, Split
from partwhole.data.checks import Checked, check_data
from partwhole.data.leakage.learned import Learned
from partwhole.data.splits import in_content_order, with_ties
from partwhole.datasets import Data
from partwhole.datasets.detection import EVERY_KIND, open_as_one_of
from partwhole.distributed import process_count
from partwhole.errors import DataError, RunError, SettingError, UserError, listed
from partwhole.evaluation.summary import remarks
from partwhole.extras import require_extra
from partwhole.machine import gigabytes
from partwhole.models import find_system, model_names
from partwhole.models.base import Model
from partwhole.optim.following import set_training
from partwhole.runs.learned import inherited
from partwhole.runs.record import Record, package_versions
from partwhole.seeding import seeded
from partwhole.settings import Settings, updated
from partwhole.training.footprint import build_within_memory, require_fit
from partwhole.training.sampling import steps_per_epoch
from partwhole.training.transfer import Pretrained, find_pretrained

log = logging.getLogger("partwhole")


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

    @classmethod
    def load(
        cls, record: Record, model: Model, collection: Collection, device: torch.device
    ) -> "Job":
        train, validation = (
            with_ties(collection, in_content_order(collection, indices), record.split.ties or ())
            for indices in (record.split.train, record.split.validation)
        )
        learned = watched = record.classes or None
        if model.probed and validation.is_labelled:
            watched = validation.classes
        preprocessing = record.preprocessing_of_own(collection)
        return cls(
            *(record, model, collection),
            Source.load(train, preprocessing, learned, device),
            Source.load(validation, preprocessing, watched, device),
        )

    def checked(self) -> str:
        """Refuse what cannot train, and give a summary of what will."""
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
        model.check_items(self.train)
        needed = require_fit(model, self.train, settings, processes)
        train, validation, test = (
            f"{len(p):,}" for p in (self.train, self.validation, self.record.split.test)
        )
        sizes = f"{train} to train, {validation} to validate, {test} to test"
        memory = [f"The model will take about {gigabytes(needed)} of memory."] * (needed > 5e8)
        left_out = remarks(self.record.split.counts)
        return "\n".join([f"{self.record.preprocessing}: {sizes}", *left_out, *memory])


@dataclass(frozen=True)
class Surveyed:
    """Data that has been read once, and that any number of runs can then be planned on."""

    checked: Checked
    split: Split
    before: Learned
    """What the model knows from the run that it starts from."""

    @classmethod
    def of(
        cls, data: Data, model: type[Model], settings: Settings[Any], *, with_test: bool = True
    ) -> "Surveyed":
        try:
            checked = check_data(*open_as_one_of(data, model.kinds(), settings.data), settings.data)
        except DataError as error:
            if hint := _other_readers(data, model, settings):
                raise DataError(f"{error}\n{hint}") from error
            raise
        warn_of_faults(checked, of_labels=model.supervised)
        before = known_before(settings)
        split = checked.split(
            settings.seed,
            stratify=model.supervised,
            with_test=with_test,
            before=checked.exposures(before),
        )
        return cls(checked, split, before)


def known_before(settings: Settings[Any]) -> Learned:
    if (learned := inherited(settings.model)) is None:
        raise RunError(
            f"Nothing tells what {settings.model.init} has learned, so its items could not be kept "
            "out of the test.\nRestore its learned.safetensors or its data, or train it again."
        )
    return learned


def _other_readers(data: Data, model: type[Model], settings: Settings[Any]) -> str | None:
    """Which models to use instead, if the files are of a kind that this one does not read."""
    with suppress(UserError):
        if isinstance(data, str | os.PathLike):
            kind = open_as_one_of(data, EVERY_KIND, settings.data)[1]
            if kind not in model.kinds():
                names = [n for n in model_names() if kind in find_system(n).model_class().kinds()]
                return f"It looks like {kind.noun}, which these models read: {', '.join(names)}."
    return None


def plan(
    name: str,
    preset: str,
    settings: Settings[Any],
    data: "Data | Surveyed",
    device: torch.device,
    *,
    with_test: bool = True,
) -> Job:
    model_class = find_system(name).model_class()
    if pretrained := find_pretrained(settings):
        settings = pretrained.suit(settings)
    if model_class.supervised and settings.data.balance is None:
        balance = "rare" if preset == "default" and model_class.repeats_rare else "none"
        settings = replace(settings, data=replace(settings.data, balance=balance))  # type: ignore[arg-type]
    if not isinstance(data, Surveyed):
        data = Surveyed.of(data, model_class, settings, with_test=with_test)
    checked, split, collection = data.checked, data.split, data.checked.collection
    settings = replace(settings, data=updated(settings.data, collection.settled))
    preprocessing = checked.survey.preprocessing(split.train)
    if pretrained:
        preprocessing = pretrained.suit_images(preprocessing)
    config, task = model_class.plan_task(settings.model, preprocessing, collection)
    if settings.data.positive and (len(task.classes) != 2 or task.preprocessing.multi_label):
        raise SettingError("--data.positive is for two classes, of which each item has one.")
    record = Record(
        *(name, preset, replace(settings, model=config), list(task.classes), task.preprocessing),
        *(collection.location, collection.fingerprint, split, package_versions(), checked.skipped),
    )
    model = build_within_memory(lambda: record.build_model(settings.backend), task.preprocessing)
    with seeded(settings.seed):
        model.check(len(split.train), settings.batch_size)
    load_pretrained(model, pretrained)
    if not settings.budget:
        steps = settings.recipe.default_steps(
            steps_per_epoch(len(split.train), settings.batch_size)
        )
        record = replace(record, settings=replace(record.settings, steps=steps))
    learned = data.before | checked.learned(split.exposures(chooses_weights=model.supervised))
    return replace(Job.load(record, model, collection, device), learned=learned)


def load_pretrained(model: Model, pretrained: Pretrained | None) -> None:
    """Give a model the weights that it starts from, if they come from elsewhere."""
    with seeded(0):
        if pretrained:
            model.start_from(pretrained.encoder())
        model.fetch()


def warn_of_faults(checked: Checked, *, of_labels: bool) -> None:
    if checked.unreadable:
        lines = [f"{name}: {reason}" for name, reason in checked.unreadable.items()]
        log.warning("Skipped %d that cannot be read:\n%s", len(checked.skipped), listed(lines))
    if of_labels and (conflicts := checked.conflicts):
        lines = [" and ".join(checked.names(members[:3])) for members in conflicts]
        log.warning("%d sets of copies have different labels:\n%s", len(lines), listed(lines, 3))
