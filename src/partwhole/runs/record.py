"""run.json: all that is needed to rebuild a run's model and to find its split again."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from itertools import groupby
from platform import python_version
from typing import Any

from torch import nn

from partwhole.data import Array, Collection, Kind, Split
from partwhole.data.checks import Checked, check_data
from partwhole.datasets import Data, open_data
from partwhole.errors import RunError
from partwhole.models import find_system
from partwhole.models.base import Model, Task
from partwhole.ops import Backend
from partwhole.runs.migrations import (
    FORMAT_VERSION,
    as_own_data_was_read,
    earlier_listings,
    migrate,
)
from partwhole.seeding import seeded
from partwhole.settings import DataSettings, Settings, updated


@dataclass(frozen=True)
class Record:
    model: str
    preset: str
    settings: Settings[Any]
    task: Task
    location: str | None
    """The path or name of the data, or None if it was in memory."""
    fingerprint: str
    split: Split
    versions: dict[str, str]
    skipped: list[str]
    """The digests of the files that could not be read, and were left out."""
    module: nn.Module | None = field(default=None, compare=False, repr=False)
    """The user's own network, which is never stored."""

    @property
    def classes(self) -> list[str]:
        return list(self.task.classes)

    @property
    def preprocessing(self) -> Kind:
        return self.task.kind

    @property
    def exposures(self) -> Array:
        """What the run knows of each item of its own data."""
        return self.split.exposures(chooses_weights=self.task.needs_labels)

    def build_model(self, backend: Backend) -> Model:
        """The untrained model, with the initial weights that the seed gives."""
        model_class = find_system(self.model).model_class(self.settings.model)
        own = [] if self.module is None else [self.module]
        with seeded(self.settings.seed):
            return model_class(self.settings.model, replace(self.task, backend=backend), *own)

    def open(self, data: Data = None, reading: Mapping[str, Any] | None = None) -> Collection:
        """List `data`, or else the run's own, as training did but for the settings in `reading`."""
        kind, settings = self.task.kind, updated(self.settings.data, reading or {})
        given = self.location if data is None else data

        def listed(settings: DataSettings) -> Collection:
            found = open_data(given, type(kind), settings, kind.known(self.classes))
            return self.task.usable(found, settings, self.classes)

        found = listed(settings)
        if (readable := self._readable(found)).fingerprint == self.fingerprint:
            return readable
        for earlier in earlier_listings(
            found, listed, settings, bool(self.location) and found.location == self.location
        ):
            if (own := self._readable(earlier)).fingerprint == self.fingerprint:
                return own
        return readable if data is None else found

    def _readable(self, found: Collection) -> Collection:
        return found.without(set(map(bytes.fromhex, self.skipped))) if self.skipped else found

    def task_on_own(self, collection: Collection) -> Task:
        """For the data that it was made on, whose units were judged then."""
        kind = as_own_data_was_read(self.task.kind.in_any_units(), self.split, collection)
        return replace(self.task, kind=kind)

    def check(self, collection: Collection, reading: Mapping[str, Any] | None = None) -> Checked:
        """Survey some data as training did its own. Families are sought if it could not."""
        settings = self.preprocessing.for_survey(updated(self.settings.data, reading or {}))
        settings = replace(settings, families=settings.families or self.split.ties is None)
        return check_data(collection, type(self.preprocessing), settings)

    def to_json(self) -> str:
        ties = self.split.ties
        document = {
            "format_version": FORMAT_VERSION,
            "model": self.model,
            "preset": self.preset,
            "config": asdict(self.settings),
            "classes": self.classes,
            "kind": self.preprocessing.noun,
            "preprocessing": self.preprocessing.stored(),
            "task": self.task.stored(),
            "data": {
                "location": self.location,
                "fingerprint": self.fingerprint,
                "skipped": self.skipped,
            },
            "split": {
                "count": self.split.count,
                "validation": _as_ranges(self.split.validation),
                "test": _as_ranges(self.split.test),
                "unused": _as_ranges(self.split.unused),
                "ties": None if ties is None else " ".join(map(_as_ranges, ties)),
                "counts": self.split.counts,
            },
            "versions": self.versions,
        }
        return json.dumps(document, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: bytes) -> "Record":
        document = json.loads(text)
        if (found := document["format_version"]) > FORMAT_VERSION:
            raise RunError(
                f"it has format {found}, and this partwhole reads up to {FORMAT_VERSION}. "
                "Upgrade partwhole"
            )
        model = (system := find_system(document["model"])).model_class()
        migrate(document, model.reads[0].noun, model.tasks[0].name())
        settings = updated(system.preset("default"), document["config"])
        kind = {kind.noun: kind for kind in model.reads}[document["kind"]](
            **document["preprocessing"]
        )
        task = {task.name(): task for task in model.tasks}[document["task"].pop("name")]
        data, split = document["data"], document["split"]
        validation, test, unused = (
            _from_ranges(split[n]) for n in ("validation", "test", "unused")
        )
        ties = None if split["ties"] is None else [*map(_from_ranges, split["ties"].split())]
        return cls(
            *(document["model"], document["preset"], settings),
            task(kind, document["classes"], positive=settings.data.positive, **document["task"]),
            *(data["location"], data["fingerprint"]),
            Split(split["count"], validation, test, tuple(unused), ties, split["counts"]),
            *(document["versions"], data["skipped"]),
        )


def package_versions() -> dict[str, str]:
    packages = ("partwhole", "torch", "numpy", "lightning-fabric", "pillow")
    return {"python": python_version()} | {name: version(name) for name in packages}


def _as_ranges(indices: Sequence[int]) -> str:
    """[3, 7, 8, 9] as "3,7-9"."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(indices), lambda p: p[1] - p[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _from_ranges(text: str) -> list[int]:
    ends = (run.split("-") for run in text.split(",") if run)
    return [index for end in ends for index in range(int(end[0]), int(end[-1]) + 1)]
