"""Transforming auto-encoders: Hinton, Krizhevsky and Wang (2011)."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from partwhole.bounds import AmountOrZero, Count, CountOrZero
from partwhole.errors import SettingError
from partwhole.models import System
from partwhole.optim import Recipe
from partwhole.settings import DataSettings, Settings

FAST = Recipe("adamw", least_steps=10_000, most_steps=10_000)


@dataclass(frozen=True)
class TAEConfig:
    """The network. Sizes that are not given follow the transform and the recipe."""

    transform: str = "shift"
    """The family: shift, affine, lighting, viewpoint, or any other whose members are matrices."""
    capsules: Count | None = None
    """How many capsules see the whole image. On a grid, the image size decides it."""
    recognition: tuple[Count, ...] | None = None
    """The widths of each capsule's recognition layers."""
    generation: tuple[Count, ...] | None = None
    """The widths of its generation layers."""
    field: CountOrZero | None = None
    """The side of the patch that a capsule on a grid sees. Zero means no grid."""
    stride: Count = 3
    """The spacing of that grid."""
    reach: Count = 22
    """The side of the patch that a capsule on the grid draws."""
    output: Literal["linear", "sigmoid"] | None = None
    """The sum of the capsules as it is, under squared error, or a sigmoid under cross-entropy."""
    pose_weight: AmountOrZero = 0.0
    """The weight of a direct loss on poses. It shows the target to recognition and trains the very
    thing that pose_r2 measures, so it is off, and no part of the method."""
    recipe: Literal["fast", "paper"] = "fast"
    """Decides the nonlinearity, the initial weights, the shifts and the optimiser."""

    def __post_init__(self) -> None:
        if () in (self.recognition, self.generation):
            raise SettingError("recognition and generation need at least one layer each.")
        if self.field and self.reach < self.field:
            raise SettingError(
                f"reach must be at least the field, {self.field}, but is {self.reach}."
            )

    @property
    def training(self) -> Recipe:
        return FAST if self.recipe == "fast" else FAST.by("adamw", 0)

    def sized(self) -> "TAEConfig":
        """With every size filled in. Other families take those of affine."""
        variants = SIZES[self.recipe]
        sizes = variants.get(self.transform.lower(), variants["affine"])
        names = "capsules", "recognition", "generation", "field", "output"
        unset = {n: size for n, size in zip(names, sizes, strict=True) if getattr(self, n) is None}
        return replace(self, transform=self.transform.lower(), **unset)


SIZES: dict[str, dict[str, tuple[Any, ...]]] = {
    "fast": {
        "shift": (15, (48, 32), (40, 40), 0, "linear"),
        "affine": (15, (60, 40), (40,), 0, "linear"),
        "lighting": (30, (20,), (20,), 0, "linear"),
        "viewpoint": (15, (60, 40), (40, 40), 0, "sigmoid"),
    },
    "paper": {
        "shift": (30, (10,), (20,), 0, "sigmoid"),
        "affine": (25, (40,), (40,), 0, "sigmoid"),
        "lighting": (30, (10,), (20,), 0, "linear"),
        "viewpoint": (None, (32, 64), (128,), 11, "linear"),
    },
}

_UNVARIED = DataSettings(augment="none")

PRESETS = {
    "default": Settings(model=TAEConfig(), data=_UNVARIED, batch_size=100),
    "paper": Settings(
        model=TAEConfig(recipe="paper"), data=_UNVARIED, epochs=100, batch_size=100, lr=1e-3
    ),
}

SYSTEM = System(
    "Learn poses without labels, by redrawing images after a known transformation.",
    PRESETS,
    "partwhole.models.tae.model:TransformingAutoencoder",
)
