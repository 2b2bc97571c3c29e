"""The settings and presets of the text models."""

from dataclasses import dataclass, replace
from typing import Literal

from partwhole.errors import SettingError
from partwhole.settings import DataSettings, Settings, require_dropout, require_positive


@dataclass(frozen=True)
class TextConfig:
    """The network."""

    encoder: str | None = None
    """A pretrained encoder, by its name on the Hugging Face Hub or its folder, such as
    sentence-transformers/all-MiniLM-L6-v2. By default embeddings are learned."""
    encoder_rate: float = 0.03
    """The share of the learning rate that the encoder gets. Zero freezes it."""
    embedding: int = 128
    """The width of learned embeddings."""
    ngrams: tuple[int, ...] = (3,)
    """How many tokens a phrase has. Each number makes a branch."""
    filters: int = 128
    """The channels of each branch's convolution."""
    dropout: float = 0.5
    """The share of the embeddings that training drops. Half as much of the phrases is dropped."""
    word_dropout: float = 0.2
    """The share of the tokens whose learned embedding training drops whole."""

    def __post_init__(self) -> None:
        require_positive(self, "embedding", "ngrams", "filters")
        require_positive(self, "encoder_rate", or_zero=True)
        require_dropout(self.dropout)
        require_dropout(self.word_dropout)
        if not self.ngrams:
            raise SettingError("ngrams needs at least one number.")


@dataclass(frozen=True)
class TextCapsNetConfig(TextConfig):
    """The network."""

    primary_types: int = 8
    """Primary capsules at each token."""
    primary_dim: int = 8
    """Numbers in a primary capsule."""
    conv_types: int = 0
    """Capsules at each token in a convolutional layer of width 3. Zero leaves it out."""
    class_dim: int = 16
    """Numbers in a class capsule, and in a convolutional one."""
    routing: Literal["dynamic", "uniform"] = "dynamic"
    """uniform sends an equal share of each phrase to every class."""
    iterations: int = 3
    """Rounds of dynamic routing."""
    leaky: bool = True
    """Let a phrase send some of itself to no class."""
    orphan: bool = True
    """Add a capsule that is no class, for the phrases that fit none."""
    amend: bool = True
    """Multiply each coupling by the presence of its phrase."""
    recipe: Literal["fast", "paper"] = "fast"
    """Decides normalisation, how votes share weights, and the optimiser."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "primary_types", "primary_dim", "class_dim", "iterations")
        require_positive(self, "conv_types", or_zero=True)


_CAPSULE_A = Settings(
    model=TextCapsNetConfig(
        embedding=300,
        filters=32,
        dropout=0,
        word_dropout=0,
        primary_types=32,
        primary_dim=16,
        conv_types=16,
        recipe="paper",
    ),
    data=DataSettings(length=200),
    epochs=20,
    batch_size=25,
    lr=1e-3,
)

PRESETS = {
    "default": Settings(model=TextCapsNetConfig(), batch_size=50),
    "paper": replace(_CAPSULE_A, model=replace(_CAPSULE_A.model, ngrams=(3, 4, 5))),
    "paper-a": _CAPSULE_A,
}
BASELINE_PRESETS = {"default": Settings(model=TextConfig(), batch_size=50)}
