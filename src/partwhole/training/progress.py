"""Showing how training goes: a bar in a terminal, plain lines anywhere else, and TensorBoard."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

SECONDS_BETWEEN_LINES = 10


class Display:
    def __init__(self, *, quiet: bool) -> None:
        console = Console(quiet=quiet)
        self._plain = not quiet and not (console.is_interactive or console.is_jupyter)
        self._bar = Progress(
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            refresh_per_second=2,
            disable=quiet or self._plain,
        )
        self._task = self._bar.add_task("preparing", total=1)
        self._latest: dict[str, float] = {}
        self._printed = time.monotonic()
        self._first: tuple[float, float] | None = None

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def update(self, step: int, progress: float, values: Mapping[str, float]) -> None:
        """Show the loss and the first validation measure, keeping the last ones seen."""
        now = time.monotonic()
        measures = [name for name in values if name.startswith("validation_")][:1]
        self._latest |= {name: values[name] for name in ["loss", *measures]}
        since, start = self._first = self._first or (now, progress)
        words = [f"step {step:,}"]
        words += [f"{name.replace('_', ' ')} {value:.4g}" for name, value in self._latest.items()]
        if start < progress < 1:
            left = (now - since) * (1 - progress) / (progress - start)
            words.append(f"{timedelta(seconds=round(left))} left")
        self._bar.update(self._task, completed=progress, description="  ".join(words))
        if self._plain and (measures or now - self._printed > SECONDS_BETWEEN_LINES):
            print(f"{progress:4.0%}", *words, sep="  ", flush=True)
            self._printed = now


@contextmanager
def board(folder: Path | None, step: int) -> Iterator[Callable[[Mapping[str, float]], None]]:
    """A function that logs a line to TensorBoard, which forgets any that came after `step`."""
    if folder is None:
        yield lambda line: None
        return
    from torch.utils.tensorboard import SummaryWriter

    def plot(line: Mapping[str, float]) -> None:
        for name in line.keys() - {"step"}:
            writer.add_scalar(name, line[name], line["step"])

    with SummaryWriter(folder, purge_step=step + 1) as writer:
        yield plot
