"""Estimating the memory that training takes, and refusing a run that cannot fit."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from partwhole.data import Kind, Source
from partwhole.errors import SettingError
from partwhole.machine import free_memory, gigabytes
from partwhole.models.base import Model
from partwhole.nn.frozen import frozen_encoder
from partwhole.settings import Settings

COPIES_OF_WEIGHTS = 8
"""The weights, their gradients, two moments, the last good weights, and a checkpoint's worth."""
COPIES_OF_ACTIVATIONS = 2
"""What backward keeps, and as much again for gradients and temporaries."""
ITEMS_FOR_LENGTH = 200


def _free(device: torch.device, processes: int) -> int:
    return (
        torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else free_memory() // processes
    )


def build_within_memory(build: Callable[[], Model], kind: Kind) -> Model:
    """Refuse as soon as the weights are too many, before any of the excess has been touched."""
    free, sizes = free_memory(), []

    def count(module: nn.Module, name: str, parameter: Tensor) -> None:
        sizes.append(0 if parameter.is_meta else COPIES_OF_WEIGHTS * parameter.nbytes)
        if sum(sizes) > free:
            _refuse(f"at least {gigabytes(sum(sizes))} for its weights", free, [_smaller(kind)])

    with register_module_parameter_registration_hook(count):
        try:
            return build()
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "allocate" not in str(error):
                raise
            _refuse("more than that for its weights alone", free, [_smaller(kind)])


def bytes_for_each_item(model: Model, train: Source) -> int:
    """From what autograd keeps for two items, less what it keeps for one."""

    def kept(count: int) -> int:
        storages = {}

        def keep(tensor: Tensor) -> Tensor:
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            inputs = train.inputs(torch.full((count,), int(train.sizes.argmax())))
            model.infer(inputs.requires_grad_(inputs.is_floating_point()))
        return sum(storage.nbytes() for storage in storages.values())

    model.eval()
    with torch.random.fork_rng(devices=[]):
        return max(kept(2) - kept(1), 0) * model.passes * COPIES_OF_ACTIVATIONS


def require_fit(model: Model, train: Source, settings: Settings[Any], processes: int) -> int:
    """The bytes that each process is expected to need."""
    free = _free(train.device, settings.devices)
    weights = sum(
        w.nbytes * (COPIES_OF_WEIGHTS if w.requires_grad else 2) for w in model.parameters()
    )
    each = bytes_for_each_item(model.to(train.device), train)
    weights += _of_features(model, train, free)
    items = -(-min(settings.batch_size, len(train)) // processes)
    if (needed := weights + each * -(-items // settings.accumulate)) <= free:
        return needed
    ways = [_smaller(train.kind)]
    if (most := int(0.8 * (free - weights)) // max(each, 1)) >= 2:
        ways.insert(0, f"--batch-size {most * processes}")
        if not model.spans_batch:
            ways.insert(0, f"--accumulate {-(-items // most)}, which keeps the batch size")
    _refuse(f"about {gigabytes(needed)}", free, ways)


def _of_features(model: Model, train: Source, free: int) -> int:
    """What a frozen encoder's features of the items take."""
    if (encoder := frozen_encoder(model)) is None:
        return 0
    rows = encoder.usual_rows(train.sample(ITEMS_FOR_LENGTH).inputs)
    if (size := int(4 * rows * encoder.width * len(train))) > 0.8 * free:
        ways = ["--model.encoder none", "fewer training items"]
        _refuse(f"about {gigabytes(size)} for the encoder's features", free, ways)
    return size


def _smaller(kind: Kind) -> str:
    return ", or ".join([*kind.ways_to_shrink, "the default preset and widths"])


def _refuse(need: str, free: int, ways: list[str]) -> NoReturn:
    raise SettingError(
        f"Only {gigabytes(free)} of memory is free, and this run needs {need}. Try one of:\n"
        + "\n".join(f"  {way}" for way in ways)
    )
