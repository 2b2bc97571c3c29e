"""The convolutions inside a model, which probes read and other models can start from."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from torch import Tensor, nn

from partwhole.models.base import Model
from partwhole.nn import Stem
from partwhole.nn.pretrained import PretrainedStem


class Encoder(NamedTuple):
    """A model's first layers, from images in 0 to 1 to a feature map."""

    backbone: str
    module: nn.Module
    deepest: Callable[[Tensor], object] | None = None
    """It runs every named layer, where `infer` does not."""

    @property
    def stem(self) -> str | None:
        """The text that builds it, if it is a `Stem`."""
        return self.module.blocks if isinstance(self.module, Stem) else None


def encoder_of(model: Model) -> Encoder | None:
    """The layers that another model can start from, of a model that has a `shared_encoder`."""
    return getattr(model, "shared_encoder", lambda: None)()


def named_layers(model: nn.Module) -> dict[str, nn.Module]:
    """The layers of a published backbone by their names, or else each block of each `Stem`."""
    if pretrained := [module for module in model.modules() if isinstance(module, PretrainedStem)]:
        return {"backbone": pretrained[0]}
    published = {
        last: module
        for name, module in model.named_modules()
        if re.fullmatch(r"(block|conv|fc)\d", last := name.rpartition(".")[2])
    }
    stems = [module for module in model.modules() if isinstance(module, Stem)]
    ends = [layer for stem in stems for layer in stem if isinstance(layer, nn.ReLU)]
    return published or {f"conv{number}": end for number, end in enumerate(ends, 1)}


class _Reached(Exception):
    pass


def layer_output(model: Model, inputs: Tensor, layer: str) -> Tensor:
    """What one of the `named_layers` gives, or else the "embedding". Later layers are skipped."""
    if layer == "embedding":
        return model.infer(inputs).embedding
    network = ((encoder := encoder_of(model)) and encoder.deepest) or model.infer
    outputs: list[Tensor] = []

    def stop(module: nn.Module, arguments: object, output: Tensor) -> None:
        outputs.append(output)
        raise _Reached

    with named_layers(model)[layer].register_forward_hook(stop), suppress(_Reached):
        network(inputs)
    return outputs[0]
