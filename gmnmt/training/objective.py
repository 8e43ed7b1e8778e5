"""From rows of the training set to a loss, with the recipe's noise on the way."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from gmnmt.batch import Batch, Graph, collate
from gmnmt.config import TrainConfig
from gmnmt.constants import END, MASK
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.masking import Masker
from gmnmt.models.captioning import CaptionModel
from gmnmt.models.translation import TranslationModel
from gmnmt.training.loss import smoothed_kl


class Objective(nn.Module):
    def __init__(
        self, network: TranslationModel | CaptionModel, config: TrainConfig, masker: Masker
    ) -> None:
        super().__init__()
        self.network, self.config, self.masker = network, config, masker
        self.passes = 2 if config.consistency else 1

    def batch(self, dataset: Dataset, rows: np.ndarray, rng: np.random.Generator) -> Batch:
        """Every pass gets the same graphs; they differ in their dropout."""
        without_photo = rng.random(len(rows)) < self.config.photo_dropout
        graphs = [
            self.masker(Graph(dataset[row].tokens) if dropped else dataset[row], rng)
            for row, dropped in zip(rows.tolist(), without_photo, strict=True)
        ]
        return collate(graphs * self.passes, [dataset.target(row) for row in rows] * self.passes)

    def _drop_tokens(self, tokens: Tensor) -> Tensor:
        dropped = torch.rand(tokens.shape, device=tokens.device) < self.config.token_dropout
        return tokens.masked_fill(dropped & (tokens > END), MASK)

    def forward(self, batch: Batch) -> Tensor:
        """The loss, summed over target tokens."""
        inputs = batch.target[:, :-1]
        if self.config.token_dropout:
            batch = replace(batch, source=self._drop_tokens(batch.source))
            inputs = self._drop_tokens(inputs)
        states = self.network(batch, inputs).unflatten(0, (self.passes, -1))
        return smoothed_kl(
            states,
            self.network.output_matrix(),
            batch.gold[: states.shape[1]],
            self.config.label_smoothing,
            self.config.consistency,
        )
