"""The one error that users are meant to read."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """Something the user gave is wrong; the message says what, in one sentence."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs {error.name or module}: run "
            f'`pip install ".[{extra}]"` in a checkout of gmnmt'
        ) from error
