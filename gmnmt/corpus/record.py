"""A run's record of its settings and data, from which its splits can be opened again."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gmnmt.config import Config
from gmnmt.config_files import validate
from gmnmt.corpus.prepared import Prepared
from gmnmt.errors import InputError
from gmnmt.files import read_versioned, write_json

FORMAT = 1
FILE = "run.json"


def _absolute(value: Any) -> Any:
    """With absolute paths, a run finds its data from any working folder."""
    if isinstance(value, dict):
        return {key: _absolute(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [*map(_absolute, value)]
    return value.resolve() if isinstance(value, Path) else value


def write_record(run: Path, config: Config, prepared: Prepared, **notes: Any) -> None:
    data = {
        "digest": prepared.digest,
        "prepared": prepared.folder.resolve(),
        "features": prepared.store and prepared.store.folder.resolve(),
        **prepared.manifest,
    }
    content = {"format": FORMAT, "config": _absolute(config.model_dump()), "data": data, **notes}
    write_json(run / FILE, content)


@dataclass(frozen=True)
class Record:
    config: Config
    data: dict[str, Any]
    notes: dict[str, Any]

    @classmethod
    def read(cls, run: Path) -> Self:
        content = read_versioned(run / FILE, "a run's folder", FORMAT)
        return cls(
            validate(Config, content.pop("config"), run / FILE), content.pop("data"), content
        )

    def prepared(self) -> Prepared:
        folder, features = Path(self.data["prepared"]), self.data["features"]
        prepared = Prepared.open(folder, features and Path(features)) if folder.exists() else None
        if not prepared or prepared.digest != self.data["digest"]:
            raise InputError(
                f"the run's data in {folder} has gone or changed: repeat its train command, "
                "which restores the data and keeps the model"
            )
        return prepared
