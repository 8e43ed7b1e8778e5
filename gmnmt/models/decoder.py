"""The Transformer decoder, and the state that it keeps while searching."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from gmnmt.batch import Tokens, same_sentence
from gmnmt.config import ModelConfig
from gmnmt.models.attention import CrossAttention, SelfAttention, attention_bias
from gmnmt.models.graph_encoder import Memory
from gmnmt.models.layers import FeedForward, final_norm
from gmnmt.models.rotary import Rotary, Turn
from gmnmt.search import rank_in_group

_FIRST_CAPACITY = 64
# Dropping finished sentences copies the cache, so it waits until this share is still live.
_COMPACT_BELOW = 0.75


class DecoderState:
    """A sentence's hypotheses form a tree, and share one cache that only grows.

    Each hypothesis attends to the cache entries of its own ancestors. Choosing hypotheses
    therefore moves a small mask, never the keys and values.
    """

    def __init__(self, memory: list[Tensor], memory_visible: Tensor) -> None:
        self.memory = memory  # for each layer, [2, sentences · heads, source length, head size]
        self.memory_visible = memory_visible  # [sentences, 1, source length]
        _, groups, _, head_size = memory[0].shape
        self.cache = [memory[0].new_empty(2, groups, _FIRST_CAPACITY, head_size) for _ in memory]
        self.sentence = np.arange(len(memory_visible))  # [hypotheses]
        self.ancestors = np.zeros((len(memory_visible), 0), bool)  # [hypotheses, cache entries]
        self.position = 0

    def select(self, rows: np.ndarray) -> None:
        self.sentence, self.ancestors = self.sentence[rows], self.ancestors[rows]
        sentences = len(self.memory_visible)
        if sentences == 1:
            return
        live, renumbered = np.unique(self.sentence, return_inverse=True)
        if len(live) <= _COMPACT_BELOW * sentences:
            kept = torch.from_numpy(live).to(self.memory_visible.device)

            def compact(x: Tensor) -> Tensor:
                return x.unflatten(1, (sentences, -1)).index_select(1, kept).flatten(1, 2)

            self.sentence, self.memory_visible = renumbered, self.memory_visible[kept]
            self.memory = [compact(layer) for layer in self.memory]
            self.cache = [compact(layer) for layer in self.cache]

    def advance(self) -> tuple[np.ndarray, np.ndarray]:
        """Give each hypothesis a cache entry, and a place in a [sentences, width] grid.

        Returns the flat places, and the grid's [sentences, width, cache entries] mask.
        """
        column = rank_in_group(self.sentence)
        width = column.max() + 1
        self.ancestors = np.concatenate([self.ancestors, column[:, None] == np.arange(width)], 1)
        entries = self.ancestors.shape[1]
        if entries > self.cache[0].shape[2]:
            self.cache = [torch.cat([layer, layer], 2) for layer in self.cache]
        visible = np.zeros((len(self.memory_visible), width, entries), bool)
        visible[self.sentence, column] = self.ancestors
        self.position += 1
        return self.sentence * width + column, visible

    def remember(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Cache this step's keys and values, and return all so far."""
        all_keys, all_values = self.cache[layer][:, :, : self.ancestors.shape[1]].unbind()
        all_keys[:, -keys.shape[1] :] = keys
        all_values[:, -keys.shape[1] :] = values
        return all_keys, all_values


class DecoderLayer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.attention = SelfAttention(config)
        self.cross_attention = CrossAttention(config)
        self.feed_forward = FeedForward(config)

    def forward(
        self,
        y: Tensor,
        bias: Tensor,
        turn: Turn | None,
        memory: Tensor,
        memory_bias: Tensor,
        remember: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] | None,
    ) -> Tensor:
        y = self.attention(y, bias, turn, remember)
        y = self.cross_attention(y, memory, memory_bias)
        return self.feed_forward(y)


class TransformerDecoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.layers = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))
        self.norm = final_norm(config)
        self.rotary = Rotary(config) if config.rotary else None

    def _project(self, memory: Memory) -> list[Tensor]:
        attentions = [part for part in self.layers.modules() if isinstance(part, CrossAttention)]
        return [attention.keys_and_values(memory.states) for attention in attentions]

    def _run(
        self,
        y: Tensor,
        positions: Tensor | int,
        visible: Tensor,
        memory: list[Tensor],
        memory_visible: Tensor,
        state: DecoderState | None = None,
    ) -> Tensor:
        bias = attention_bias(visible, self.heads, y)
        memory_bias = attention_bias(memory_visible, self.heads, y)
        turn = self.rotary(positions, y) if self.rotary else None
        for index, layer in enumerate(self.layers):
            remember = partial(state.remember, index) if state else None
            y = layer(y, bias, turn, memory[index], memory_bias, remember)
        return self.norm(y)

    def forward(self, y: Tensor, target: Tokens, memory: Memory) -> Tensor:
        """Decode whole embedded targets, [rows, length, size]."""
        _, owners, positions = target
        causal, own = same_sentence(owners, owners).tril(), same_sentence(owners, memory.owners)
        return self._run(y, positions, causal, self._project(memory), own)

    def start(self, memory: Memory) -> DecoderState:
        return DecoderState(self._project(memory), memory.owners[:, None] >= 0)

    def step(self, y: Tensor, state: DecoderState) -> Tensor:
        """Decode one embedded token for each hypothesis, [hypotheses, size]."""
        places, visible = (torch.from_numpy(array).to(y.device) for array in state.advance())
        sentences, width, _ = visible.shape
        grid = y.new_zeros(sentences * width, y.shape[1]).index_copy_(0, places, y)
        grid = grid.view(sentences, width, -1)
        grid = self._run(
            grid, state.position - 1, visible, state.memory, state.memory_visible, state
        )
        return grid.flatten(0, 1).index_select(0, places)
