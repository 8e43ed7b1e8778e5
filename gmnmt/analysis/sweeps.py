"""A list of values is a sweep, unless the setting takes that list as its value."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from pydantic import ValidationError

from gmnmt import plugins
from gmnmt.config import Config
from gmnmt.errors import InputError

_OPTIONS = "model.options."


def dotted(settings: Mapping[str, Any], section: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        key = f"{section}{name}"
        flat |= dotted(value, f"{key}.") if isinstance(value, dict) else {key: value}
    return flat


def _is_sweep(key: str, value: Any, encoder: str) -> bool:
    if not (isinstance(value, list) and value):
        return False
    if key == "seed":
        raise InputError("several seeds are given as `seeds: [1, 2]` in the experiment's file")
    if key.startswith(_OPTIONS) and plugins.is_plugin(encoder):
        return not plugins.takes_option(plugins.find(encoder), key.removeprefix(_OPTIONS), value)
    for name in reversed(key.split(".")):
        value = {name: value}
    try:
        Config.model_validate(value)
    except ValidationError as error:
        return any(isinstance(fault["input"], list) for fault in error.errors())
    return False


def points(settings: Mapping[str, Any], encoder: str = "") -> Iterator[dict[str, Any]]:
    """Each combination of the swept values of these dotted settings; without any, one empty."""
    swept = {key: value for key, value in settings.items() if _is_sweep(key, value, encoder)}
    return (dict(zip(swept, values, strict=True)) for values in product(*swept.values()))


def name_at(variant: str, point: Mapping[str, Any]) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, list):
            return ",".join(map(shown, value))
        return "null" if value is None else str(value)

    return " ".join([variant, *(f"{key}={shown(value)}" for key, value in point.items())])
