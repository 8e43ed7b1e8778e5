"""Users' own encoders, tokenizers and corpus readers, named as `package.module:Name`."""

import difflib
import importlib
import inspect
import os
from collections.abc import Callable, Collection, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gmnmt.errors import InputError


def is_plugin(name: str | None) -> bool:
    return name is not None and ":" in name


def require_allowed(name: str | None, origin: object, trusted: Collection[str] = ()) -> None:
    """A stored file may name code only if the user allows it, or has named it too."""
    if not name or not is_plugin(name) or name in trusted:
        return
    module = name.partition(":")[0]
    allowed = os.environ.get("GMNMT_PLUGINS", "").replace(",", " ").split()
    if not any(f"{module}.".startswith(f"{package}.") for package in allowed):
        package = module.partition(".")[0]
        raise InputError(
            f"{origin} needs the code {name}: if you trust it, install {package} and set "
            f"GMNMT_PLUGINS={package}"
        )


def find(name: str, base: type | None = None) -> Any:
    """The class, which must derive from `base`, or without one the function."""
    module, _, attribute = name.partition(":")
    try:
        found = getattr(importlib.import_module(module), attribute, None)
    except ImportError as error:
        raise InputError(f"cannot import {name} ({error}): is its package installed?") from error
    if not (isinstance(found, type) and issubclass(found, base) if base else callable(found)):
        wanted = f"subclass of {base.__name__}" if base else "function"
        raise InputError(f"{module} has no {wanted} called {attribute}")
    return found


def checked_options(kind: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A value for each of an encoder's parameters after the first two, as its type asks."""
    _, _, *rest = inspect.signature(kind, eval_str=True).parameters.values()
    known = {p.name: p for p in rest if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    for key in given.keys() - known.keys():
        nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)
        advice = f"did you mean model.options.{nearest[0]}?" if known else "the encoder takes none"
        raise InputError(f"unknown key model.options.{key}; {advice}")
    return {key: _value(parameter, given) for key, parameter in known.items()}


def _value(parameter: inspect.Parameter, given: Mapping[str, Any]) -> Any:
    key, default, kind = parameter.name, parameter.default, parameter.annotation
    if key not in given:
        if default is parameter.empty:
            raise InputError(f"the encoder needs model.options.{key}")
        return default
    if kind is parameter.empty:
        kind = Any if default is None or default is parameter.empty else type(default)
    try:
        return TypeAdapter(kind, config={"allow_inf_nan": False}).validate_python(given[key])
    except ValidationError as error:
        reason = error.errors()[0]["msg"].lower()
        raise InputError(f"model.options.{key}: {reason}, not {given[key]!r}") from None
