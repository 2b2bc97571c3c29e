"""Pages and the model card."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

from partwhole.data import Split
from partwhole.models.base import Model, count_parameters
from partwhole.settings import Settings


@dataclass(frozen=True)
class Subject:
    """The run that they tell of."""

    name: str
    preset: str
    settings: Settings[Any]
    location: str | None
    split: Split
    versions: Mapping[str, str]
    model: Model
    step: int | None
    """That which the weights are from."""
    history: Sequence[Mapping[str, float]]

    @property
    def title(self) -> str:
        return f"{self.name} on {PureWindowsPath(self.location or 'data in memory').name}"

    @property
    def parameters(self) -> int:
        return count_parameters(self.model)
