"""Networks that see things as parts and poses.

Names load on first use, so importing this package does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from partwhole.errors import (
    DataError,
    Diverged,
    Interrupted,
    ProcessLost,
    RunError,
    SettingError,
    UserError,
)

if TYPE_CHECKING:
    from partwhole import geometry, nn, ops
    from partwhole.api import Run, info, inspect, load, resume, train
    from partwhole.comparison import compare

__version__ = "0.3.0"
__all__ = [
    "DataError",
    "Diverged",
    "Interrupted",
    "ProcessLost",
    "Run",
    "RunError",
    "SettingError",
    "UserError",
    "compare",
    "geometry",
    "info",
    "inspect",
    "load",
    "nn",
    "ops",
    "resume",
    "train",
]


def __getattr__(name: str) -> Any:
    if name in ("geometry", "nn", "ops"):
        return import_module(f"partwhole.{name}")
    if name in __all__:
        home = "comparison" if name == "compare" else "api"
        return getattr(import_module(f"partwhole.{home}"), name)
    raise AttributeError(f"module 'partwhole' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
