"""Users' own encoders, tokenizers and corpus readers, named as `package.module:Name`."""

import contextlib
import difflib
import importlib
import inspect
import os
import sys
from annotationlib import Format
from collections.abc import Collection, Mapping
from types import SimpleNamespace
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from gmnmt.errors import InputError


def is_plugin(name: str | None) -> bool:
    return name is not None and ":" in name


def package_of(name: str) -> str:
    return name.partition(":")[0].partition(".")[0]


def require_allowed(name: str | None, origin: object, trusted: Collection[str] = ()) -> None:
    """A stored file may name code only of a package that the user allows, or has named too."""
    if not name or not is_plugin(name):
        return
    package, listed = package_of(name), os.environ.get("GMNMT_PLUGINS", "").replace(",", " ")
    if package not in (*listed.split(), *map(package_of, filter(is_plugin, trusted))):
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


def _parameters(kind: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(kind, annotation_format=Format.FORWARDREF).parameters


def checked_options(kind: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """An encoder's parameters after the first two: those given, and defaults that JSON can hold."""
    _, _, *rest = _parameters(kind).values()
    known = {p.name: p for p in rest if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    if unknown := sorted(given.keys() - known.keys()):
        nearest = difflib.get_close_matches(unknown[0], known, n=1, cutoff=0)
        advice = f"did you mean model.options.{nearest[0]}?" if known else "the encoder takes none"
        raise InputError(f"unknown key model.options.{unknown[0]}; {advice}")
    options = {}
    for key, parameter in known.items():
        if key in given:
            options[key] = _checked(given[key], parameter, vars(sys.modules[kind.__module__]))
        elif parameter.default is parameter.empty:
            raise InputError(f"the encoder needs model.options.{key}")
        elif isinstance(parameter.default, str | int | float | None):
            options[key] = parameter.default
    return options


def takes_option(kind: Any, key: str, value: Any) -> bool:
    """Whether an encoder's parameter would take this value."""
    if parameter := _parameters(kind).get(key):
        with contextlib.suppress(InputError):
            _checked(value, parameter, vars(sys.modules[kind.__module__]))
            return True
    return False


def _checked(value: Any, parameter: inspect.Parameter, names: dict[str, Any]) -> Any:
    key, default, kind = parameter.name, parameter.default, parameter.annotation
    if kind is parameter.empty:
        kind = Any if default is None or default is parameter.empty else type(default)
    try:
        # Only this annotation is resolved: the others may name what is imported for checkers alone.
        kind = get_type_hints(SimpleNamespace(__annotations__={key: kind}), names)[key]
        return TypeAdapter(kind, config={"allow_inf_nan": False}).validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].lower()
        raise InputError(f"model.options.{key}: {reason}, not {value!r}") from None
    except (NameError, PydanticUserError) as error:
        raise InputError(f"model.options.{key} is of a type that a config cannot give") from error
