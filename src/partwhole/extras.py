"""Optional dependencies."""

from importlib import import_module
from typing import Any

from partwhole.errors import MissingExtra


def require_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"{purpose} needs {module} ({error}).\n"
            f"In a clone of partwhole, run: pip install '.[{extra}]'"
        ) from error
