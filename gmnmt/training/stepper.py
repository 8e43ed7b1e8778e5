"""One update of the weights."""

from collections.abc import Callable
from contextlib import nullcontext
from contextvars import copy_context

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from gmnmt.batch import Batch, Layout
from gmnmt.checkpoint import Model
from gmnmt.config import Config
from gmnmt.corpus.batching import BatchPlan
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.masking import Masker
from gmnmt.hardware import autocast, choose_dtype, release_free_memory
from gmnmt.models.layers import dropout_generator
from gmnmt.training.objective import Objective
from gmnmt.training.optimizer import Optimizer
from gmnmt.training.ranks import Ranks
from gmnmt.training.replay import Replay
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


def _replays(config: Config) -> bool:
    # Joining every word to every box gives shapes that only the device knows.
    possible = config.model.task == "translation" and config.model.exchange != "full"
    return possible and config.train.compile is not False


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
        self.optimizer = Optimizer(model, train, self.dtype)
        self.objective = Objective(self.network, train, Masker(train.hide, model.codec.source))
        self._weights: list[Tensor] = [*self.network.parameters()]
        self._sums = [torch.zeros_like(weight) for weight in self._weights]
        for weight, gradient in zip(self._weights, self._sums, strict=True):
            weight.grad = gradient
        alone_on_cpu = device.type == "cpu" and ranks.count == 1
        self._parts = _parts_a_batch(self.network, train.batch_tokens) if alone_on_cpu else 1
        self._loss: nn.Module = self.objective
        self._differentiate: Callable[[Batch], list[Tensor]] = self._loss_and_gradients
        if ranks.count > 1:
            self._loss = DistributedDataParallel(
                self.objective, find_unused_parameters=True, broadcast_buffers=False
            )
        elif device.type == "cuda" and _replays(config):
            self._differentiate = Replay(self._differentiate, device)

    def update(self, step: int) -> tuple[Tensor, int]:
        """Returns this rank's part of the loss a token, and all ranks' target tokens."""
        numbers = range((step - 1) * self.batches_an_update, step * self.batches_an_update)
        tokens = sum(map(self.plan.target_tokens, numbers))
        own = numbers[self.ranks.rank :: self.ranks.count]
        if self.ranks.count > 1:
            losses = [self._backward_on_ranks(number, tokens, number == own[-1]) for number in own]
        else:
            losses = [self._backward(number, tokens) for number in own]
        if self.config.train.clip_value:
            nn.utils.clip_grad_value_(self._weights, self.config.train.clip_value)
        self.optimizer.step(share_of_peak(step, self.total_updates, self.config.train))
        torch._foreach_zero_(self._sums)
        if not self.config.train.pack and step % _RELEASE_EVERY == 0:
            release_free_memory()
        return torch.stack(losses).sum(), tokens

    def _seeded_batch(self, number: int, part: int) -> Batch:
        """This part's rows of the batch. Also seeds the dropout that they will meet."""
        sentences, (rows, widths) = self.plan[number]
        own = rows * self._parts_of(rows) // (rows[-1] + 1) == part
        rng = np.random.default_rng([self.config.seed, number, part + 1])
        seed = int(rng.integers(2**62))
        if self._parts > 1:
            dropout_generator.set(torch.Generator().manual_seed(seed))
        else:
            torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        layout = Layout(rows[own] - rows[own][0], widths)
        return self.objective.batch(self.dataset, sentences[own], layout, rng)

    def _parts_of(self, rows: np.ndarray) -> int:
        return min(self._parts, int(rows[-1]) + 1)

    def _forward(self, batch: Batch) -> Tensor:
        with autocast(self.device, self.dtype):
            return self._loss(batch.to(self.device))

    def _loss_and_gradients(self, batch: Batch) -> list[Tensor]:
        loss = self._forward(batch)
        return [loss.detach(), *torch.autograd.grad(loss, self._weights, materialize_grads=True)]

    def _backward(self, number: int, tokens: int) -> Tensor:
        """Each core takes some of the batch's rows from input to gradients, on its own."""

        def work(part: int) -> list[Tensor]:
            return self._differentiate(self._seeded_batch(number, part))

        parts = range(self._parts_of(self.plan[number][1].rows))
        # A copy of the context, so that a part's generator is forgotten afterwards.
        results = map_on_cores(lambda part: copy_context().run(work, part), parts)
        for _, *gradients in results:
            torch._foreach_add_(self._sums, gradients, alpha=1 / tokens)
        return torch.stack([loss for loss, *_ in results]).sum() / tokens

    def _backward_on_ranks(self, number: int, tokens: int, last: bool) -> Tensor:
        with nullcontext() if last else self._loss.no_sync():  # type: ignore[operator]
            loss = self._forward(self._seeded_batch(number, 0)) / tokens
            # DistributedDataParallel takes the mean of the ranks' gradients; we want the sum.
            (loss * self.ranks.count).backward()
        return loss.detach()
