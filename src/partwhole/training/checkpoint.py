"""All that resuming needs, in one file so that it is replaced in one step."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

from torch import Tensor
from torch.optim import Optimizer

from partwhole.errors import RunError
from partwhole.models.base import Model
from partwhole.runs.folder import load_tensors, save_tensors


@dataclass
class State:
    """Where training stands."""

    budget: dict[str, float] = field(default_factory=dict)
    """The budget of the current phase, counted from the start of the run."""
    step: int = 0
    seconds: float = 0.0
    """Spent on training steps."""
    elapsed: float = 0.0
    """Spent on steps, preparation, validation and saving: what --minutes counts."""
    phase_step: int = 0
    phase_elapsed: float = 0.0
    wrap_up: float = 0.0
    """How long the last validation took, to leave time for the final one."""
    finished: bool = False
    best: float | None = None
    """The best validation score."""
    unlogged: dict[str, list[float]] = field(default_factory=dict)
    """For each loss, its sum and its count since the last logged line."""


def save_checkpoint(path: Path, state: State, model: Model, optimizer: Optimizer) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    tensors |= {f"memory/{name}": tensor for name, tensor in model.memory.items()}
    for index, slots in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in slots.items()}
    save_tensors(path, tensors, asdict(state))


def load_checkpoint(path: Path, model: Model, optimizer: Optimizer) -> State:
    tensors, notes = load_tensors(path)
    weights = {}
    slots: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        match key.split("/"):
            case ["model", name]:
                weights[name] = tensor
            case ["memory", name]:
                model.memory[name] = tensor
            case ["optimizer", index, name]:
                slots[int(index)][name] = tensor
    try:
        model.load_state_dict(weights)
        optimizer.load_state_dict(optimizer.state_dict() | {"state": slots})
        return State(**notes)
    except (RuntimeError, ValueError, TypeError) as error:
        raise RunError(f"{path} does not fit the run's run.json. Restore both together.") from error
