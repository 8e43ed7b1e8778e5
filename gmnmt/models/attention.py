"""Multi-head attention. A mask is [rows, queries or 1, keys], and true where a query may look."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gmnmt.config import ModelConfig
from gmnmt.models.layers import Linear, Residual
from gmnmt.models.rotary import Turn

# Takes a step's keys and values, and gives those of all steps so far.
type Remember = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
# Finite, so that a query that may look nowhere gives no NaN.
MASKED = -1e9


def split_heads(x: Tensor, heads: int, parts: int = 1) -> Tensor:
    """[rows, length, parts · size] to [parts, rows, heads, length, size / heads]"""
    return x.unflatten(2, (parts, heads, -1)).permute(2, 0, 3, 1, 4).contiguous()


def join_heads(x: Tensor) -> Tensor:
    """[rows, heads, length, size / heads] to [rows, length, size]"""
    return x.transpose(1, 2).flatten(2)


def as_bias(mask: Tensor) -> Tensor:
    """[rows, queries, keys] to scores for all heads, [rows, 1, queries, keys]"""
    return torch.where(mask, 0.0, MASKED)[:, None]


class Projected(NamedTuple):
    """The memory's keys and values. In a search, a sentence's hypotheses all share its row."""

    keys: Tensor
    values: Tensor
    grid: Tensor | None = None  # [sentences, width] which of a step's tokens is in each place
    places: Tensor | None = None  # [hypotheses, new] the place of each, in the flattened grid

    def by_sentence(self, x: Tensor) -> Tensor:
        return x if self.grid is None else x.flatten(0, 1)[self.grid]

    def by_hypothesis(self, x: Tensor) -> Tensor:
        return x if self.places is None else x.flatten(0, 1)[self.places]


class Attend(nn.Module):
    """softmax(q · k / √(d / heads)) · v"""

    def __init__(self, dropout: float = 0.0) -> None:
        super().__init__()
        self.softmax = nn.Softmax(-1)
        self.dropout = nn.Dropout(dropout)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        scores = queries @ keys.mT / queries.shape[-1] ** 0.5
        weights = self.softmax(scores.masked_fill(~mask[:, None], MASKED))
        return join_heads(self.dropout(weights) @ values)


class SelfAttention(nn.Module):
    """Add(x, attention(x)), with queries, keys, values and output all projected."""

    def __init__(self, config: ModelConfig, dropout: float = 0.0) -> None:
        super().__init__()
        self.heads = config.heads
        self.project = Linear(config.size, config.size, parts=3)
        self.attend = Attend(dropout)
        self.output = Linear(config.size, config.size)
        self.residual = Residual(config)

    def forward(
        self, x: Tensor, mask: Tensor, turn: Turn | None = None, remember: Remember | None = None
    ) -> Tensor:
        projected = self.project(self.residual.read(x))
        queries, keys, values = split_heads(projected, self.heads, 3).unbind()
        if turn:
            queries, keys = turn(queries), turn(keys)
        if remember:
            keys, values = remember(keys, values)
        return self.residual.add(x, self.output(self.attend(queries, keys, values, mask)))


class BoxAttention(nn.Module):
    """Add(o, attention(o)), with only queries and keys projected."""

    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__()
        self.heads = config.heads
        self.project = Linear(config.size, config.size, parts=2)
        self.attend = Attend(dropout)
        self.residual = Residual(config)

    def forward(self, o: Tensor, mask: Tensor) -> Tensor:
        read = self.residual.read(o)
        queries, keys = split_heads(self.project(read), self.heads, 2).unbind()
        values = split_heads(read, self.heads).squeeze(0)
        return self.residual.add(o, self.attend(queries, keys, values, mask))


class CrossAttention(nn.Module):
    """Add(y, attention(y, memory))"""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.query = Linear(config.size, config.size)
        self.project = Linear(config.size, config.size, parts=2)
        self.attend = Attend()
        self.output = Linear(config.size, config.size)
        self.residual = Residual(config)

    def keys_and_values(self, memory: Tensor) -> Projected:
        return Projected(*split_heads(self.project(memory), self.heads, 2).unbind())

    def forward(self, y: Tensor, memory: Projected, mask: Tensor) -> Tensor:
        queries = memory.by_sentence(self.query(self.residual.read(y)))
        mixed = self.attend(split_heads(queries, self.heads).squeeze(0), *memory[:2], mask)
        return self.residual.add(y, self.output(memory.by_hypothesis(mixed)))
