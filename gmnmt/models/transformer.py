"""One Transformer that T5, Marian, mBART and M2M100 are all cases of, given their own parts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gmnmt.models.attention import Projected, Remember, as_bias, join_heads, split_heads


class Attend(nn.Module):
    """softmax(scale · q · k + bias) · v"""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale, self.softmax = scale, nn.Softmax(-1)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        weights = self.softmax(torch.add(bias, queries @ keys.mT, alpha=self.scale))
        return join_heads(weights @ values)


class Attention(nn.Module):
    def __init__(self, maps: list[nn.Module], heads: int, scale: float) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = maps
        self.heads, self.attend = heads, Attend(scale)

    def _heads(self, x: Tensor) -> Tensor:
        return split_heads(x, self.heads).squeeze(0)

    def keys_and_values(self, x: Tensor) -> Projected:
        return Projected(self._heads(self.key(x)), self._heads(self.value(x)))

    def forward(
        self, x: Tensor, bias: Tensor, memory: Projected | None, remember: Remember | None = None
    ) -> Tensor:
        """Attends to the keys and values in `memory`, or else to x itself."""
        seen = memory or self.keys_and_values(x)
        keys, values = remember(*seen[:2]) if remember else seen[:2]
        queries = self._heads(seen.by_sentence(self.query(x)))
        return self.output(seen.by_hypothesis(self.attend(queries, keys, values, bias)))


class FeedForward(nn.Module):
    def __init__(
        self,
        activation: Callable[[Tensor], Tensor],
        up: nn.Module,
        down: nn.Module,
        gated: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.activation, self.up, self.down, self.gated = activation, up, down, gated

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.activation(self.up(x))
        return self.down(hidden * self.gated(x) if self.gated else hidden)


class Layer(nn.Module):
    """Its parts are self-attention, in a decoder cross-attention, and a feed-forward network."""

    def __init__(self, parts: list[nn.Module], norms: list[nn.Module], pre_norm: bool) -> None:
        super().__init__()
        self.attention, self.feed_forward = parts[0], parts[-1]
        self.cross_attention = parts[1] if len(parts) == 3 else None
        self.norms, self.pre_norm, self.dropout = nn.ModuleList(norms), pre_norm, nn.Dropout(0)

    def _add(self, x: Tensor, norm: nn.Module, part: nn.Module, *inputs: Any) -> Tensor:
        if self.pre_norm:
            return x + self.dropout(part(norm(x), *inputs))
        return norm(x + self.dropout(part(x, *inputs)))

    def forward(
        self,
        x: Tensor,
        bias: Tensor,
        memory: Projected | None = None,
        memory_bias: Tensor | None = None,
        remember: Remember | None = None,
    ) -> Tensor:
        x = self._add(x, self.norms[0], self.attention, bias, None, remember)
        if self.cross_attention:
            x = self._add(x, self.norms[1], self.cross_attention, memory_bias, memory)
        return self._add(x, self.norms[-1], self.feed_forward)


class Ends(NamedTuple):
    """What comes before and after a stack's layers. A family has one of the two tables."""

    embedding: nn.Module
    scale: float = 1.0
    positions: Tensor | None = None  # [positions, size], added to the embeddings
    distances: Tensor | None = None  # [2 · reach + 1, heads], added to the attention scores
    first_norm: nn.Module | None = None
    last_norm: nn.Module | None = None


class Stack(nn.Module):
    """An encoder or a decoder. Its caller runs the layers, and may put its own between them."""

    positions: Tensor | None
    distances: Tensor | None

    def __init__(self, layers: list[Layer], ends: Ends) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList(layers)
        self.embedding, self.scale = ends.embedding, ends.scale
        self.first_norm = ends.first_norm or nn.Identity()
        self.last_norm = ends.last_norm or nn.Identity()
        self.register_buffer("positions", ends.positions)
        self.register_buffer("distances", ends.distances)

    def embed(self, ids: Tensor, positions: Tensor) -> Tensor:
        """The states stay in float32 from here on, whatever the type of the products."""
        x = self.embedding(ids).float() * self.scale
        if self.positions is not None:
            x = x + self.positions[positions.clamp(max=len(self.positions) - 1)]
        return self.first_norm(x)

    def bias(self, mask: Tensor, offsets: Tensor) -> Tensor:
        """Both are [rows, queries, keys]. An offset is the key's position less the query's."""
        if self.distances is None:
            return as_bias(mask)
        reach = len(self.distances) // 2
        scores = self.distances[offsets.clamp(-reach, reach) + reach]
        return (as_bias(mask) + scores.permute(0, 3, 1, 2)).contiguous()
