"""The checker: each part is compared with what good pieces have at its place."""

import math
from dataclasses import dataclass

from partwhole.bounds import Amount, Count, Rate
from partwhole.errors import SettingError
from partwhole.models import System
from partwhole.models.finder import FinderConfig
from partwhole.optim import Recipe
from partwhole.settings import Settings


@dataclass(frozen=True)
class CheckerConfig:
    """What is checked, and how strictly. Those left unset follow the good pictures."""

    false_alarms: Rate = 0.05
    """The share of good pieces that may be flagged."""
    ignore: str | None = None
    """A mask that is white over what may vary, drawn to fit the first good picture by name."""
    straighten: bool | None = None
    """Find the object's pose first. By default, if the good pieces lie in different ways."""
    detail: Amount = 1.0
    """How finely to look. At 1 a square picture has 22 parts across. Time grows as the square."""
    examples: Count = 128
    """The most good pictures that the run keeps, to compare with."""
    encoder: str = "facebook/dinov2-small"
    """The DINOv2 that tells what a part is: its name on the Hugging Face Hub, or a folder."""
    layers: Count = 9
    """How many of its layers are used."""
    surface_encoder: str = "microsoft/resnet-18"
    """The ResNet that tells a part's colour and texture, given in the same way."""
    architecture: tuple[Count, ...] | None = None
    """The sizes of the two, which are read from them."""
    cells: tuple[Count, ...] | None = None
    """The rows and columns of parts, in place of what `detail` gives."""
    finder: FinderConfig = FinderConfig(scales=(1, 1), rigid=True)  # noqa: RUF009

    def __post_init__(self) -> None:
        if not 0.2 <= self.detail <= 3:
            raise SettingError(f"detail must be from 0.2 to 3, but is {self.detail:g}.")
        if not 2 <= self.examples <= 512:
            raise SettingError(f"examples must be from 2 to 512, but is {self.examples:,}.")
        if self.cells and (
            len(self.cells) != 2 or min(self.cells) < 2 or math.prod(self.cells) > 5000
        ):
            raise SettingError(
                f"cells is 2 or more rows and columns, up to 5,000 in all, not {self.cells}."
            )

    @property
    def training(self) -> Recipe:
        """Only the finder takes steps, and one object needs fewer than several do."""
        finder = self.finder.training
        return Recipe(
            schedule=finder.schedule,
            muon_layers=finder.muon_layers,
            least_steps=250,
            most_steps=250,
        )


SYSTEM = System(
    "Learn from good pieces alone, and mark what is bent, missing or out of place.",
    {"default": Settings(model=CheckerConfig(), lr=1e-2, batch_size=8)},
    "partwhole.models.checker.model:Checker",
)
