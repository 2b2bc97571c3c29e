"""Text capsules: Zhao, Ye, Yang, Lei, Zhang and Zhao (2018), and their ordinary baseline."""

from dataclasses import dataclass, replace
from typing import Literal

from partwhole.bounds import AmountOrZero, Count, CountOrZero, Dropout
from partwhole.errors import SettingError
from partwhole.models import System
from partwhole.models.shared.configs import FINE_TUNING, is_named
from partwhole.optim import Recipe
from partwhole.settings import DataSettings, Settings

FAST = Recipe("adamw", usual_epochs=20)
ON_FEATURES = Recipe("adamw", pretrained="encoder", pretrained_rate=0, usual_epochs=15)


@dataclass(frozen=True)
class TextConfig:
    """The network."""

    of_scratch = ("embedding", "word_dropout", "recipe")

    encoder: str | None = None
    """A pretrained encoder, by its name on the Hugging Face Hub or its folder, or none to learn
    embeddings. auto takes intfloat/e5-small-v2 (133 MB), frozen, for texts in Latin letters."""
    encoder_rate: AmountOrZero | None = None
    """The share of the learning rate that the encoder gets. By default zero, which freezes it, or
    0.03 for an encoder that you name."""
    spans: Count | None = None
    """The encoder's tokens are averaged in at most so many spans. By default 48."""
    embedding: Count = 128
    """The width of learned embeddings."""
    ngrams: tuple[Count, ...] = (3,)
    """How many tokens a phrase has. Each number makes a branch."""
    filters: Count = 128
    """The channels of each branch's convolution."""
    dropout: Dropout | None = None
    """The share of the embeddings that training drops: by default 0.5, or 0.3 in fine-tuning.
    Half as much of the phrases is dropped."""
    word_dropout: Dropout = 0.2
    """The share of the tokens whose learned embedding training drops whole."""

    def __post_init__(self) -> None:
        if not self.ngrams:
            raise SettingError("ngrams needs at least one number.")

    @property
    def training(self) -> Recipe:
        if not is_named(self.encoder):
            return FAST
        rate = self.encoder_rate
        return replace(FINE_TUNING, pretrained_rate=rate) if rate else ON_FEATURES


@dataclass(frozen=True)
class TextCapsNetConfig(TextConfig):
    """The network."""

    primary_types: Count = 8
    """Primary capsules at each token."""
    primary_dim: Count = 8
    """Numbers in a primary capsule."""
    conv_types: CountOrZero = 0
    """Capsules at each token in a convolutional layer of width 3. Zero leaves it out."""
    class_dim: Count = 16
    """Numbers in a class capsule, and in a convolutional one."""
    routing: Literal["dynamic", "uniform"] = "dynamic"
    """uniform sends an equal share of each phrase to every class."""
    iterations: Count = 3
    """Rounds of dynamic routing."""
    leaky: bool = True
    """Let a phrase send some of itself to no class."""
    orphan: bool = True
    """Add a capsule that is no class, for the phrases that fit none."""
    amend: bool = True
    """Multiply each coupling by the presence of its phrase."""
    recipe: Literal["fast", "paper"] = "fast"
    """Decides normalisation, how votes share weights, and the optimiser."""

    @property
    def training(self) -> Recipe:
        return super().training if self.recipe == "fast" else FAST.by("adam", 0)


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
    "default": Settings(model=TextCapsNetConfig(encoder="auto"), batch_size=50),
    "paper": replace(_CAPSULE_A, model=replace(_CAPSULE_A.model, ngrams=(3, 4, 5))),
    "paper-a": _CAPSULE_A,
}
BASELINE_PRESETS = {"default": Settings(model=TextConfig(), batch_size=50)}

CAPSULES = System(
    "Classify texts with capsules of phrases.",
    PRESETS,
    "partwhole.models.text.capsules:TextCapsNet",
    baseline="text-cnn",
)
BASELINE = System(
    "Classify texts with a convolution and max pooling: the baseline.",
    BASELINE_PRESETS,
    "partwhole.models.text.baseline:TextCNN",
)
