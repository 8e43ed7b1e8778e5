"""The Transformer decoder."""

from typing import Any

from torch import Tensor, nn

from gmnmt.batch import Tokens, same_sentence
from gmnmt.config import ModelConfig
from gmnmt.models.attention import CrossAttention, Projected, Remember, SelfAttention
from gmnmt.models.cache import DecoderState, Step, flattened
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
        memory: Projected,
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

    def _project(self, memory: Memory) -> list[Projected]:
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
        return DecoderState(flattened(self._project(memory)), memory.owners)

    def step(self, y: Tensor, step: Step) -> Tensor:
        """Decode one embedded token for each hypothesis, [hypotheses, 1, size]."""
        turn = self.rotary(step.positions, y) if self.rotary else None
        for n, layer in enumerate(self.layers):
            y = layer(y, step.mask, turn, step.memory(n), step.memory_mask, step.remember)
        return self.norm(y)
