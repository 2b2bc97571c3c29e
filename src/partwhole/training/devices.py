"""Finding the device that a setting names."""

import re

import torch

from partwhole.errors import SettingError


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
