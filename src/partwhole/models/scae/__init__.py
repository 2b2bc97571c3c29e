"""SCAE: "Stacked Capsule Autoencoders", Kosiorek, Sabour, Teh and Hinton (2019)."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from partwhole.bounds import Amount, AmountOrZero, Count, CountOrZero
from partwhole.errors import SettingError
from partwhole.models import System
from partwhole.models.shared.configs import EncoderConfig, is_named
from partwhole.optim import Recipe, Schedule
from partwhole.settings import DataSettings, Settings

FOR_PARTS = Recipe(
    weight_decay=0,
    schedule=Schedule(warmup=50, decline=3),
    clip=200,
    muon_layers=("conv", "linear"),
    boosted=("decoder.logits", "decoder.alpha"),
    usual_epochs=40,
    least_steps=600,
    most_steps=8000,
)
ON_FEATURES = replace(
    FOR_PARTS, optimizer="adamw", boosted=("templates",), usual_epochs=10, most_steps=2000
)
FOR_POINTS = Recipe(
    weight_decay=0.01, clip=10, muon_layers=("linear",), least_steps=10_000, most_steps=10_000
)


@dataclass(frozen=True)
class PartConfig:
    """The network."""

    clusters: Count | Literal["auto"] = 10
    """How many kinds of image to look for. auto counts them, up to 30."""
    parts: Count | None = None
    """Part capsules, each with a template. By default 16, or 32 on an encoder."""
    template_size: Count | None = None
    """A template's side, in texels. By default 11, or 14 for colour."""
    part_features: Count = 16
    """Numbers that a part carries besides its pose and presence."""
    margin: CountOrZero = 2
    """Pixels added on each side of an image to make the canvas. Training shifts it within them."""
    stem: str | None = None
    """The encoder's convolutions, written as for capsnet. By default they follow the canvas."""
    pixel_std: Amount = 0.25
    """The deviation of each component of the pixel mixture."""
    sobel: bool | None = None
    """Reconstruct edges instead of pixels. By default only the published recipes do, for colour."""
    coupled: bool = False
    """Mix templates by their brightness instead of by learned alpha maps."""
    image_weight: AmountOrZero | None = None
    """The weight of the image likelihood. By default 1, scaled to a canvas of 1,024 values."""
    recipe: Literal["fast", "paper", "official"] = "fast"
    """Decides the form of each layer, the initial weights and the optimiser."""

    @property
    def training(self) -> Recipe:
        return FOR_PARTS if self.recipe == "fast" else FOR_PARTS.by("rmsprop", 0)


@dataclass(frozen=True)
class StackConfig(EncoderConfig, PartConfig):
    """The network."""

    of_scratch = (
        "template_size",
        "part_features",
        "margin",
        "stem",
        "pixel_std",
        "sobel",
        "coupled",
        "masking",
        "recipe",
    )

    objects: Count | None = None
    """Object capsules. By default 3.2 for each cluster, and at least 32."""
    masking: Literal["log", "official"] = "log"
    """How presence enters attention. With official, only the most present part is seen."""
    part_weight: AmountOrZero = 1.0
    """The weight of the parts' likelihood under the objects' votes."""
    deformation_weight: AmountOrZero = 10.0
    """The weight that keeps objects rigid."""
    sparsity_weights: tuple[AmountOrZero, ...] = (2.0, 0.35, 0.7, 0.2)
    """Prior within and between examples, then posterior within and between."""
    agreement_weight: AmountOrZero = 400.0
    """The weight of the agreement loss, which the paper does not have."""
    temperature: Amount = 0.5
    """Its temperature. A lower one splits kinds of image into finer styles."""
    neighbours: CountOrZero | None = None
    """Agree with one of this many nearest images: by default 5, or 30 on an encoder. With 0, only
    with a warped copy."""
    refresh: tuple[Amount, ...] = ()
    """Shares of the budget at which neighbours are found again, from pixels and presences."""

    def __post_init__(self) -> None:
        if len(self.sparsity_weights) != 4:
            raise SettingError(f"sparsity-weights takes 4 numbers, not {self.sparsity_weights}.")

    @property
    def training(self) -> Recipe:
        return ON_FEATURES if is_named(self.encoder) else super().training


@dataclass(frozen=True)
class ConstellationConfig:
    """The network."""

    objects: Count = 3
    """Object capsules: the most shapes that a set can hold."""
    votes: Count = 4
    """The most points in a shape."""
    width: Count = 64
    """The width of the Set Transformer."""
    layers: Count = 3
    """Its depth."""
    deformation_weight: AmountOrZero = 10.0
    """The weight that keeps objects rigid."""
    lone_weight: AmountOrZero = 1.0
    """The weight against capsules that explain a single point."""
    collages: AmountOrZero = 0.9
    """The share of steps that train on small sets laid over each other. The paper has none."""
    attempts: Count = 8
    """Parse each set turned this many ways, and keep the likeliest parse."""
    recipe: Literal["fast", "official"] = "fast"
    """Decides the form of each layer, the initial weights and the optimiser."""

    def __post_init__(self) -> None:
        if self.width % 4:
            raise SettingError(f"width must divide among 4 heads, but is {self.width}.")

    @property
    def training(self) -> Recipe:
        return FOR_POINTS if self.recipe == "fast" else FOR_POINTS.by("rmsprop", 0)


def _published(model: Any) -> Settings[Any]:
    data = DataSettings(augment="none")
    return Settings(model=model, data=data, steps=300_000, batch_size=128, lr=3e-5)


_OFFICIAL_PARTS = PartConfig(
    parts=40,
    margin=6,
    stem="3/2x128,3/2x128,3x128,3x128",
    pixel_std=1.0,
    image_weight=1.0,
    recipe="official",
)
_PAPER_PARTS = replace(_OFFICIAL_PARTS, parts=24, recipe="paper")
_NO_ADDITIONS: dict[str, Any] = {"agreement_weight": 0.0, "neighbours": 0}

PCAE_PRESETS = {
    "default": Settings(model=PartConfig(), data=DataSettings(augment="none"), lr=2e-3),
    "paper": _published(_PAPER_PARTS),
    "official": _published(_OFFICIAL_PARTS),
}

SCAE_PRESETS = {
    "default": Settings(model=StackConfig(), data=DataSettings(augment="strong"), lr=2e-3),
    "paper": _published(
        StackConfig(
            **vars(_PAPER_PARTS), objects=24, sparsity_weights=(1, 1, 10, 10), **_NO_ADDITIONS
        )
    ),
    "official": _published(
        StackConfig(**vars(_OFFICIAL_PARTS), objects=32, masking="official", **_NO_ADDITIONS)
    ),
}

_PUBLISHED_CCAE = Settings(
    model=ConstellationConfig(
        width=128, layers=4, lone_weight=10, collages=0, attempts=1, recipe="official"
    ),
    steps=300_000,
    batch_size=32,
    lr=1e-4,
)
CCAE_PRESETS = {
    "default": Settings(model=ConstellationConfig(), lr=4e-3),
    "paper": _PUBLISHED_CCAE,
    "official": _PUBLISHED_CCAE,
}

ON_PHOTOS = "partwhole.models.scae.photos:PhotoStack"
SCAE = System(
    "Find parts, objects and clusters in images, without labels.",
    SCAE_PRESETS,
    "partwhole.models.scae.stack:StackedAutoencoder",
    variant=lambda config: ON_PHOTOS if is_named(config.encoder) else None,
)
PCAE = System(
    "Find parts in images, without labels: the lower half of scae.",
    PCAE_PRESETS,
    "partwhole.models.scae.parts:PartAutoencoder",
)
CCAE = System(
    "Group 2-D points into constellations, without labels.",
    CCAE_PRESETS,
    "partwhole.models.scae.constellations:ConstellationAutoencoder",
)
