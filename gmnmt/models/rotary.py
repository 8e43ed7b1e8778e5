"""Rotary positions (Su et al. 2021): turned queries and keys let attention see distances."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gmnmt.config import ModelConfig
from gmnmt.constants import MAX_POSITIONS

# The usual 10,000 would leave most dimensions all but unturned within a sentence.
_BASE = 100


class Turn(NamedTuple):
    """Turns each pair of dimensions k and k + half of a head by its token's angle."""

    cosines: Tensor
    sines: Tensor  # negated in the first half

    def __call__(self, x: Tensor) -> Tensor:
        return torch.addcmul(x * self.cosines, x.roll(x.shape[-1] // 2, -1), self.sines)


class Rotary(nn.Module):
    table: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        half = config.size // config.heads // 2
        angles = torch.arange(MAX_POSITIONS)[:, None] / _BASE ** (torch.arange(half) / half)
        angles = torch.cat([-angles, angles], 1)
        self.register_buffer("table", torch.stack([angles.cos(), angles.sin()]), persistent=False)

    def forward(self, positions: Tensor, like: Tensor) -> Turn:
        """`positions` is [rows, length]."""
        return Turn(*self.table[:, positions[:, None]].to(like.dtype))
