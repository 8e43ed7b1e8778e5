"""What training, search and the probes know of a network."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from gmnmt.batch import Batch
from gmnmt.search import State


def twin_of[M: nn.Module](module: M) -> M:
    """A copy whose parts can be changed, and which shares the module's weights and buffers."""
    shared = {id(tensor): tensor for tensor in (*module.parameters(), *module.buffers())}
    return copy.deepcopy(module, shared)


@dataclass(frozen=True)
class Memory:
    """What an encoder gives the decoder to attend to."""

    states: Tensor  # [rows, length, size]
    owners: Tensor  # [rows, length] the number of each state's sentence, or -1 on padding
    loss: Tensor | float = 0.0  # the encoder's own term, which training adds to the loss a token

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.states, self.owners))


class Prediction(NamedTuple):
    states: Tensor  # [tokens, size] one for each of `batch.gold`, given the tokens before it
    loss: Tensor | float = 0.0  # as Memory's


class LogProbs(nn.Module):
    """log softmax(W · h)"""

    def forward(self, states: Tensor, matrix: Tensor) -> Tensor:
        return F.linear(states, matrix).log_softmax(-1)


class Network(nn.Module, ABC):
    def __init__(self) -> None:
        super().__init__()
        self.predict = LogProbs()

    @abstractmethod
    def encode(self, batch: Batch) -> Any:
        """The memory that `start` takes."""

    @abstractmethod
    def forward(self, batch: Batch) -> Prediction: ...

    @abstractmethod
    def output_matrix(self) -> Tensor:
        """[vocabulary, size]: logits are states times its transpose."""

    @abstractmethod
    def start(self, memory: Any) -> State:
        """A state with one empty hypothesis for each sentence."""

    @abstractmethod
    def step(self, tokens: np.ndarray, state: Any) -> Tensor:
        """Append [hypotheses] tokens; return [hypotheses, vocabulary] log-probabilities."""

    def log_probs(self, batch: Batch) -> Tensor:
        """[tokens, vocabulary] at each position of `batch.gold`."""
        return self.predict(self(batch).states, self.output_matrix())

    def hidden_matrices(self) -> list[nn.Parameter]:
        """The weights that suit Muon: every linear map but the embeddings and the output."""
        return []

    def stored(self) -> dict[str, Tensor]:
        """What a model folder keeps: weights and lasting buffers, a tied one once."""
        tensors, lasting = [*self.named_parameters(), *self.named_buffers()], self.state_dict()
        return {name: tensor for name, tensor in tensors if name in lasting}
