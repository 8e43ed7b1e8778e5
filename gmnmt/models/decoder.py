"""The Transformer decoder."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from gmnmt.batch import Tokens, same_sentence
from gmnmt.config import ModelConfig
from gmnmt.models.attention import CrossAttention, Remember, SelfAttention
from gmnmt.models.cache import DecoderState
from gmnmt.models.layers import FeedForward, final_norm
from gmnmt.models.network import Memory
from gmnmt.models.rotary import Rotary, Turn


class DecoderLayer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.attention = SelfAttention(config)
        self.cross_attention = CrossAttention(config)
        self.feed_forward = FeedForward(config)

    def forward(
        self,
        y: Tensor,
        mask: Tensor,
        turn: Turn | None,
        memory: Tensor,
        memory_mask: Tensor,
        remember: Remember | None = None,
    ) -> Tensor:
        y = self.attention(y, mask, turn, remember)
        y = self.cross_attention(y, memory, memory_mask)
        return self.feed_forward(y)


class TransformerDecoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))
        self.norm = final_norm(config)
        self.rotary = Rotary(config) if config.rotary else None

    def _project(self, memory: Memory) -> list[Tensor]:
        return [layer.cross_attention.keys_and_values(memory.states) for layer in self.layers]

    def forward(self, y: Tensor, target: Tokens, memory: Memory) -> Tensor:
        """Decode whole embedded targets, [rows, length, size]."""
        causal = same_sentence(target.owners, target.owners).tril()
        memory_mask = same_sentence(target.owners, memory.owners)
        turn = self.rotary(target.positions, y) if self.rotary else None
        for layer, keys_and_values in zip(self.layers, self._project(memory), strict=True):
            y = layer(y, causal, turn, keys_and_values, memory_mask)
        return self.norm(y)

    def start(self, memory: Memory) -> DecoderState:
        return DecoderState(self._project(memory), memory.owners[:, None] >= 0)

    def step(self, y: Tensor, state: DecoderState) -> Tensor:
        """Decode one embedded token for each hypothesis, [hypotheses, size]."""
        turn = self.rotary(state.position, y) if self.rotary else None
        places, mask = (torch.from_numpy(array).to(y.device) for array in state.advance())
        sentences, width, _ = mask.shape
        y = y.new_zeros(sentences * width, y.shape[1]).index_copy_(0, places, y)
        y = y.view(sentences, width, -1)
        for n, layer in enumerate(self.layers):
            y = layer(y, mask, turn, state.memory[n], state.memory_mask, partial(state.remember, n))
        return self.norm(y).flatten(0, 1).index_select(0, places)
