"""The graph on a frozen pretrained translator: low-rank adapters, and messages from boxes."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gmnmt.batch import Batch, Tokens, same_sentence
from gmnmt.config import ModelConfig
from gmnmt.errors import InputError
from gmnmt.models.adapters import Exchange, LowRank
from gmnmt.models.attention import Projected, as_bias
from gmnmt.models.cache import DecoderState, Step, flattened
from gmnmt.models.families import Base
from gmnmt.models.layers import Linear
from gmnmt.models.network import Memory, Network, Prediction, twin_of
from gmnmt.models.transformer import Stack


def _adapted(stack: Stack, config: ModelConfig) -> Stack:
    """A twin that shares the stack's weights, with an adapter on every linear map."""
    twin = twin_of(stack)
    for module in [*twin.modules()]:
        for name, part in module.named_children():
            if isinstance(part, nn.Linear):
                setattr(module, name, LowRank(part, config.rank))
            elif isinstance(part, nn.Dropout):
                part.p = config.dropout
    return twin


def _offsets(positions: Tensor) -> Tensor:
    return positions[:, None, :] - positions[:, :, None]


def visual_inputs(batch: Batch, config: ModelConfig) -> tuple[Tensor, ...]:
    edges = batch.complete_edges() if config.exchange == "full" else batch.edges
    return batch.nodes.float(), *edges


def _led_by(lead: int, target: Tokens) -> Tokens:
    """With that token before each sentence. The new ones lie at the end of their rows."""
    firsts = target.owners.masked_fill(target.positions > 0, -1)
    owners = firsts.topk(int((firsts >= 0).sum(1).max())).values
    added = torch.full_like(owners, lead), owners, torch.zeros_like(owners)
    moved = target._replace(positions=target.positions + 1)
    return Tokens(*(torch.cat(pair, 1) for pair in zip(moved, added, strict=True)))


class PretrainedModel(Network):
    """`lead` is a token that the decoder reads before its start token, if it wants one.

    `hidden` is the one that stands for a hidden word.
    """

    def __init__(
        self, config: ModelConfig, base: Base, lead: int | None, hidden: int, feature_size: int
    ) -> None:
        super().__init__()
        self.config, self.lead, self.hidden = config, lead, hidden
        self.encoder, self.decoder = _adapted(base.encoder, config), _adapted(base.decoder, config)
        self.output, self.output_scale = base.output, base.output_scale
        self.exchanges = nn.ModuleDict()  # by the number of the layer that each comes before
        if feature_size and config.exchange != "none":
            self._add_visual_side(feature_size)
        self._trained = [name for name, weight in self.named_parameters() if weight.requires_grad]

    def _add_visual_side(self, feature_size: int) -> None:
        layers, count = len(self.encoder.layers), self.config.message_layers
        if count > layers:
            raise InputError(f"model.message_layers is {count}, but the encoder has only {layers}")
        word_size, size = self.source_embedding.shape[1], self.config.message_size
        self.embed_boxes = nn.Sequential(Linear(feature_size, size), nn.ReLU(), Linear(size, size))
        for n in range(count):
            self.exchanges[str(n * layers // count)] = Exchange(word_size, size, n == count - 1)

    @property
    def source_embedding(self) -> Any:
        return self.encoder.embedding.weight

    def read(self, ids: Tensor, owners: Tensor, positions: Tensor, *visual: Tensor) -> Tensor:
        """The encoder's states. Any `visual` are the nodes, and the two ends of each edge."""
        encoder = self.encoder
        x = encoder.embed(ids, positions)
        bias = encoder.bias(same_sentence(owners, owners), _offsets(positions))
        if visual:
            o = self.embed_boxes(visual[0])
            # Beside hints, a photo that settles nothing must change nothing.
            listens = (ids == self.hidden) | (not self.config.hints)
        for n, layer in enumerate(encoder.layers):
            if visual and str(n) in self.exchanges:
                told, o = self.exchanges[str(n)](x, o, *visual[1:])
                x = torch.where(listens[:, :, None], told, x)
            x = layer(x, bias)
        return encoder.last_norm(x)

    def encode(self, batch: Batch) -> Memory:
        visual = visual_inputs(batch, self.config) if self.exchanges and batch.has_nodes else ()
        return Memory(self.read(*batch.source, *visual), batch.source.owners)

    def project(self, states: Tensor) -> list[Projected]:
        return [own.cross_attention.keys_and_values(states) for own in self.decoder.layers]

    def _output_states(self, y: Tensor) -> Tensor:
        states = self.decoder.last_norm(y) * self.output_scale
        # A further column of the output matrix is its bias.
        return F.pad(states, (0, self.output.shape[1] - states.shape[1]), value=1.0)

    def forward(self, batch: Batch) -> Prediction:
        target = batch.target if self.lead is None else _led_by(self.lead, batch.target)
        memory, offsets = self.encode(batch), _offsets(target.positions)
        causal = same_sentence(target.owners, target.owners) & (offsets <= 0)
        bias = self.decoder.bias(causal, offsets)
        memory_bias = as_bias(same_sentence(target.owners, memory.owners))
        y = self.decoder.embed(target.ids, target.positions)
        for layer, projected in zip(self.decoder.layers, self.project(memory.states), strict=True):
            y = layer(y, bias, projected, memory_bias)
        scored = y[:, : batch.target.ids.shape[1]].flatten(0, 1).index_select(0, batch.scored)
        return Prediction(self._output_states(scored))

    def output_matrix(self) -> Tensor:
        return self.output

    def start(self, memory: Memory) -> DecoderState:
        state = DecoderState(flattened(self.project(memory.states)), memory.owners)
        if self.lead is not None:
            self.step(np.full(len(memory.states), self.lead), state)
        return state

    def advance(self, *inputs: Tensor) -> list[Tensor]:
        step, decoder = Step(*inputs), self.decoder
        y = decoder.embed(step.tokens, step.positions)
        bias, memory_bias = decoder.bias(step.mask, step.offsets), as_bias(step.memory_mask)
        for n, layer in enumerate(decoder.layers):
            y = layer(y, bias, step.memory(n), memory_bias, step.remember)
        return [self.predict(self._output_states(y.flatten(0, 1)), self.output), *step.present]

    def step(self, tokens: np.ndarray, state: DecoderState) -> Tensor:
        return state.step(self.advance, tokens)

    def stored(self) -> dict[str, Tensor]:
        return {name: self.get_parameter(name) for name in self._trained}
