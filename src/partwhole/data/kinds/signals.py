"""Series of one or more channels, brought to one length and scale."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.data.cache import read_each
from partwhole.data.collection import Array, Collection, Known
from partwhole.data.kinds.base import Claim, Disturbance, GridKind, Survey, one_or_many
from partwhole.data.kinds.exporting import Example, Interface, floats, numbers
from partwhole.data.kinds.rows import MOST_CHANNELS, is_thin
from partwhole.data.leakage.families import Likeness
from partwhole.data.leakage.series import signal_copies, signal_likenesses, signal_signatures
from partwhole.data.leakage.signatures import Signatures
from partwhole.data.readers.images import has_pictures
from partwhole.data.stacks import Stacks, blocks_of
from partwhole.data.units import Limits, limits_of, need_doubles, require_units
from partwhole.errors import DataError, SettingError
from partwhole.geometry import resample
from partwhole.settings import Augment, DataSettings

LONGEST_DEFAULT = 8192
Signals = Float[Tensor, "batch channels length"]


def _delayed(signals: Tensor, share: float) -> Tensor:
    length = signals.shape[2]
    return signals[..., (torch.arange(length) - round(share * length)).clamp_min(0)]


DISTURBANCES = {
    "shift": Disturbance(_delayed, "share of the length", (0, 0.05, 0.1, 0.2, 0.3)),
    "noise": Disturbance(
        lambda x, deviation: x + deviation * torch.randn_like(x),
        "deviation, as a share of the data's",
        (0, 0.1, 0.2, 0.5, 1),
    ),
}


@dataclass(frozen=True)
class SignalKind(GridKind):
    """A signal is [length], [channels, length] or [length, channels]. NaN may pad its end.

    It is stretched to `length`, and each channel is standardised as the training split was.
    """

    noun = "signals"
    suffixes = frozenset({".npy", ".csv", ".tsv", ".txt"})
    columns = ("path", "steps")
    options = ("length", "augment")
    is_line = True
    disturbances = DISTURBANCES

    length: int
    mean: Sequence[float]
    deviation: Sequence[float]
    augment: Augment = "none"
    steps: int | None = None
    """How many steps the training signals came with, if they all had as many."""
    limits: Limits | None = None

    @property
    def channels(self) -> int:
        return len(self.mean)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return self.channels, 1, self.length

    def __str__(self) -> str:
        return f"signals of {self.length:,} steps" + f" and {self.channels} channels" * (
            self.channels > 1
        )

    def too_small(self, side: int) -> SettingError:
        return SettingError(
            f"Signals of {self.length} steps are too short for this network.\n"
            f"Pass --data.length {side} or more, or use the default preset."
        )

    def to_decoder(self, inputs: Signals) -> Tensor:
        return inputs.sigmoid()[:, :, None]

    def from_decoder(self, drawn: Tensor) -> Signals:
        return drawn[:, :, 0].logit(1e-6)

    @classmethod
    def claim_files(cls, files: Sequence[Path]) -> int:
        """A .txt file is more often a text or a cloud, and beside pictures a table is neither."""
        suffixes = Counter(path.suffix.lower() for path in files)
        tables = suffixes[".csv"] + suffixes[".tsv"] + suffixes[".txt"] // 2
        return suffixes[".npy"] + tables * (not has_pictures(files))

    @staticmethod
    def is_about_the_data(path: Path, root: Path) -> bool:
        return path.suffix.lower() != ".npy"

    @classmethod
    def claim_arrays(cls, arrays: Sequence[Array]) -> Claim:
        is_series = arrays[0].dtype.kind != "U" and (arrays[0].ndim == 1 or is_thin(arrays[0]))
        return Claim.LIKELY if is_series else Claim.NONE

    @staticmethod
    def from_flat_row(size: int) -> tuple[int, ...]:
        return (size,)

    @classmethod
    def survey(cls, collection: Collection, settings: DataSettings) -> "SignalSurvey":
        if settings.augment not in (None, "none", "warp"):
            raise SettingError("For signals, --data.augment is none or warp.")
        return SignalSurvey(collection, settings, _read_all(collection, None))

    def known(self, classes: Sequence[str]) -> Known:
        return Known(classes, self.steps and self.steps * self.channels, self.channels)

    def is_one_item(self, shape: Sequence[int]) -> bool:
        if len(shape) != 2 or self.channels in shape:
            return len(shape) <= 2
        if self.channels == 1 and shape[1] < min(MOST_CHANNELS, (self.steps or self.length) / 4):
            raise one_or_many(shape, f"a signal of {shape[1]} channels", "very short ones")
        return False

    def load(self, collection: Collection) -> Tensor:
        mean, deviation = (np.array(values)[:, None] for values in (self.mean, self.deviation))
        signals = _read_all(collection, self.channels)
        require_units(_ranges(signals), self.limits, collection)
        # In float64 until centred, for readings that lie far from zero.
        scaled = (torch.from_numpy((block - mean) / deviation) for block in signals.blocks)
        return torch.cat([_stretched(block.float(), self.length) for block in scaled])

    def vary(self, inputs: Signals) -> Signals:
        """Stretch by up to 10%, shift by up to 5%, and scale by up to 10% about the mean."""
        if self.augment == "none":
            return inputs
        stretch, shift, gain = 0.1 * (2 * torch.rand(3, len(inputs)) - 1)
        lookup = torch.eye(2, 3).repeat(len(inputs), 1, 1)
        lookup[:, 0, 0], lookup[:, 0, 2] = 1 + stretch, shift
        moved = resample(inputs[:, :, None], lookup.to(inputs), outside="border")[:, :, 0]
        return torch.mul(moved, (1 + gain.to(inputs))[:, None, None])

    def drawn(self, inputs: Signals) -> Tensor:
        """A line for each of the first three channels, over three deviations each way."""
        height, width = 64, 128
        levels = (height - 1) * (0.5 - inputs[:, :3].float().cpu() / 6).clamp(0, 1)
        if self.length < width:
            levels = _stretched(levels, width)
        ends = torch.stack([levels, torch.cat([levels[..., 1:], levels[..., -1:]], 2)])
        top = -F.adaptive_max_pool1d(-ends.amin(0), width)
        bottom = F.adaptive_max_pool1d(ends.amax(0), width)
        rows = torch.arange(height)[:, None]
        ink = (rows >= top[:, :, None] - 0.7) & (rows <= bottom[:, :, None] + 0.7)
        absorbed = torch.tensor([[0.9, 0.6, 0.3], [0.1, 0.55, 0.95], [0.85, 0.4, 0.85]])
        darkness = torch.einsum("bchw,ck->bkhw", ink.float(), absorbed[: ink.shape[1]])
        return torch.clamp(1 - darkness, 0, 1)

    def exported(self) -> Interface:
        mean, deviation = torch.tensor([self.mean, self.deviation], dtype=torch.float64)
        dtype, name = floats(need_doubles((mean - deviation).numpy(), (mean + deviation).numpy()))

        def example(count: int) -> Example:
            given, _ = numbers(
                mean + deviation * torch.randn(count, self.length, self.channels), dtype
            )
            return Example(given, list(given.mT.numpy()))

        return Interface(
            f"[batch, {self.length}, {self.channels}] of {name}, in the data's own units",
            lambda given: ((given - mean.to(dtype)) / deviation.to(dtype)).float().mT,
            example,
        )


def _stretched(signals: Signals, length: int) -> Signals:
    if signals.shape[2] == length:
        return signals
    rows: Tensor = F.interpolate(signals[:, :, None], (1, length), mode="bilinear", antialias=True)
    return rows[:, :, 0]


def _ranges(signals: Stacks) -> Array:
    return signals.each(lambda block: np.stack([block.min(2), block.max(2)], 2))


def _read(values: Array, channels: int | None) -> Array:
    if values.ndim not in (1, 2) or values.dtype.kind not in "buif":
        raise ValueError(f"has shape {values.shape}, not numbers [length] or [channels, length]")
    signal = np.atleast_2d(values).astype(float)
    if len(signal) != (channels or min(signal.shape)):
        signal = signal.T
    if channels and len(signal) != channels:
        raise ValueError(f"has shape {values.shape}, but the model takes {channels} channels")
    signal = signal[:, : 1 + np.flatnonzero(~np.isnan(signal).all(0)).max(initial=-1)]
    if signal.shape[1] == 0:
        raise ValueError("is empty")
    if (gaps := ~np.isfinite(signal).all(0)).any():
        raise ValueError(f"has a missing or infinite value at step {gaps.argmax() + 1:,}")
    return signal


def _read_all(collection: Collection, channels: int | None) -> Stacks:
    """Arrays that need no trimming are only stacked."""
    read, blocks = partial(_read, channels=channels), []
    arrays = [own for item in collection.items if not isinstance(own := item.content, Path)]
    with suppress(ValueError):
        for block in blocks_of(arrays) if len(arrays) == len(collection) else ():
            shape, rows = read(block[0]).shape, block.astype(float, copy=False)
            if not np.isfinite(rows).all():
                break
            is_turned = rows.ndim == 3 and rows.shape[1:] != shape
            blocks.append(np.ascontiguousarray(rows.mT if is_turned else rows).reshape(-1, *shape))
    is_whole = sum(map(len, blocks)) == len(collection)
    return Stacks(blocks if is_whole else blocks_of(read_each(collection, read)))


@dataclass
class SignalSurvey(Survey):
    signals: Stacks

    @cached_property
    def signatures(self) -> Signatures:
        return signal_signatures(self.signals)

    def copies(self) -> Array:
        return signal_copies(self.signals, self.signatures)

    def likenesses(self) -> list[Likeness]:
        return signal_likenesses(self.signals)

    def facts(self) -> dict[str, str]:
        lengths = [block.shape[2] for block in self.signals.blocks]
        ends = dict.fromkeys(f"{end:,}" for end in (min(lengths), max(lengths)))
        return {"sizes": f"{' to '.join(ends)} steps"}

    def fitted(self, train: Sequence[int]) -> SignalKind:
        if len(counts := sorted({block.shape[1] for block in self.signals.blocks})) > 1:
            mixed = " and ".join(map(str, counts))
            raise DataError(
                f"{self.collection.name} mixes signals of {mixed} channels. Give them one number."
            )
        is_known = np.zeros(len(self.signals), bool)
        is_known[[*train]] = True
        ranges, each = _ranges(self.signals), self.signals.each
        lengths = each(lambda block: np.full(len(block), block.shape[2]))[is_known]
        mean = each(lambda block: block.sum(2))[is_known].sum(0) / lengths.sum()
        squares = each(lambda block: np.square(block - mean[:, None]).sum(2))[is_known].sum(0)
        is_flat = ranges[is_known].min((0, 2)) == ranges[is_known].max((0, 2))
        return SignalKind(
            self.settings.length or min(int(np.median(lengths)), LONGEST_DEFAULT),
            mean.tolist(),
            np.where(is_flat, 1, np.sqrt(squares / lengths.sum())).tolist(),
            self.settings.augment or "warp",
            steps=None if np.ptp(lengths) else int(lengths[0]),
            limits=None if self.settings.any_units else limits_of(ranges, self.collection),
        )
