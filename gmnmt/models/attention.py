"""Multi-head attention, laid out for many short sentences."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from gmnmt.config import ModelConfig
from gmnmt.models.layers import Dropout, Linear, Residual


def attention_bias(visible: Tensor, heads: int, like: Tensor) -> Tensor:
    """Turn a mask into [keys, batch · heads, queries] scores to add, for queries `like` these.

    `visible` broadcasts to [batch, queries, keys].
    """
    batch, queries = like.shape[:2]
    bias = torch.where(visible, 0.0, -1e9).to(like.dtype).permute(2, 0, 1)[:, :, None]
    return bias.expand(-1, batch, heads, queries).contiguous().flatten(1, 2)


def split_heads(x: Tensor, heads: int, parts: int = 1) -> Tensor:
    """[batch, length, parts · size] to [parts, batch · heads, length, size / heads]"""
    batch, length, _ = x.shape
    split = x.view(batch, length, parts, heads, -1).permute(2, 0, 3, 1, 4)
    return split.reshape(parts, batch * heads, length, -1)


class Attend(nn.Module):
    """softmax(q · k / √(d / heads)) · v, with the heads joined again."""

    def __init__(self, heads: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.heads = heads
        # Keys come first, since a CPU cannot vectorise a softmax along rows as short as these.
        self.softmax = nn.Softmax(0)
        self.dropout = Dropout(dropout)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        _, length, head_size = queries.shape
        scores = torch.bmm(keys, queries.mT).transpose(0, 1)
        weights = self.softmax(torch.add(bias, scores, alpha=head_size**-0.5))
        weights = self.dropout.forward(weights).transpose(0, 1).contiguous()
        mixed = torch.bmm(weights.mT, values)
        return mixed.view(-1, self.heads, length, head_size).transpose(1, 2).flatten(2)


class SelfAttention(nn.Module):
    """Add(x, attention(x)), with queries, keys, values and output all projected."""

    def __init__(self, config: ModelConfig, dropout: float = 0.0) -> None:
        super().__init__()
        self.project = Linear(config.size, config.size, parts=3)
        self.attend = Attend(config.heads, dropout)
        self.output = Linear(config.size, config.size)
        self.residual = Residual(config)

    def forward(
        self,
        x: Tensor,
        bias: Tensor,
        remember: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] | None = None,
    ) -> Tensor:
        projected = self.project(self.residual.read(x))
        queries, keys, values = split_heads(projected, self.attend.heads, 3).unbind()
        if remember:
            keys, values = remember(keys, values)
        return self.residual.add(x, self.output(self.attend(queries, keys, values, bias)))


class BoxAttention(nn.Module):
    """Add(o, attention(o)), with only queries and keys projected."""

    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__()
        self.project = Linear(config.size, config.size, parts=2)
        self.attend = Attend(config.heads, dropout)
        self.residual = Residual(config)

    def forward(self, boxes: Tensor, bias: Tensor) -> Tensor:
        read = self.residual.read(boxes)
        queries, keys = split_heads(self.project(read), self.attend.heads, 2).unbind()
        values = split_heads(read, self.attend.heads).squeeze(0)
        return self.residual.add(boxes, self.attend(queries, keys, values, bias))


class CrossAttention(nn.Module):
    """Add(y, attention(y, memory))"""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.query = Linear(config.size, config.size)
        self.project = Linear(config.size, config.size, parts=2)
        self.attend = Attend(config.heads)
        self.output = Linear(config.size, config.size)
        self.residual = Residual(config)

    def keys_and_values(self, memory: Tensor) -> Tensor:
        return split_heads(self.project(memory), self.attend.heads, 2)

    def forward(self, y: Tensor, keys_and_values: Tensor, bias: Tensor) -> Tensor:
        queries = split_heads(self.query(self.residual.read(y)), self.attend.heads).squeeze(0)
        mixed = self.attend(queries, *keys_and_values.unbind(), bias)
        return self.residual.add(y, self.output(mixed))
