"""The finder: parts with real frames vote for the frames of their wholes."""

from dataclasses import dataclass

from partwhole.bounds import Amount, Count
from partwhole.errors import SettingError
from partwhole.models import System
from partwhole.optim import Recipe, Schedule
from partwhole.settings import Settings, require_scales


@dataclass(frozen=True)
class FinderConfig:
    """What is looked for, and the networks. Those left unset follow the examples."""

    scales: tuple[Amount, Amount] = (0.8, 1.25)
    """The least and the greatest size of an object, as a share of its example's."""
    mirror: bool = False
    """Find mirror images too. Without this they are other objects."""
    colour: bool | None = None
    """Look at colour. By default, if the examples have any to speak of."""
    rigid: bool | None = None
    """Whether a class has one shape, as screws have and handwriting has not. Then poses are fitted
    to the examples' edges."""
    detail: Amount = 1.0
    """How finely to look. At 1 an object is about 32 pixels across. Time grows as the square."""
    window: tuple[Count, ...] | None = None
    """The rows and columns in which a straightened object is judged."""
    width: Count | None = None
    """Of the network that votes."""
    filters: Count | None = None
    """In the first convolution of the network that judges."""
    scenes: Count | None = None
    """The fewest made-up scenes in a step, however few the examples are."""

    def __post_init__(self) -> None:
        require_scales(self.scales)
        if not 0.5 <= self.detail <= 4:
            raise SettingError(f"detail must be from 0.5 to 4, but is {self.detail:g}.")
        if self.window and (len(self.window) != 2 or min(self.window) < 8):
            raise SettingError(f"window is rows and columns, of 8 or more, but is {self.window}.")

    @property
    def training(self) -> Recipe:
        return Recipe(
            schedule=Schedule(warmup=10, decline=1.3),
            muon_layers=("conv", "linear"),
            usual_epochs=500,
            least_steps=500,
            most_steps=4000,
        )


SYSTEM = System(
    "Find, count and pose objects at any angle, from a few crops of each.",
    {"default": Settings(model=FinderConfig(), lr=1e-2)},
    "partwhole.models.finder.model:Finder",
)
