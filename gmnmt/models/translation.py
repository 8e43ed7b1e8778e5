"""The translation model: embeddings, an encoder of choice, and the Transformer decoder."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gmnmt.batch import Batch
from gmnmt.config import ModelConfig
from gmnmt.errors import InputError
from gmnmt.models.cache import DecoderState, Step
from gmnmt.models.decoder import TransformerDecoder
from gmnmt.models.encoders import build_encoder
from gmnmt.models.layers import Linear, PositionalEncoding
from gmnmt.models.network import Memory, Network, Prediction
from gmnmt.plugins import is_plugin


def _checked(memory: object, config: ModelConfig) -> Memory:
    """A plug-in's result, in which a plain mask may stand for the sentences' numbers."""
    if not (
        isinstance(memory, Memory)
        and memory.states.shape == (*memory.owners.shape, config.size)
        and not torch.as_tensor(memory.loss).ndim
    ):
        raise InputError(
            f"{config.encoder} must return Memory(states, mask, loss), with states [sentences, "
            f"length, {config.size}], a mask [sentences, length] and one number, if any, as loss"
        )
    real = memory.owners if memory.owners.dtype == torch.bool else memory.owners >= 0
    rows = torch.arange(len(real), device=real.device)[:, None]
    return Memory(memory.states, torch.where(real, rows, -1), memory.loss)


class TranslationModel(Network):
    """With `shared_vocabulary`, the target's ids are the first of the source's."""

    def __init__(
        self,
        config: ModelConfig,
        source_size: int,
        target_size: int,
        shared_vocabulary: bool,
        feature_size: int,
    ) -> None:
        super().__init__()
        self.config, self.target_size, self.feature_size = config, target_size, feature_size

        def embedding(entries: int) -> nn.Parameter:
            return nn.Parameter(torch.randn(entries, config.size) * config.size**-0.5)

        self.source_embedding = embedding(source_size)
        self.target_embedding = (
            self.source_embedding if shared_vocabulary else embedding(target_size)
        )
        self.output = (
            self.target_embedding
            if config.tie_output
            else Linear(config.size, target_size, bias=False).weight
        )
        self.positions = PositionalEncoding(config.size)
        self.dropout = nn.Dropout(config.dropout)
        self.encoder = build_encoder(config, feature_size)
        self.decoder = TransformerDecoder(config)

    def _embed(self, tokens: Tensor, table: Tensor, positions: Tensor) -> Tensor:
        return self.dropout(self.positions(F.embedding(tokens, table), positions))

    def encode(self, batch: Batch) -> Memory:
        words = self._embed(batch.source.ids, self.source_embedding, batch.source.positions)
        memory = self.encoder(words, batch.for_encoder(self.feature_size, words.dtype))
        return _checked(memory, self.config) if is_plugin(self.config.encoder) else memory

    def forward(self, batch: Batch) -> Prediction:
        y = self._embed(batch.target.ids, self.target_embedding, batch.target.positions)
        memory = self.encode(batch)
        states = self.decoder(y, batch.target, memory)
        return Prediction(states.flatten(0, 1).index_select(0, batch.scored), memory.loss)

    def output_matrix(self) -> Tensor:
        return self.output[: self.target_size]

    def start(self, memory: Memory) -> DecoderState:
        return self.decoder.start(memory)

    def advance(self, *inputs: Tensor) -> list[Tensor]:
        step = Step(*inputs)
        y = self.decoder.step(self._embed(step.tokens, self.target_embedding, step.positions), step)
        return [self.predict(y.flatten(0, 1), self.output_matrix()), *step.present]

    def step(self, tokens: np.ndarray, state: DecoderState) -> Tensor:
        return state.step(self.advance, tokens)

    def hidden_matrices(self) -> list[nn.Parameter]:
        parts = [*self.encoder.modules(), *self.decoder.modules()]
        maps = [part for part in parts if not isinstance(part, nn.Embedding)]
        return [w for part in maps for w in part.parameters(recurse=False) if w.ndim == 2]
