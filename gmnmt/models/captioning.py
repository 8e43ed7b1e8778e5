"""NeuralTalk2 (Karpathy): an LSTM language model whose first input is the photo."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gmnmt.batch import Batch
from gmnmt.config import ModelConfig
from gmnmt.models.layers import Linear
from gmnmt.models.network import Network, Prediction


@dataclass
class LSTMState:
    hidden: Tensor  # [layers, hypotheses, size]
    cell: Tensor

    def select(self, rows: np.ndarray) -> None:
        self.hidden, self.cell = self.hidden[:, rows], self.cell[:, rows]


class CaptionModel(Network):
    def __init__(self, config: ModelConfig, vocabulary_size: int, feature_size: int) -> None:
        super().__init__()
        self.embed_photo = Linear(feature_size, config.size)
        self.embedding = nn.Embedding(vocabulary_size, config.size)
        between_layers = config.dropout if config.decoder_layers > 1 else 0.0
        self.lstm = nn.LSTM(
            config.size,
            config.size,
            config.decoder_layers,
            batch_first=True,
            dropout=between_layers,
        )
        self.dropout = nn.Dropout(config.dropout)
        self.output = Linear(config.size, vocabulary_size)

    def encode(self, batch: Batch) -> Tensor:
        """[photos, 1, size]"""
        return self.embed_photo(batch.nodes.to(self.output.weight.dtype)).relu()

    def output_matrix(self) -> Tensor:
        """[vocabulary, size + 1]: the bias is a last column, which meets a 1 in the states."""
        return torch.cat([self.output.weight, self.output.bias[:, None]], 1)

    def forward(self, batch: Batch) -> Prediction:
        words = self.embedding(batch.target.ids)
        states, _ = self.lstm(torch.cat([self.encode(batch).to(words.dtype), words], 1))
        scored = states[:, 1:].flatten(0, 1).index_select(0, batch.scored)
        return Prediction(F.pad(self.dropout(scored), (0, 1), value=1.0))

    def start(self, memory: Tensor) -> LSTMState:
        return LSTMState(*self.lstm(memory)[1])

    def step(self, tokens: np.ndarray, state: LSTMState) -> Tensor:
        words = self.embedding(torch.from_numpy(tokens).to(state.hidden.device))
        states, (state.hidden, state.cell) = self.lstm(words[:, None], (state.hidden, state.cell))
        return self.output(states[:, 0]).log_softmax(1)
