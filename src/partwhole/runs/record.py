"""run.json: all that is needed to rebuild a run's model and to find its split again."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from platform import python_version
from typing import Any

from partwhole.data import Collection, Preprocessing, Split
from partwhole.data.checks import Checked, check_data
from partwhole.data.readers.images import PICTURES
from partwhole.datasets import Data, open_data
from partwhole.errors import RunError
from partwhole.models import find_system
from partwhole.models.base import Model, Task
from partwhole.ops import Backend
from partwhole.runs.migrations import FORMAT_VERSION, migrated, with_one_white
from partwhole.seeding import seeded
from partwhole.settings import Settings, updated


@dataclass(frozen=True)
class Record:
    model: str
    preset: str
    settings: Settings[Any]
    classes: list[str]
    preprocessing: Preprocessing
    location: str | None
    """The path or name of the data, or None if it was in memory."""
    fingerprint: str
    split: Split
    versions: dict[str, str]
    skipped: list[str]
    """The digests of the files that could not be read, and were left out."""

    def build_model(self, backend: Backend) -> Model:
        """The untrained model, with the initial weights that the seed gives."""
        model_class = find_system(self.model).model_class()
        task = Task(self.preprocessing, self.classes, backend, self.settings.data.positive)
        with seeded(self.settings.seed):
            return model_class(self.settings.model, task)

    def open(self, data: Data = None, reading: Mapping[str, Any] | None = None) -> Collection:
        """List `data`, or else the run's own, as training did but for the settings in `reading`."""
        settings = updated(self.settings.data, reading or {})
        found = open_data(
            self.location if data is None else data,
            type(self.preprocessing),
            settings,
            self.preprocessing.known(self.classes),
        )
        readable = found.without(set(map(bytes.fromhex, self.skipped))) if self.skipped else found
        if readable.fingerprint == self.fingerprint:
            return readable
        # Format 1 knew images only by their suffixes.
        rows = zip(found.items, found.digests, strict=True)
        unknown = {d for item, d in rows if Path(item.name).suffix.lower() not in PICTURES}
        if (pictures := found.without(unknown)).fingerprint == self.fingerprint:
            return pictures
        return readable if data is None else found

    def preprocessing_of_own(self, collection: Collection) -> Preprocessing:
        """For the data that it was made on, which was judged then."""
        is_unsplit = all(item.split == "train" for item in collection.items)
        is_older = self.split.ties is None and is_unsplit
        own = self.preprocessing.in_any_units()
        return with_one_white(own) if is_older else own

    def check(self, collection: Collection, reading: Mapping[str, Any] | None = None) -> Checked:
        """Survey some data as training did its own. Families are sought for older runs too."""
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
        system, split = find_system(document["model"]), migrated(document)["split"]
        kinds = {kind.noun: kind for kind in system.model_class().kinds()}
        kind = kinds[document.get("kind", next(iter(kinds)))]
        return cls(
            document["model"],
            document["preset"],
            updated(system.preset("default"), document["config"]),
            document["classes"],
            kind(**document["preprocessing"]),
            document["data"]["location"],
            document["data"]["fingerprint"],
            Split(
                split["count"],
                _from_ranges(split["validation"]),
                _from_ranges(split["test"]),
                tuple(_from_ranges(split.get("unused", ""))),
                None if split["ties"] is None else [*map(_from_ranges, split["ties"].split())],
                split["counts"],
            ),
            document["versions"],
            document["data"].get("skipped", []),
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
