"""A run's settings, and laying the user's values over a preset."""

import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, is_dataclass, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Generic, Literal, Self, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec

from partwhole.bounds import IN_WORDS, Amount, Chance, Count, CountOrZero, Rate
from partwhole.errors import SettingError, unknown
from partwhole.optim import Recipe

BUDGETS = ("epochs", "steps", "minutes")
BACKSLASHES = "Write a path with / or in 'single quotes', where a backslash stays itself."

Augment = Literal["none", "nudge", "shift", "warp", "strong", "photo", "place", "turn"]
Config = TypeVar("Config")


@dataclass(frozen=True, kw_only=True)
class InputReading:
    """The data settings that a run's inputs may need changed."""

    layout: Literal["folders", "tables", "names", "wide", "long"] | None = None
    """Whether a folder's classes come from its folders, its tables or its files' names. Or whether
    a table has a signal on each row (wide), or one moment (long)."""
    table: str | None = None
    """Which of a folder's tables to read, or which sheet of a workbook."""
    folder: str | None = None
    """Which folder holds a table's files, where several have files of those names."""
    path_column: str | None = None
    """The column of a table that holds the files, if its name is not a usual one."""
    text_column: str | None = None
    """The column that holds the texts."""
    step_columns: tuple[str, ...] | None = None
    """The columns that hold a signal: names, numbers from 1, ranges such as t0:t99, or all."""
    window: Count | None = None
    """How many rows of a log make one signal."""
    encoding: str | None = None
    """The encoding of a table or of text files, if it is not UTF-8: cp1252, say, or utf-16."""
    any_units: bool = False
    """Take measurements whose values are far larger or smaller than those of the training split."""


@dataclass(frozen=True, kw_only=True)
class Reading(InputReading):
    """Those that other labelled data than a run's own may need changed."""

    class_depth: Count | None = None
    """How many levels of folders name a class. Deeper folders are groups that splits keep whole."""
    label_column: str | None = None
    """The column that holds the labels: a name, a number from 1, last, or none. For a column of
    zeros and ones for each class, a range such as cat:dog."""
    split_column: str | None = None
    """The column that says train, val or test, or none."""
    group_column: str | None = None
    """The column, such as a patient's number, whose groups splits keep whole."""
    label_separator: str | None = None
    """The marks that part several labels in a cell, such as , or space or none. By default ; and |,
    and a comma or a space where the labels show that it does."""
    missing_labels: tuple[str, ...] | None = None
    """The labels that stand for no class, or none. By default NA and the like in a table, and -1 or
    unknown in a held-out split."""
    label_case: Literal["keep", "fold"] | None = None
    """Whether labels that differ only in letter case are different classes (keep), or one."""
    skip_bad: bool = False
    """Leave out the files that cannot be read, and count them, instead of stopping."""
    skip_unknown: bool = False
    """The same for the held-out items of a class that training does not have."""


INPUT_READING = tuple(vars(InputReading()))
READING = tuple(vars(Reading()))


@dataclass(frozen=True)
class DataSettings(Reading):
    """How the data is read."""

    kind: str | None = None
    """What the items are, where the model reads several kinds: images, signals, texts, shapes or
    points. By default their shapes tell."""
    size: tuple[Count, ...] | None = None
    """Resize images to one side, or to a height and a width. By default they keep their size,
    or their proportions when they are large."""
    length: Count | None = None
    """Stretch signals to so many steps, by default their usual number. Or read so many tokens of
    each text, by default 512."""
    augment: Augment | None = None
    """How training items are varied. By default this follows their content."""
    points: Count | None = None
    """How many points each 3-D shape is sampled to. By default 1,024."""
    up: Literal["x", "y", "z"] | None = None
    """The axis that points up in the shape files. By default z."""
    normals: bool = False
    """Give the model each point's normal too."""
    alpha: bool = False
    """Keep the transparency of images, as a fourth channel."""
    ink: bool = False
    """Read images as ink on a plain ground, so that dark on light is the same as light on dark."""
    positive: str | None = None
    """Of two classes, the one that sensitivity is about. By default yes, 1 or the like."""
    balance: Literal["none", "rare"] | None = None
    """Whether training repeats the items of rare classes. The default does, but for texts."""
    families: bool = True
    """Keep files on one side of a split if their names and content show one specimen or video."""
    keep_masks: bool = False
    """Read the masks that lie beside pictures as pictures too."""

    def __post_init__(self) -> None:
        if self.length is not None and self.length > 65_536:
            raise SettingError(f"length must be at most 65,536, but is {self.length:,}.")
        if self.points is not None and not 2 <= self.points <= 65_536:
            raise SettingError(f"points must be from 2 to 65,536, but is {self.points:,}.")
        if self.size is not None and not (len(self.size) in (1, 2) and max(self.size) <= 4096):
            raise SettingError(
                f"size is a side, or a height and a width, of at most 4096, but is {self.size}."
            )


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What one search may ask differently from its run."""

    threshold: Chance | None = None
    """The least score of an object. By default, the one that training chose."""
    scales: tuple[Amount, Amount] | None = None
    """The least and greatest size of an object, as a share of its example's."""
    format: Literal["coco", "yolo-obb"] | None = None
    """Write labels for a detector, with copies of the images, instead of drawn pictures."""


@dataclass(frozen=True, kw_only=True)
class Checking:
    """What one use of a checker may ask differently from its run."""

    false_alarms: Rate | None = None
    """For a checker, the share of good pieces that may be flagged. By default, as in training."""


def require_scales(scales: tuple[float, ...]) -> None:
    if len(scales) != 2 or not 0.2 <= scales[0] <= scales[1] <= 20:
        raise SettingError(
            "scales are LOW and HIGH, in that order and from 0.2 to 20, but are "
            f"{' '.join(f'{scale:g}' for scale in scales)}."
        )


@dataclass(frozen=True, kw_only=True)
class Budget:
    """How long to train. Give at most one."""

    epochs: Amount | None = None
    """Train for this many passes over the data."""
    steps: Count | None = None
    """Train for this many batches."""
    minutes: Amount | None = None
    """Train for this long, validation included."""

    def __post_init__(self) -> None:
        if len(self.budget) > 1:
            raise SettingError(f"Give one budget, not {' and '.join(self.budget)}.")

    @property
    def budget(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in BUDGETS if getattr(self, name) is not None}

    @property
    def told_budget(self) -> str:
        """Such as "1 minute" or "1,200 steps"."""
        ((unit, amount),) = self.budget.items()
        return f"{amount:,.10g} {unit.removesuffix('s') if amount == 1 else unit}"


@dataclass(frozen=True, kw_only=True)
class Training(Budget):
    """The settings that every model has."""

    data: DataSettings = field(default_factory=DataSettings)
    batch_size: Count = 64
    """Items in each step."""
    lr: Amount = 3e-3
    """The peak learning rate."""
    seed: CountOrZero = 0
    """Decides the split, the initial weights and all other randomness."""
    device: str = "auto"
    """cpu, cuda, cuda:N or mps. auto takes a CUDA GPU if there is one."""
    devices: Count = 1
    """How many processes share each batch: one for each GPU, or several on a CPU."""
    accumulate: Count = 1
    """Take each batch in this many pieces, one after another, to save memory."""
    precision: Literal["32-true", "bf16-mixed", "16-mixed"] = "32-true"
    """The floating-point type to train in."""
    backend: Literal["auto", "reference", "fused", "triton"] = "auto"
    """C++ kernels (fused), plain PyTorch (reference), the better of those (auto), or on a GPU,
    the unmeasured Triton kernels."""
    log_every: Count = 50
    """Steps between the lines of metrics.jsonl."""
    tensorboard: bool = False
    """Also log to the run's folder tensorboard."""


@dataclass(frozen=True, kw_only=True)
class Settings(Training, Generic[Config]):
    """Everything that decides a run. A preset is one of these."""

    model: Config
    recipe: Recipe = None  # type: ignore[assignment]
    """How it is trained. By default as the config's `training` says, or else in the usual way."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.recipe is None:
            object.__setattr__(self, "recipe", _recipe_of(self.model))

    def with_model(self, model: Config) -> Self:
        """The recipe changes wherever the new config asks for another than the old one did."""
        before, after = (vars(_recipe_of(config)) for config in (self.model, model))
        changed = {name: value for name, value in after.items() if value != before[name]}
        return replace(self, model=model, recipe=replace(self.recipe, **changed))


def _recipe_of(config: object) -> Recipe:
    return recipe if isinstance(recipe := getattr(config, "training", None), Recipe) else Recipe()


def updated(config: Config, values: Mapping[str, Any], prefix: str = "") -> Config:
    """A copy of a dataclass with `values` checked and applied, through nested ones too.

    Keys may use hyphens or underscores, in any letter case. A budget replaces the earlier one.
    """
    types = get_type_hints(type(config), include_extras=True)
    names = list(vars(config))
    changes: dict[str, Any] = {}
    for key, value in sorted(values.items(), key=lambda pair: pair[0].lower() != "model"):
        name = key.lower().replace("-", "_")
        if name not in names:
            raise unknown("setting", prefix + key, [prefix + n for n in setting_names(config)])
        if name in changes:
            raise SettingError(f"{prefix}{name} is given twice. Remove one.")
        if not is_dataclass(current := getattr(config, name)):
            changes[name] = _converted(value, types[name], prefix + name)
        elif isinstance(value, Mapping):
            changes[name] = updated(current, value, f"{prefix}{name}.")
        else:
            inner = f"model.{name}"
            hint = f" Did you mean {inner!r}?" * (inner in setting_names(config))
            raise SettingError(
                f"{prefix}{name} must be a table of settings, but is {value!r}.{hint}"
            )
        if name == "model" and isinstance(config, Settings):
            config = config.with_model(changes[name])
    if isinstance(config, Budget) and any(changes.get(name) is not None for name in BUDGETS):
        changes = dict.fromkeys(BUDGETS) | changes
    return type(config)(**vars(config) | changes)


def setting_names(config: Any) -> dict[str, Any]:
    """The dotted name of every setting in a dataclass, with its value."""
    flat: dict[str, Any] = {}
    for name, value in vars(config).items():
        if is_dataclass(value):
            flat |= {f"{name}.{inner}": leaf for inner, leaf in setting_names(value).items()}
        else:
            flat[name] = value
    return flat


def _converted(value: Any, hint: Any, name: str) -> Any:
    """As people type it: in any letter case, one value for several, and numbers in quotes."""
    origin, arguments = get_origin(hint), get_args(hint)
    value = value.tolist() if hasattr(value, "tolist") else value  # From NumPy or torch.
    if origin in (Union, UnionType):
        words = {word for own in arguments if get_origin(own) is Literal for word in get_args(own)}
        if isinstance(value, str) and value.strip().lower() in words:
            return value.strip().lower()
        hint = next(own for own in arguments if own is not NoneType)
        return None if value is None and NoneType in arguments else _converted(value, hint, name)
    if origin is Literal:
        if str(value).lower() not in arguments:
            raise unknown(name, str(value), arguments)
        return str(value).lower()
    if origin is tuple:
        several = value if isinstance(value, list | tuple) else [value]
        return tuple(_converted(one, arguments[0], name) for one in several)
    if hint is str and re.search("[\b\t\n\f\r]", str(value)):
        raise SettingError(f"{name} is {value!r}. {BACKSLASHES}")
    if hint is not str and isinstance(value, str):
        value = re.sub(r"^(-?)\.", r"\g<1>0.", value.strip())
    with suppress(msgspec.ValidationError):
        return msgspec.convert(str(value) if isinstance(value, Path) else value, hint, strict=False)
    raise SettingError(f"{name} must be {IN_WORDS.get(hint, hint)}, but is {value!r}.")


def read_config(path: Path) -> dict[str, Any]:
    """The settings in a TOML file."""
    try:
        text = path.read_text(encoding="utf-8-sig").replace("\xa0", " ")
        # TOML has only lower-case booleans and straight quotes, which people and editors forget.
        text = re.sub(r"(?im)(=\s*)(true|false)(?=\s*(#.*)?$)", lambda m: m[0].lower(), text)
        return tomllib.loads(re.sub(r"(?m)(=\s*)[“”](.*)[“”]", r'\1"\2"', text))
    except OSError as error:
        raise SettingError(f"Cannot read the config {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise SettingError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        hint = f"\n{BACKSLASHES}" if "\\" in text else ""
        raise SettingError(f"{path} is not valid TOML: {error}.{hint}") from error
