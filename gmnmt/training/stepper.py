"""One update of the weights."""

from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from gmnmt.checkpoint import Model
from gmnmt.config import Config
from gmnmt.corpus.batching import BatchPlan
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.masking import Masker
from gmnmt.hardware import autocast, choose_dtype, release_free_memory
from gmnmt.models.decoder import DecoderLayer
from gmnmt.models.graph_encoder import GraphLayer
from gmnmt.training.objective import Objective
from gmnmt.training.optimizer import Optimizer
from gmnmt.training.ranks import Ranks
from gmnmt.training.schedule import share_of_peak

_RELEASE_EVERY = 20


class Stepper:
    """A batch and its randomness follow from the seed and the batch's number alone.

    So a resumed run needs no generator state, and two ranks equal one that accumulates twice.
    """

    def __init__(
        self, model: Model, dataset: Dataset, config: Config, device: torch.device, ranks: Ranks
    ) -> None:
        train = config.train
        self.config, self.dataset, self.device, self.ranks = config, dataset, device, ranks
        self.dtype = choose_dtype(train.precision, device)
        self.network = model.network.to(device).train().requires_grad_()
        self.plan = BatchPlan(dataset.lengths(), train.batch_tokens, config.seed, train.pack)
        self.batches_an_update = train.accumulate * ranks.count
        for_epochs = -(-(train.epochs or 0) * self.plan.batches_an_epoch // self.batches_an_update)
        self.total_updates = min(filter(None, (for_epochs, train.updates)))
        self.optimizer = Optimizer(self.network, train, config.model.size, self.dtype)
        self.objective = Objective(self.network, train, Masker(train.hide, model.codec.source))
        if device.type == "cuda" if train.compile is None else train.compile:
            # Layer by layer, since layers of a kind then share one compilation.
            for layer in self.network.modules():
                if isinstance(layer, GraphLayer | DecoderLayer):
                    layer.compile()
        self._loss: nn.Module = self.objective
        if ranks.count > 1:
            self._loss = DistributedDataParallel(
                self.objective, find_unused_parameters=True, broadcast_buffers=False
            )

    def update(self, step: int) -> tuple[Tensor, int]:
        """Returns this rank's part of the loss a token, and all ranks' target tokens."""
        numbers = range((step - 1) * self.batches_an_update, step * self.batches_an_update)
        tokens = sum(map(self.plan.target_tokens, numbers))
        own = numbers[self.ranks.rank :: self.ranks.count]
        total = torch.zeros((), device=self.device)
        for number in own:
            rng = np.random.default_rng([self.config.seed, number, 1])
            self._seed_dropout(int(rng.integers(2**62)))
            batch = self.objective.batch(self.dataset, *self.plan[number], rng).to(self.device)
            holds_back = isinstance(self._loss, DistributedDataParallel) and number != own[-1]
            with self._loss.no_sync() if holds_back else nullcontext():  # type: ignore[operator]
                with autocast(self.device, self.dtype):
                    loss = self._loss(batch) / tokens
                # DistributedDataParallel takes the mean of the ranks' gradients; we want the sum.
                (loss * self.ranks.count).backward()
            total += loss.detach()
        if self.config.train.clip_value:
            nn.utils.clip_grad_value_(self.network.parameters(), self.config.train.clip_value)
        self.optimizer.step(share_of_peak(step, self.total_updates, self.config.train))
        self.network.zero_grad()
        if not self.config.train.pack and step % _RELEASE_EVERY == 0:
            release_free_memory()
        return total, tokens

    def _seed_dropout(self, seed: int) -> None:
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)
