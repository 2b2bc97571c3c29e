"""The files of a run."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from filelock import FileLock, Timeout
from torch import Tensor, nn

from partwhole.errors import RunError
from partwhole.files import write_file
from partwhole.training.record import Record


def save_tensors(path: Path, tensors: Mapping[str, Tensor], notes: object) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_file(path, safetensors.torch.save(plain, {"notes": json.dumps(notes)}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            # Copies, so that nothing stays mapped to a file that training will replace.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            return tensors, json.loads((file.metadata() or {}).get("notes", "{}"))
    except (OSError, safetensors.SafetensorError) as error:
        raise RunError(f"{path} is damaged ({error}). Restore it, or train again.") from error


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def record(self) -> Path:
        return self.path / "run.json"

    @property
    def weights(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint" / "state.safetensors"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @classmethod
    def unused(cls, name: str) -> "RunFolder":
        """runs/NAME, or else the first of runs/NAME-2, runs/NAME-3, ... that is free."""
        paths = (Path("runs", name if n == 1 else f"{name}-{n}") for n in count(1))
        return cls(next(path for path in paths if not path.exists()))

    def require_free(self) -> None:
        if self.record.exists():
            raise RunError(
                f"{self.path} already holds a run.\n"
                f"Choose another --out, or continue it with: partwhole resume {self.path}"
            )
        if self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
            raise RunError(f"{self.path} already exists. Give --out a new or empty folder.")

    def create(self, record: Record) -> None:
        self.require_free()
        try:
            # Only one of two commands that race for the folder can make this.
            self.checkpoint.parent.mkdir(parents=True)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise RunError(
                f"Cannot make a run in {self.path}: {error.strerror}. Choose another --out."
            ) from error
        self.write_record(record)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the right to train in this folder."""
        try:
            with FileLock(self.checkpoint.with_name("lock"), blocking=False):
                yield
        except Timeout as error:
            raise RunError(f"Another command is training {self.path}. Wait for it.") from error

    def write_record(self, record: Record) -> None:
        write_file(self.record, record.to_json())

    def read_record(self) -> Record:
        if not self.record.is_file():
            fault = "has no run.json" if self.path.exists() else "does not exist"
            raise RunError(f"{self.path} {fault}. Give a folder that `partwhole train` made.")
        try:
            return Record.from_json(self.record.read_bytes())
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise RunError(f"Cannot open {self.record}: {reason}.") from error

    def load_weights(self, model: nn.Module) -> int | None:
        """Put the weights to use into `model`, and return the step that they come from."""
        if not self.weights.exists():
            raise RunError(
                f"{self.weights} is missing. If training was cut short, "
                f"continue it with: partwhole resume {self.path}"
            )
        tensors, notes = load_tensors(self.weights)
        try:
            model.load_state_dict(tensors)
        except RuntimeError as error:
            raise RunError(
                f"{self.weights} does not fit the model in {self.record}. Restore both together."
            ) from error
        step: int | None = notes.get("step")
        return step

    def log(self, line: Mapping[str, float]) -> None:
        with self.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")

    def history(self) -> list[dict[str, float]]:
        """The logged lines, without a last one that a crash cut short."""
        text = self.metrics.read_bytes() if self.metrics.exists() else b""
        try:
            return [json.loads(line) for line in text.split(b"\n")[:-1] if line.strip()]
        except ValueError as error:
            raise RunError(f"{self.metrics} is damaged ({error}). Repair or remove it.") from error

    def rewind_history(self, step: int) -> None:
        """Drop the lines of steps that are about to be taken again."""
        kept = [json.dumps(line) + "\n" for line in self.history() if line["step"] <= step]
        write_file(self.metrics, "".join(kept))
