"""Several models that search as one, by the mean of their probabilities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gmnmt.batch import Batch
from gmnmt.search import State


def _mean(log_probs: list[Tensor]) -> Tensor:
    return torch.stack(log_probs).logsumexp(0) - math.log(len(log_probs))


@dataclass
class EnsembleState:
    members: list[State]

    def select(self, rows: np.ndarray) -> None:
        for state in self.members:
            state.select(rows)


class Ensemble(nn.Module):
    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)

    def encode(self, batch: Batch) -> list[Any]:
        return [member.encode(batch) for member in self.members]

    def start(self, memory: list[Any]) -> EnsembleState:
        return EnsembleState([m.start(own) for m, own in zip(self.members, memory, strict=True)])

    def step(self, tokens: np.ndarray, state: EnsembleState) -> Tensor:
        steps = [m.step(tokens, own) for m, own in zip(self.members, state.members, strict=True)]
        return _mean(steps)

    def log_probs(self, batch: Batch) -> Tensor:
        return _mean([member.log_probs(batch) for member in self.members])
