"""The one error that users are meant to read."""

import importlib
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """Something the user gave is wrong; the message says what, in one sentence."""


class LineError(InputError):
    """One line of many is at fault. `finished` has the results of the lines before it."""

    finished: list[Any]


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs {error.name or module}: run "
            f'`pip install ".[{extra}]"` in a checkout of gmnmt'
        ) from error
