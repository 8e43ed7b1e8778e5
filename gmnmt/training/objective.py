"""From rows of the training set to a loss, with the recipe's noise on the way."""

import numpy as np
import torch
from torch import Tensor, nn

from gmnmt.batch import Batch, Graph, Layout, Tokens, collate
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

    def batch(
        self, dataset: Dataset, sentences: np.ndarray, layout: Layout, rng: np.random.Generator
    ) -> Batch:
        """Every pass gets the same graphs; they differ in their dropout."""
        without_photo = rng.random(len(sentences)) < self.config.photo_dropout
        graphs = [
            self.masker(Graph(dataset[n].tokens) if dropped else dataset[n], rng)
            for n, dropped in zip(sentences.tolist(), without_photo, strict=True)
        ]
        targets = [dataset.target(n) for n in sentences]
        passes = 2 if self.config.consistency else 1
        rows = np.concatenate([layout.rows + n * (layout.rows[-1] + 1) for n in range(passes)])
        batch = collate(graphs * passes, targets * passes, layout._replace(rows=rows))
        source, target = (self._drop_tokens(side, rng) for side in (batch.source, batch.target))
        return batch._replace(source=source, target=target, gold=batch.gold.chunk(passes)[0])

    def _drop_tokens(self, tokens: Tokens, rng: np.random.Generator) -> Tokens:
        dropped = torch.from_numpy(rng.random(tokens.ids.shape) < self.config.token_dropout)
        return tokens._replace(ids=tokens.ids.masked_fill(dropped & (tokens.ids > END), MASK))

    def forward(self, batch: Batch) -> Tensor:
        """The loss, summed over target tokens."""
        return smoothed_kl(
            self.network(batch).unflatten(0, (batch.passes, -1)),
            self.network.output_matrix(),
            batch.gold,
            self.config.label_smoothing,
            self.config.consistency,
        )
