"""Multi-head attention, laid out for many short sentences."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gmnmt.config import ModelConfig
from gmnmt.models.layers import Dropout, Linear, Residual
from gmnmt.models.rotary import Turn


def attention_bias(visible: Tensor, heads: int, like: Tensor) -> Tensor:
    """Turn a [batch, queries or 1, keys] mask into scores to add, [batch · heads, ...]."""
    return torch.where(visible, 0.0, -1e9).to(like.dtype).repeat_interleave(heads, 0)


def split_heads(x: Tensor, heads: int, parts: int = 1) -> Tensor:
    """[batch, length, parts · size] to [parts, batch · heads, length, size / heads]"""
    batch, length, _ = x.shape
    split = x.view(batch, length, parts, heads, -1).permute(2, 0, 3, 1, 4)
    return split.reshape(parts, batch * heads, length, -1)


class Softmax(nn.Module):
    """Over the last dimension."""

    def forward(self, scores: Tensor) -> Tensor:
        short = scores.shape[-1] * scores.element_size() < 64
        if short and scores.is_cpu and scores.numel() > 2048:
            # Rows shorter than a CPU's vectors take ten times as long as columns do.
            return scores.permute(2, 0, 1).contiguous().softmax(0).permute(1, 2, 0).contiguous()
        return scores.softmax(-1)


class Attend(nn.Module):
    """softmax(q · k / √(d / heads)) · v, with the heads joined again."""

    def __init__(self, heads: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.heads = heads
        self.softmax = Softmax()
        self.dropout = Dropout(dropout)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        _, length, head_size = queries.shape
        if self.training and queries.is_cuda:
            # One kernel for all that follows. On a CPU it is slower.
            q, k, v, mask = (
                x.unflatten(0, (-1, self.heads)) for x in (queries, keys, values, bias)
            )
            mixed = F.scaled_dot_product_attention(q, k, v, mask, self.dropout.rate)
            return mixed.transpose(1, 2).flatten(2)
        scores = torch.baddbmm(bias, queries, keys.mT, alpha=head_size**-0.5)
        mixed = torch.bmm(self.dropout.forward(self.softmax(scores)), values)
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
        turn: Turn | None = None,
        remember: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] | None = None,
    ) -> Tensor:
        projected = self.project(self.residual.read(x))
        queries, keys, values = split_heads(projected, self.attend.heads, 3).unbind()
        if turn:
            queries, keys = turn(queries), turn(keys)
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
