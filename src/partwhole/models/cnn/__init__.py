"""An ordinary convolutional network, to hold capsules against."""

from dataclasses import dataclass

from partwhole.errors import SettingError
from partwhole.models import System
from partwhole.settings import Settings, require_positive


@dataclass(frozen=True)
class CNNConfig:
    """The network."""

    stem: str | None = None
    """The convolutions, written as for capsnet. By default they are capsnet's own."""
    hidden: int | None = None
    """The width of the dense layer. By default it matches capsnet's number of parameters."""
    dropout: float = 0.2
    """The share of the dense layer's inputs that training drops."""

    def __post_init__(self) -> None:
        require_positive(self, "hidden")
        if not 0 <= self.dropout < 1:
            raise SettingError(f"dropout must be from 0 to below 1, but is {self.dropout}.")


SYSTEM = System(
    "Classify images with an ordinary network of capsnet's size: the baseline.",
    {"default": Settings(model=CNNConfig())},
    "partwhole.models.cnn.model:CNN",
)
