"""YAML files and `key=value` overrides become checked settings."""

import difflib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

import yaml
from pydantic import ValidationError

from gmnmt.config import Config
from gmnmt.config.base import Settings
from gmnmt.errors import InputError
from gmnmt.files import read_text

_SECTIONS = Config.model_fields.keys() - {"seed"}
# Inside the package once it is installed, and beside it in a checkout.
_BUILT_IN = next(p / "configs" for p in Path(__file__).parents if (p / "configs").is_dir())


class _Loader(yaml.SafeLoader):
    # A setting's own type reads its text. YAML would make Norwegian, "no", false.
    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in known if tag.endswith((":null", ":merge"))]
        for first, known in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """Refuses a key given twice, of which PyYAML would silently keep the last."""
        keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"the key {twice[0]} is given twice")
        return super().construct_mapping(node, deep)


def _parse(text: str, origin: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from error


def read_yaml(path: Path) -> dict[str, Any]:
    content = _parse(read_text(path), path)
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `key: value` settings")
    return content


def find_config(name: str | Path, beside: Path = Path()) -> Path:
    """A YAML file, given by its path or by the name of a built-in one."""
    file = f"{str(name).removesuffix('.yaml')}.yaml"
    for path in (beside / name, beside / file, _BUILT_IN / file):
        if os.path.isfile(path):  # noqa: PTH113 (Path's raises on a name too long to exist)
            return path
    names = ", ".join(sorted(path.stem for path in _BUILT_IN.glob("*.yaml")))
    raise InputError(f"there is no config {name}; the built-in ones are {names}")


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for dotted, change in changes.items():
        key, _, rest = str(dotted).partition(".")
        value = {rest: change} if rest else change
        if value is None and key in _SECTIONS:
            continue  # All its lines are commented out.
        if isinstance(value, dict):
            value = _merge(merged[key] if isinstance(merged.get(key), dict) else {}, value)
        merged[key] = value
    return merged


def _with_bases(path: Path, seen: tuple[Path, ...] = ()) -> list[tuple[dict[str, Any], bool]]:
    """What each file sets, the first base first, and whether the file is the user's own."""
    if path.resolve() in seen:
        raise InputError(f"{path} is its own base")
    content, inherited = read_yaml(path), []
    if "base" in content:
        base = find_config(str(content.pop("base") or "''"), path.parent)
        inherited = _with_bases(base, (*seen, path.resolve()))
    return [*inherited, (content, not path.resolve().is_relative_to(_BUILT_IN.resolve()))]


def parse_overrides(overrides: Iterable[str]) -> dict[str, Any]:
    changes = {}
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise InputError(f"'{override}' is not of the form key=value")
        structured = value in ("", "null") or value.startswith(("[", "{"))
        changes[key] = _parse(value, f"the value of {key}") if structured else value
    return changes


class Request(NamedTuple):
    """A config, and which of it the user has set rather than taken from a recipe."""

    config: Config
    given: Mapping[str, Config] = {}  # each dotted key, with the config as it stood once set
    names_encoder: bool = False  # whether any file or change does, the user's or not


def _keys_in(content: Mapping[str, Any], section: str = "") -> Iterator[str]:
    for name, value in content.items():
        nested = isinstance(value, dict) and section + name in (*_SECTIONS, "train.hide")
        yield from _keys_in(value, f"{section}{name}.") if nested else [section + name]


def read_request(name: str | Path | Config, *changes: Mapping[str, Any]) -> Request:
    layers = [(name.model_dump(), False)] if isinstance(name, Config) else None
    origin = "the settings" if layers else name
    layers = layers or _with_bases(find_config(str(name)))
    content: dict[str, Any] = {}
    stages = []
    try:
        for layer, is_own in [*layers, *((change, True) for change in changes)]:
            content = _merge(content, layer)
            stages += [(_merge({}, layer), content)] * is_own
    except RecursionError:
        raise InputError(f"{origin} contains itself") from None
    config, given = validate(Config, content, origin), {}
    for layer, so_far in stages:
        try:
            stage = Config.model_validate(so_far)
        except ValidationError:  # A later change completes it.
            stage = config
        given.update(dict.fromkeys(_keys_in(layer), stage))
    return Request(config, given, "encoder" in config.model.model_fields_set)


def load_config(name: str | Path | Config, *changes: Mapping[str, Any]) -> Config:
    """Read a config, then apply changes such as `{"train.epochs": 5}`."""
    return read_request(name, *changes).config


def dotted_keys(kind: type[Settings]) -> list[str]:
    keys = []
    for name, field in kind.model_fields.items():
        inner: Any = field.annotation
        if get_args(inner) and getattr(inner, "__origin__", None) is dict:
            name, inner = f"{name}.NAME", get_args(inner)[1]
        nested = isinstance(inner, type) and issubclass(inner, Settings)
        keys += [f"{name}.{key}" for key in dotted_keys(inner)] if nested else [name]
    return keys


def _nearest_key(key: str, kind: type[Settings]) -> str:
    keys = dotted_keys(kind)
    misplaced = [known for known in keys if known.split(".")[-1] == key.split(".")[-1]]
    sections = [known.rpartition(".")[0] for known in keys if "." in known]
    return difflib.get_close_matches(key, misplaced or keys + sections, n=1, cutoff=0)[0]


def validate[S: Settings](kind: type[S], content: Any, origin: object) -> S:
    """Check settings, and put the first fault in one sentence."""
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            message = f"unknown key {key}; did you mean {_nearest_key(key, kind)}?"
        else:
            reason = fault["msg"].removeprefix("Value error, ")
            given = fault["input"]
            message = f"{key}: " * bool(key) + reason[0].lower() + reason[1:]
            if isinstance(given, str | int | float):
                message += f", not {given!r}"
        raise InputError(f"{origin}: {message}") from None
