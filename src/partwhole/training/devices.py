"""Turning the device and precision settings into a Fabric."""

import logging
import re
from typing import TYPE_CHECKING, Any

import torch

from partwhole.errors import SettingError

if TYPE_CHECKING:
    from lightning_fabric import Fabric


def available_devices() -> list[str]:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return ["cpu", *gpus, *["mps"] * torch.backends.mps.is_available()]


def find_device(name: str) -> torch.device:
    available = available_devices()
    if name == "auto":
        name = "cuda" if "cuda:0" in available else "cpu"
    if (full := re.sub("^(cuda|gpu)$", "cuda:0", name.lower())) not in available:
        raise SettingError(
            f"There is no device {name!r} here. Choose from: {', '.join(available)}."
        )
    return torch.device(full)


def make_fabric(device: torch.device, precision: Any) -> "Fabric":
    from lightning_fabric import Fabric

    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    devices = [device.index] if device.type == "cuda" else 1
    return Fabric(accelerator=device.type, devices=devices, precision=precision)
