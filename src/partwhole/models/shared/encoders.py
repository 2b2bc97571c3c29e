"""The convolutions inside a model, which probes read and other models can start from."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from torch import Tensor, nn

from partwhole.nn import Stem
from partwhole.nn.pretrained import PretrainedStem


class Encoder(NamedTuple):
    """A model's first layers, from images in 0 to 1 to a feature map."""

    backbone: str
    module: nn.Module

    @property
    def stem(self) -> str | None:
        """The text that builds it, if it is a `Stem`."""
        return self.module.blocks if isinstance(self.module, Stem) else None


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


def output_of(layer: nn.Module, network: Callable[[Tensor], object], inputs: Tensor) -> Tensor:
    """What `layer` gives when `network` runs. Later layers are skipped."""
    outputs: list[Tensor] = []

    def stop(module: nn.Module, arguments: object, output: Tensor) -> None:
        outputs.append(output)
        raise _Reached

    with layer.register_forward_hook(stop), suppress(_Reached):
        network(inputs)
    return outputs[0]
