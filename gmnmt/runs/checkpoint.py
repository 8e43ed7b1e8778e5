"""The last checkpoint: all that training needs to go on as if it had never stopped."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import safetensors.torch
from torch import Tensor

from gmnmt.files import require_format, write_bytes
from gmnmt.runs.weights import read_tensors

FORMAT = 1


@dataclass
class Checkpoint:
    history: list[dict[str, Any]] = field(default_factory=list)  # a row for each validation
    snapshots: list[dict[str, Tensor]] = field(default_factory=list)  # the latest weights last
    optimizer: dict[str, Tensor] = field(default_factory=dict)

    @property
    def step(self) -> int:
        return int(self.history[-1]["step"]) if self.history else 0

    def save(self, path: Path) -> None:
        groups = [("optimizer", self.optimizer), *enumerate(self.snapshots)]
        tensors = {f"{g}/{name}": t.cpu() for g, group in groups for name, t in group.items()}
        notes = {"format": FORMAT, "history": self.history, "snapshots": len(self.snapshots)}
        write_bytes(path, safetensors.torch.save(tensors, {"gmnmt": json.dumps(notes)}))

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.exists():
            return cls()
        tensors, metadata = read_tensors(path)
        notes = json.loads(metadata.get("gmnmt", "{}"))
        require_format(path, notes.get("format"), FORMAT)

        def group(name: object) -> dict[str, Tensor]:
            prefix = f"{name}/"
            return {k.removeprefix(prefix): t for k, t in tensors.items() if k.startswith(prefix)}

        return cls(notes["history"], [*map(group, range(notes["snapshots"]))], group("optimizer"))
