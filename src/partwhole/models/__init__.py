"""The registry of models. Importing it, or a model's config, does not import torch."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, cast

from partwhole.errors import unknown
from partwhole.settings import Settings

if TYPE_CHECKING:
    from partwhole.data import Collection
    from partwhole.models.base import Model, Task


@dataclass(frozen=True)
class System:
    """A model that can be trained by name."""

    summary: str
    presets: Mapping[str, Settings[Any]]
    """One of them is "default"."""
    model: "type[Model] | str"
    """The class, or "module:Class" to import it only when it is needed."""
    baseline: str | None = None
    """For a capsule classifier, the ordinary model that `compare` holds it against."""
    variant: Callable[[Any], str | None] = lambda config: None
    """For an adapted config that needs another network, its "module:Class"."""

    def preset(self, name: str) -> Settings[Any]:
        if name.lower() not in self.presets:
            raise unknown("preset", name, self.presets)
        return self.presets[name.lower()]

    @property
    def needs_labels(self) -> bool:
        return self.model_class().tasks[0].needs_labels

    def task_for(self, config: Any, data: "Collection") -> "type[Task]":
        tasks = self.model_class().tasks
        return next((task for task in tasks if task.suits(config, data)), tasks[0])

    def model_class(self, config: Any = None) -> "type[Model]":
        model = (config and self.variant(config)) or self.model
        return pkgutil.resolve_name(model) if isinstance(model, str) else model


_systems: dict[str, System | str] = {
    "finder": "partwhole.models.finder:SYSTEM",
    "checker": "partwhole.models.checker:SYSTEM",
    "capsnet": "partwhole.models.capsnet:SYSTEM",
    "efficient-capsnet": "partwhole.models.efficient:SYSTEM",
    "matrix-capsnet": "partwhole.models.matrix:SYSTEM",
    "text-capsnet": "partwhole.models.text:CAPSULES",
    "text-cnn": "partwhole.models.text:BASELINE",
    "cnn": "partwhole.models.cnn:SYSTEM",
    "scae": "partwhole.models.scae:SCAE",
    "pcae": "partwhole.models.scae:PCAE",
    "ccae": "partwhole.models.scae:CCAE",
    "tae": "partwhole.models.tae:SYSTEM",
    "aet": "partwhole.models.aet:SYSTEM",
    "point2spatialcapsule": "partwhole.models.point2spatialcapsule:SYSTEM",
    "pointnet": "partwhole.models.pointnet:SYSTEM",
    "rotnet": "partwhole.models.rotnet:SYSTEM",
}


OWN = "nn.Module"
"""What a run calls a network that was passed from Python. It is no name to train by."""


def register(name: str, system: System) -> None:
    """Add a model. A package can do the same with an entry point in "partwhole.models"."""
    _systems[name.lower()] = system


def _known() -> dict[str, System | str]:
    return {point.name: point.value for point in entry_points(group="partwhole.models")} | _systems


def model_names() -> list[str]:
    return sorted(_known())


def find_system(name: str) -> System:
    if name == OWN:
        return cast(System, pkgutil.resolve_name("partwhole.models.own:SYSTEM"))
    if (system := _systems.get(name.lower()) or _known().get(name.lower())) is None:
        raise unknown("model", name, model_names())
    return pkgutil.resolve_name(system) if isinstance(system, str) else system
