"""The class and the kinds of value that all settings are made of."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
)


def listed(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, str | Path) else value


def _home_expanded(value: Any) -> Any:
    return os.path.expanduser(value) if isinstance(value, str) else value  # noqa: PTH111


Count = Annotated[int, Field(ge=1)]
Size = Annotated[int, Field(ge=1, le=16_384)]
Layers = Annotated[int, Field(ge=1, le=64)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Chance = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0)]
Location = Annotated[Path, BeforeValidator(_home_expanded)]
# Names become file names, so they may not climb out of a folder.
NAME = r"^\w[\w.+-]*$"
Name = Annotated[str, Field(pattern=NAME, max_length=100)]
PLUGIN = r"[^\W\d]\w*(\.\w+)*:\w+"


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_validate({**dict(self), **changes})


def one_of(name: str, *built_in: str) -> str:
    if name not in built_in and not re.fullmatch(PLUGIN, name):
        raise ValueError(f"give {' or '.join([*built_in, 'package.module:Name'])}")
    return name
