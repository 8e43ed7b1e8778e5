"""One update of the weights."""

from collections.abc import Sequence
from contextlib import nullcontext
from contextvars import copy_context

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from gmnmt.batch import Layout
from gmnmt.checkpoint import Model
from gmnmt.config import Config
from gmnmt.corpus.batching import BatchPlan
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.masking import Masker
from gmnmt.hardware import autocast, choose_dtype, release_free_memory
from gmnmt.models.decoder import DecoderLayer
from gmnmt.models.graph_encoder import GraphLayer
from gmnmt.models.layers import dropout_generator
from gmnmt.training.objective import Objective
from gmnmt.training.optimizer import Optimizer
from gmnmt.training.ranks import Ranks
from gmnmt.training.schedule import share_of_peak
from gmnmt.workers import map_on_cores, worker_count

_RELEASE_EVERY = 20
_FEWEST_TOKENS_A_CORE = 512


def _parts_a_batch(network: nn.Module, batch_tokens: int) -> int:
    """How many cores can each take a part of a batch."""
    for module in network.modules():
        recurrent = isinstance(module, nn.RNNBase) and module.dropout
        if recurrent or isinstance(module, nn.Dropout | nn.MultiheadAttention):
            return 1  # These draw from one generator, in an order that threads would not repeat.
    return min(worker_count(), max(1, batch_tokens // _FEWEST_TOKENS_A_CORE))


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
        compiles = device.type == "cuda" if train.compile is None else train.compile
        alone_on_cpu = device.type == "cpu" and ranks.count == 1 and not compiles
        self._parts = _parts_a_batch(self.network, train.batch_tokens) if alone_on_cpu else 1
        if compiles:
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
        if self._parts > 1:
            losses = [self._backward_on_cores(number, tokens) for number in own]
        else:
            losses = [self._backward(number, tokens, last=number == own[-1]) for number in own]
        if self.config.train.clip_value:
            nn.utils.clip_grad_value_(self.network.parameters(), self.config.train.clip_value)
        self.optimizer.step(share_of_peak(step, self.total_updates, self.config.train))
        self.network.zero_grad()
        if not self.config.train.pack and step % _RELEASE_EVERY == 0:
            release_free_memory()
        return torch.stack(losses).sum(), tokens

    def _forward(self, number: int, part: int, sentences: np.ndarray, layout: Layout) -> Tensor:
        rng = np.random.default_rng([self.config.seed, number, part + 1])
        seed = int(rng.integers(2**62))
        generator = torch.default_generator if self._parts == 1 else torch.Generator()
        generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        batch = self.objective.batch(self.dataset, sentences, layout, rng).to(self.device)
        if self._parts > 1:
            dropout_generator.set(generator)
        with autocast(self.device, self.dtype):
            return self._loss(batch)

    def _backward(self, number: int, tokens: int, last: bool) -> Tensor:
        holds_back = isinstance(self._loss, DistributedDataParallel) and not last
        with self._loss.no_sync() if holds_back else nullcontext():  # type: ignore[operator]
            loss = self._forward(number, 0, *self.plan[number]) / tokens
            # DistributedDataParallel takes the mean of the ranks' gradients; we want the sum.
            (loss * self.ranks.count).backward()
        return loss.detach()

    def _backward_on_cores(self, number: int, tokens: int) -> Tensor:
        """Each core takes some of the batch's rows from input to gradients, on its own."""
        (sentences, (rows, widths)), weights = self.plan[number], [*self.network.parameters()]

        def gradients(part: int) -> tuple[Tensor, Sequence[Tensor | None]]:
            own = parts == part
            layout = Layout(rows[own] - rows[own][0], widths)
            loss = self._forward(number, part, sentences[own], layout) / tokens
            return loss.detach(), torch.autograd.grad(loss, weights, allow_unused=True)

        parts = rows * self._parts // (rows[-1] + 1)
        # A copy of the context, so that a part's generator is forgotten afterwards.
        results = map_on_cores(
            lambda n: copy_context().run(gradients, n), np.unique(parts).tolist()
        )
        for _, found in results:
            for weight, gradient in zip(weights, found, strict=True):
                if gradient is not None and weight.grad is not None:
                    weight.grad = weight.grad + gradient
                elif gradient is not None:
                    weight.grad = gradient.contiguous()
        return torch.stack([loss for loss, _ in results]).sum()
