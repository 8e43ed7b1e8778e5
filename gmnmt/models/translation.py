"""The translation model: embeddings, an encoder of choice, and the Transformer decoder."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gmnmt.batch import Batch
from gmnmt.config import ModelConfig
from gmnmt.constants import MAX_POSITIONS
from gmnmt.models.decoder import DecoderState, TransformerDecoder
from gmnmt.models.encoders import build_encoder
from gmnmt.models.graph_encoder import Memory
from gmnmt.models.layers import Dropout, Linear, add_positions, compute_dtype, linear, sinusoids


class TranslationModel(nn.Module):
    """With `shared_vocabulary`, the target's ids are the first of the source's."""

    positions: Tensor

    def __init__(
        self,
        config: ModelConfig,
        source_size: int,
        target_size: int,
        shared_vocabulary: bool,
        feature_size: int,
    ) -> None:
        super().__init__()
        self.target_size = target_size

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
        positions = sinusoids(torch.arange(MAX_POSITIONS), config.size)
        self.register_buffer("positions", positions, persistent=False)
        self.dropout = Dropout(config.dropout)
        self.encoder = build_encoder(config, feature_size)
        self.decoder = TransformerDecoder(config)

    def _embed(self, tokens: Tensor, table: Tensor, positions: Tensor | int) -> Tensor:
        vectors = add_positions(F.embedding(tokens, table), self.positions[positions])
        return self.dropout(vectors.to(compute_dtype(table)))

    def encode(self, batch: Batch) -> Memory:
        ids, _, positions = batch.source
        return self.encoder(self._embed(ids, self.source_embedding, positions), batch)

    def output_matrix(self) -> Tensor:
        """[vocabulary, size]: logits are states times its transpose."""
        return self.output[: self.target_size]

    def forward(self, batch: Batch) -> Tensor:
        """[tokens, size] the states that predict `batch.gold`, given the tokens before each."""
        ids, _, positions = batch.target
        y = self._embed(ids, self.target_embedding, positions)
        states = self.decoder(y, batch.target, self.encode(batch))
        return states.flatten(0, 1).index_select(0, batch.scored)

    def log_probs(self, batch: Batch) -> Tensor:
        """[tokens, vocabulary] at each position of `batch.gold`."""
        return linear(self(batch), self.output_matrix()).log_softmax(1)

    def start(self, memory: Memory) -> DecoderState:
        return self.decoder.start(memory)

    def step(self, tokens: np.ndarray, state: DecoderState) -> Tensor:
        ids = torch.from_numpy(tokens).to(self.output.device)
        y = self._embed(ids, self.target_embedding, state.position)
        return linear(self.decoder.step(y, state), self.output_matrix()).log_softmax(1)
