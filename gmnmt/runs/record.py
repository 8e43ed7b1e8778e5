"""A run's record of its settings, data and code, from which its splits can be opened again."""

import platform
from collections.abc import Collection
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from gmnmt.config import Config
from gmnmt.config_files import load_config, validate
from gmnmt.constants import VERSION
from gmnmt.corpus.prepare import TEXT_LIBRARIES
from gmnmt.corpus.prepared import Prepared
from gmnmt.files import code_digest, expecting_whole, read_versioned, write_json

FORMAT = 2
_LIBRARIES = ("torch", "numpy", "sacrebleu", "safetensors", *TEXT_LIBRARIES)


def versions(config: Config) -> dict[str, str]:
    return {
        "gmnmt": VERSION,
        "code": code_digest(plugins=config.plugins),
        "python": platform.python_version(),
        **{name: version(name) for name in _LIBRARIES},
    }


def is_upgrade(then: dict[str, str], now: dict[str, str]) -> bool:
    """Whether gmnmt or a library is at another version, and has not merely been edited."""
    return any(then.get(name) != now[name] for name in ("gmnmt", *_LIBRARIES))


def data_entry(prepared: Prepared) -> dict[str, Any]:
    return {
        "digest": prepared.digest,
        "prepared": prepared.folder.resolve(),
        "features": prepared.store and prepared.store.folder.resolve(),
        **{key: value for key, value in prepared.manifest.items() if key != "format"},
    }


def _absolute(value: Any) -> Any:
    """With absolute paths, a run finds its data from any working folder."""
    if isinstance(value, dict):
        return {key: _absolute(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [*map(_absolute, value)]
    return value.resolve() if isinstance(value, Path) else value


@dataclass(frozen=True)
class Record:
    config: Config
    data: dict[str, Any]
    notes: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        content = read_versioned(path, "a run's folder", FORMAT)
        with expecting_whole(path):
            config = validate(Config, content.pop("config"), path)
            if content.pop("format") == 1:
                config = load_config(config, {"text.tokenizer": "moses"})  # It had no other.
            return cls(config, content.pop("data"), content)

    def write(self, path: Path) -> None:
        config = _absolute(self.config.model_dump())
        write_json(path, {"format": FORMAT, "config": config, "data": self.data, **self.notes})

    @property
    def checked(self) -> dict[str, Any]:
        """The versions, data and results that it last went on with. Version 1 had its first."""
        first = {"versions": self.notes["versions"], "data": self.data["digest"]}
        return dict(self.notes.get("checked", first))

    def prepared(self, trusted: Collection[str] = ()) -> Prepared | None:
        """The data that it trained on, unless that has gone or changed."""
        folder, features = Path(self.data["prepared"]), self.data["features"]
        if not folder.exists():
            return None
        prepared = Prepared.open(folder, features and Path(features), trusted)
        return prepared if prepared.digest == self.data["digest"] else None
