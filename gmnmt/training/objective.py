"""From rows of the training set to a loss, with the recipe's noise on the way."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gmnmt import fast
from gmnmt.batch import Batch, Tokens, collate
from gmnmt.config import TrainConfig
from gmnmt.constants import Specials
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.masking import Masker
from gmnmt.fast import int8_training
from gmnmt.fast import loss as fused
from gmnmt.fast.packing import Layout
from gmnmt.hardware import autocast
from gmnmt.models import loss as plain
from gmnmt.models.network import Network


class Objective:
    def __init__(
        self,
        network: Network,
        specials: Specials,
        config: TrainConfig,
        dataset: Dataset,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.config, self.specials, self.dataset, self.dtype = config, specials, dataset, dtype
        self.weights = [weight for weight in network.parameters() if weight.requires_grad]
        self.passes = 2 if config.consistency else 1
        self.network = fast.accelerated(network) if config.fast else network
        if int8_training.is_chosen(config, self.weights[0].device):
            int8_training.apply(self.network)
        self._smoothed_kl = (fused if config.fast else plain).smoothed_kl
        self._pack = fast.Collator(network, specials) if config.fast else None
        self._masker = Masker(config.hide, specials.hidden)

    def batch(self, sentences: np.ndarray, layout: Layout, rng: np.random.Generator) -> Batch:
        """Every pass gets the same graphs; they differ in their dropout."""
        dataset = self.dataset
        without_photo = rng.random(len(sentences)) < self.config.photo_dropout
        graphs = [
            self._masker(dataset[n].without_photo() if dropped else dataset[n], rng)
            for n, dropped in zip(sentences.tolist(), without_photo, strict=True)
        ] * self.passes
        targets = [dataset.target(n) for n in sentences.tolist()] * self.passes
        if self._pack:
            batch = self._pack(graphs, targets, layout.repeated(self.passes))
        else:
            batch = collate(graphs, targets, self.specials)
        source = self._drop_tokens(batch.source, rng, spared=len(self.specials.before))
        return replace(batch, source=source, target=self._drop_tokens(batch.target, rng))

    def _drop_tokens(self, tokens: Tokens, rng: np.random.Generator, spared: int = 0) -> Tokens:
        ids, specials = tokens.ids.numpy(), self.specials
        kept = np.isin(ids, [specials.pad, specials.start, *specials.after])
        kept |= tokens.positions.numpy() < spared
        kept |= rng.random(ids.shape) >= self.config.token_dropout
        return tokens._replace(ids=torch.from_numpy(np.where(kept, ids, specials.hidden)))

    def __call__(self, batch: Batch) -> Tensor:
        """The loss, summed over target tokens."""
        states, own_loss = self.network(batch)
        gold = batch.gold.chunk(self.passes)[0]
        return own_loss * len(gold) + self._smoothed_kl(
            states.unflatten(0, (self.passes, -1)),
            self.network.output_matrix(),
            gold,
            self.specials.pad,
            self.config.label_smoothing,
            self.config.consistency,
        )

    def differentiate(self, batch: Batch) -> list[Tensor]:
        """The loss, and then its gradient for each of `weights`."""
        device = self.weights[0].device
        with autocast(device, self.dtype):
            loss = self(batch.to(device))
        return [loss.detach(), *torch.autograd.grad(loss, self.weights, materialize_grads=True)]
