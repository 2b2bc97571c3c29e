"""The files of a run."""

import json
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from filelock import FileLock, Timeout
from torch import Tensor, nn

from partwhole.errors import RunError
from partwhole.files import unused_path, write_file
from partwhole.models import OWN
from partwhole.models.base import Model
from partwhole.runs.migrations import stored_threshold
from partwhole.runs.record import Record
from partwhole.tasks.fitted import within

FITTED = "fitted"
"""In the weights' file, what the task has fitted is under this name."""


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    total = 0
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, total)
    return str(total)


def save_tensors(path: Path, tensors: Mapping[str, Tensor], notes: object) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    uses = Counter(tensor.untyped_storage().data_ptr() for tensor in plain.values())
    for name, tensor in plain.items():  # safetensors refuses weights that are tied.
        plain[name] = tensor.clone() if uses[tensor.untyped_storage().data_ptr()] > 1 else tensor
    metadata = {"notes": json.dumps(notes), "crc32": _checksum(plain)}
    write_file(path, safetensors.torch.save(plain, metadata))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            # Copies, so that nothing stays mapped to a file that training will replace.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            metadata = file.metadata() or {}
        if "crc32" in metadata and metadata["crc32"] != _checksum(tensors):
            raise ValueError("its checksum does not match")
        return tensors, json.loads(metadata.get("notes", "{}"))
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise RunError(f"{path} is damaged ({error}). Restore it, or train again.") from error


@dataclass(frozen=True)
class RunFolder:
    path: Path
    borrowed: str | None = None
    """The name of a run that is bundled, or from the Hub. Nothing is written in its folder."""
    module: nn.Module | None = None
    """The network of a run that was trained on one of the user's own."""

    @property
    def record(self) -> Path:
        return self.path / "run.json"

    @property
    def weights(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def learned(self) -> Path:
        return self.path / "learned.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint" / "state.safetensors"

    @property
    def manifest(self) -> Path:
        return self.path / "checkpoint" / "items.json"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def card(self) -> Path:
        return self.path / "README.md"

    @classmethod
    def unused(cls, name: str) -> "RunFolder":
        return cls(unused_path("runs", name))

    def require_free(self) -> None:
        """A command that was killed before it wrote run.json leaves a folder that is still free."""
        if self.record.exists():
            raise RunError(
                f"{self.path} already holds a run.\n"
                f"Choose another --out, or continue it with: partwhole resume {self.path}"
            )
        ours = {self.checkpoint.parent, self._lock, self.manifest, self.learned, *self._drafts()}
        if self.path.is_file() or any(path not in ours for path in self.path.rglob("*")):
            raise RunError(f"{self.path} already exists. Give --out a new or empty folder.")

    @property
    def _lock(self) -> Path:
        return self.checkpoint.with_name("lock")

    def _drafts(self) -> list[Path]:
        """What a killed command was writing. A report may be written while a run trains."""
        files = (
            self.record,
            self.weights,
            self.checkpoint,
            self.metrics,
            self.manifest,
            self.learned,
        )
        return [draft for file in files for draft in file.parent.glob(f".{file.name}.*.tmp")]

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the right to start a run here. Of two commands that race, one is refused."""
        try:
            self.checkpoint.parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise RunError(
                f"Cannot make a run in {self.path}: {error.strerror}. Choose another --out."
            ) from error
        with self.locked():
            self.require_free()
            yield

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the right to train in this folder."""
        try:
            with FileLock(self._lock, blocking=False):
                for draft in self._drafts():
                    draft.unlink()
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
            record = Record.from_json(self.record.read_bytes())
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise RunError(f"Cannot open {self.record}: {reason}.") from error
        if record.model == OWN and self.module is None:
            raise RunError(
                f"{self.path} holds the weights of your own module, but not its code.\n"
                "In Python, give pw.load or pw.resume one like it, as module=..."
            )
        if record.model != OWN and self.module is not None:
            raise RunError(f"{self.path} is a run of {record.model}. Leave out module.")
        return replace(record, module=self.module)

    def load_weights(self, model: Model) -> int | None:
        """Put the weights to use into `model`, and return the step that they come from."""
        if not self.weights.exists():
            raise RunError(
                f"{self.weights} is missing. If training was cut short, "
                f"continue it with: partwhole resume {self.path}"
            )
        tensors, notes = load_tensors(self.weights)
        try:
            model.load_state_dict(
                {n: t for n, t in tensors.items() if not n.startswith(f"{FITTED}/")}
            )
        except RuntimeError as error:
            if self.module is not None:
                raise RunError(f"The module is not like that of {self.path}. {error}") from error
            raise RunError(
                f"{self.weights} does not fit the model in {self.record}. Restore both together."
            ) from error
        threshold = stored_threshold(notes, model.score_meaning)
        model.task = replace(model.task, threshold=threshold, fitted=within(FITTED, tensors))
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
