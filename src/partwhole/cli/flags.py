"""Each command's arguments, and parsing them."""

import argparse
from dataclasses import dataclass, field, is_dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_type_hints

import tyro
from tyro.conf import FlagCreatePairsOff, Positional, arg

from partwhole.cli import COMMANDS
from partwhole.errors import SettingError, nearest
from partwhole.settings import (
    INPUT_READING,
    READING,
    Budget,
    Checking,
    DataSettings,
    Finding,
    InputReading,
    Reading,
    Training,
)

Arguments = TypeVar("Arguments")

RunPath = Annotated[
    Positional[str],
    arg(
        metavar="RUN",
        help="The run's folder, a bundled run such as capsnet-mnist, or hf://OWNER/NAME.",
    ),
]
Json = Annotated[FlagCreatePairsOff[bool], arg(help="Print only JSON.")]
NoReport = Annotated[FlagCreatePairsOff[bool], arg(help="Do not write report.html.")]
Device = Annotated[str, arg(help="cpu, cuda, cuda:N or mps.")]


@dataclass(frozen=True)
class Train(Training):
    name: Annotated[Positional[str], arg(metavar="MODEL")]
    """The model to train."""
    source: Annotated[Positional[str], arg(metavar="DATA")]
    """A folder, a table, an .npz file, or a name such as mnist-mini."""
    out: Path | None = None
    """The run's folder. By default, a new one in runs/."""
    preset: str = "default"
    """The settings to start from: default, or a published recipe such as paper."""
    config: Path | None = None
    """A TOML file of settings, laid over the preset. Flags are laid over it."""
    no_report: NoReport = False


@dataclass(frozen=True)
class Resume(Budget):
    run: Annotated[Positional[Path], arg(metavar="RUN", help="The run's folder.")]
    data: str | None = None
    """Where the run's data is, if it has moved."""
    devices: int | None = None
    """How many processes go on. By default, as before."""
    no_report: NoReport = False


@dataclass(frozen=True)
class Evaluate(Reading):
    run: RunPath
    data: Annotated[Positional[str | None], arg(metavar="DATA")] = None
    """The data to score on. By default, the held-out split of the run's own. It is read as in
    training, but for the flags that are given."""
    probe: str | None = None
    """Score the frozen features instead: linear, knn, 1fc, 2fc, 3fc, conv, alexnet-linear,
    alexnet-linear-average or alexnet-nonlinear."""
    layer: str | None = None
    """The layer that a probe reads, such as embedding, conv3 or block2."""
    epochs: float | None = None
    """How long a probe trains its head. By default 10, and at least 200 steps."""
    equivariance: FlagCreatePairsOff[bool] = False
    """Also measure the model on moved inputs, and on images whose parts are rearranged."""
    unrelated: FlagCreatePairsOff[bool] = False
    """DATA has other patients or groups than training had, even where their names are the same."""
    devices: int = 1
    """How many processes share the items."""
    json: Json = False
    device: Device = "cpu"


@dataclass(frozen=True, kw_only=True)
class Inputs(InputReading):
    any_units: FlagCreatePairsOff[bool] = False
    """Take values far larger or smaller than those of training."""
    device: Device = "cpu"

    @property
    def reading(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in INPUT_READING}


@dataclass(frozen=True)
class Predict(Inputs, Checking):
    run: RunPath
    inputs: Annotated[Positional[tuple[str, ...]], arg(metavar="INPUT [INPUT ...]")]
    """Files, folders, tables or .npz files. A text model also takes texts, in quotes."""
    json: Json = False
    out: Path | None = None
    """Write the predictions to this new .csv file. A new folder gets copies of the images sorted
    by cluster, a checker's heat maps, or a PLY file for each shape, labelled or stood upright. One
    shape can go to a .ply file."""


@dataclass(frozen=True)
class Find(Finding):
    run: RunPath
    inputs: Annotated[Positional[tuple[str, ...]], arg(metavar="IMAGE [IMAGE ...]")]
    """Files, folders, tables or .npz files."""
    json: Json = False
    out: Path | None = None
    """A new .csv file, or a new folder for the table and a drawn picture of each image. With
    --format coco it may also be a .json file."""
    device: Device = "cpu"


@dataclass(frozen=True)
class Embed(Inputs):
    run: RunPath
    data: Annotated[Positional[str], arg(metavar="DATA")]
    """A folder, an .npz file or a name."""
    out: Path
    """A new .npz file, for the arrays ids and embeddings."""


@dataclass(frozen=True)
class Search(Inputs):
    run: RunPath
    query: Annotated[Positional[str], arg(metavar="QUERY")]
    """A file, or the number of a row of DATA."""
    within: Annotated[str, arg(name="in", metavar="DATA")]
    """A folder, an .npz file or a name."""
    count: int = 10
    """How many items to list."""
    json: Json = False


@dataclass(frozen=True)
class Inspect:
    source: Annotated[Positional[str], arg(metavar="DATA")]
    """A folder, a table, an .npz file or a name."""
    data: DataSettings = field(default_factory=DataSettings)
    seed: int = 0
    """Decides the split, as for train."""
    out: Path | None = None
    """A new .html file for the contact sheet. By default one in runs/, or none with --json."""
    json: Json = False


@dataclass(frozen=True)
class Compare(Budget):
    source: Annotated[Positional[str], arg(metavar="DATA")]
    """Labelled images, signals, texts or shapes, as for train."""
    models: tuple[str, ...] = ()
    """Each is NAME, NAME:ROUTING or NAME:FIELD=VALUE. By default, those that suit the data.
    Uniform routing and the baseline are always added."""
    seeds: int = 3
    """How often each is trained."""
    per_class: int | None = None
    """Train on only so many items of each class."""
    batch_size: int | None = None
    """Items in each step. By default, the first model's."""
    data: DataSettings = field(default_factory=DataSettings)
    out: Path | None = None
    """The folder for the runs, the table and the page. The same command there goes on from where
    it stopped. By default, one in runs/."""
    device: Device = "auto"
    json: Json = False


@dataclass(frozen=True)
class Export:
    run: RunPath
    out: Path
    """A new .onnx file."""


@dataclass(frozen=True)
class Report:
    run: RunPath
    no_samples: FlagCreatePairsOff[bool] = False
    """Leave out every picture and text of the data, for sharing."""
    out: Path | None = None
    """A new .html file. By default, the run's report.html."""


@dataclass(frozen=True)
class Info:
    json: Json = False


def train_preamble(words: list[str]) -> argparse.Namespace:
    """The preset and config, which have to be known before the other flags have defaults."""
    parser = argparse.ArgumentParser("partwhole train", add_help=False, allow_abbrev=False)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--config", type=Path)
    return parser.parse_known_args(words)[0]


def parse(
    command: str, kind: type[Arguments], words: list[str], default: Arguments | None = None
) -> Arguments:
    parsed: Arguments = tyro.cli(
        kind,
        args=_checked(command, _flags(kind), words),
        default=default or tyro.MISSING_NONPROP,
        prog=f"partwhole {command}",
        description=COMMANDS[command],
    )
    return parsed


def _flags(kind: Any, prefix: str = "--") -> dict[str, Any]:
    """Each flag of a dataclass, with its type."""
    flags: dict[str, Any] = {}
    for name, hint in get_type_hints(kind).items():
        if is_dataclass(hint):
            flags |= _flags(hint, f"{prefix}{name}.")
        elif name not in ("run", "inputs", "name", "source", "query"):
            flags[prefix + ("in" if name == "within" else name.replace("_", "-"))] = hint
    return flags


def _negated(flag: str) -> str:
    return ".no-".join(flag.rsplit(".", 1))


def _checked(command: str, flags: dict[str, Any], words: list[str]) -> list[str]:
    """Refuse unknown flags by name, and let a model's switch take true or false after it."""
    switches = {f: _negated(f) for f in flags if flags[f] is bool and "." in f}
    switches |= {f: f"--no-{f[2:]}" for f in flags if f == "--tensorboard"}
    # A switch that follows the data unless it is given takes True or False in tyro.
    optional = {f: _negated(f) for f in flags if flags[f] == bool | None}
    switches |= optional
    # Messages about data name its flags as train has them.
    aliases = {f"--data.{f[2:]}": f for f in flags if f[2:].replace("-", "_") in READING}
    checked: list[str] = []
    for at, word in enumerate(words):
        if word == "--":
            return checked + words[at:]
        pieces = word.split("=", 1) if word.startswith("--") else [word]
        if word.startswith("--"):
            flag = pieces[0].replace("_", "-")
            pieces[0] = flag = aliases.get(flag, flag)
            if flag not in (*flags, *switches.values(), "--help"):
                guess = nearest(flag, flags, cutoff=0.5)
                raise SettingError(
                    f"Unknown flag {flag}." + (f" Did you mean {guess}?" if guess else "") + "\n"
                    f"For the list, add --help to: partwhole {command}"
                )
        for piece in pieces:
            if checked and checked[-1] in switches and piece.lower() in ("true", "false"):
                checked[-1] = checked[-1] if piece.lower() == "true" else switches[checked[-1]]
            else:
                checked.append(piece)
    spelled = {f: [f, "True"] for f in optional} | {no: [f, "False"] for f, no in optional.items()}
    pairs = pairwise([*checked, ""])
    return [p for word, then in pairs for p in (then != "None" and spelled.get(word)) or [word]]
