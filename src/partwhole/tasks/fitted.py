"""What a task fits once training is over. A run stores it beside the weights."""

from collections.abc import Mapping

from torch import Tensor

from partwhole.data import Source
from partwhole.nn.frozen import frozen_encoder
from partwhole.tasks.passes import Pass

Fitted = Mapping[str, Tensor]
MOST_ENCODED, MOST_OTHERS, FEWEST_EACH = 20_000, 5000, 10


def named(name: str, fitted: Fitted) -> dict[str, Tensor]:
    return {f"{name}/{key}": tensor for key, tensor in fitted.items()}


def within(name: str, fitted: Fitted) -> dict[str, Tensor]:
    """What `named` was given."""
    start = f"{name}/"
    return {key.removeprefix(start): fitted[key] for key in fitted if key.startswith(start)}


def sample_to_fit(model: object, train: Source, classes: int) -> Pass:
    """Few enough training items for their pass to be a small share of training."""
    most = MOST_ENCODED if frozen_encoder(model) else MOST_OTHERS
    return Pass(model, train.sample(max(most, FEWEST_EACH * classes)))
