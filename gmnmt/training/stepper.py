"""One update of the weights."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor, nn

from gmnmt import fast
from gmnmt.batch import Batch
from gmnmt.config import Config
from gmnmt.corpus.batching import BatchPlan
from gmnmt.corpus.dataset import Dataset
from gmnmt.fast import frozen, gradients
from gmnmt.fast.cuda_graphs import padded
from gmnmt.hardware import autocast, choose_dtype
from gmnmt.runs.model import Model
from gmnmt.training.objective import Objective
from gmnmt.training.optimizer import Optimizer
from gmnmt.training.ranks import Ranks
from gmnmt.training.schedule import share_of_peak


class Stepper:
    """A batch and its randomness follow from the seed and the batch's number alone.

    So a resumed run needs no generator state, and two ranks equal one that accumulates twice.
    """

    def __init__(
        self,
        model: Model,
        dataset: Dataset,
        config: Config,
        device: torch.device,
        ranks: Ranks,
        optimizer_state: Mapping[str, Tensor] = {},
    ) -> None:
        train, specials = config.train, model.tokenizer.specials
        self.config, self.dataset, self.device, self.ranks = config, dataset, device, ranks
        self.dtype = choose_dtype(train.precision, device)
        frozen.narrow(model.network, self.dtype)
        self.network = model.network.to(device).train()
        self.plan = BatchPlan(dataset.lengths, train.batch_tokens, config.seed, train.pack)
        self.batches_an_update = train.accumulate * ranks.count
        for_epochs = -(-(train.epochs or 0) * self.plan.batches_an_epoch // self.batches_an_update)
        self.total_updates = min(filter(None, (for_epochs, train.updates)))
        self.objective = Objective(self.network, specials, train)
        self.optimizer = Optimizer(model, train, self.dtype, optimizer_state)

        self._weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        # All the gradients lie in one tensor, which the ranks sum in one call.
        sizes = [weight.numel() for weight in self._weights]
        self._gradient = torch.zeros(sum(sizes), device=device)
        parts = zip(self._gradient.split(sizes), self._weights, strict=True)
        self._sums = [part.view_as(weight) for part, weight in parts]
        for weight, gradient in zip(self._weights, self._sums, strict=True):
            weight.grad = gradient

        known = train.fast and fast.knows(self.network)
        self._cores = (
            gradients.cores_for(train.batch_tokens) if known and device.type == "cpu" else 1
        )
        self._differentiate: gradients.Differentiate = self._loss_and_gradients
        if known and device.type == "cuda" and fast.can_record(config.model):
            pad = partial(padded, passes=self.objective.passes, pad=specials.pad)
            self._differentiate = gradients.recorded(self._differentiate, pad, device)

    def _loss_and_gradients(self, batch: Batch) -> list[Tensor]:
        with autocast(self.device, self.dtype):
            loss = self.objective(batch.to(self.device))
        return [loss.detach(), *torch.autograd.grad(loss, self._weights, materialize_grads=True)]

    def update(self, step: int) -> tuple[Tensor, int]:
        """Returns this rank's part of the loss a token, and all ranks' target tokens."""
        numbers = range((step - 1) * self.batches_an_update, step * self.batches_an_update)
        tokens = sum(map(self.plan.target_tokens, numbers))
        make_batch, losses = partial(self.objective.batch, self.dataset), []
        self._gradient.zero_()
        for number in numbers[self.ranks.rank :: self.ranks.count]:
            seed = self.config.seed, number
            for loss, *found in gradients.in_parts(
                self._differentiate, make_batch, *self.plan[number], seed, self._cores
            ):
                losses.append(loss / tokens)
                torch._foreach_add_(self._sums, found, alpha=1 / tokens)
        self.ranks.summed(self._gradient)
        if self.config.train.clip_value:
            nn.utils.clip_grad_value_(self._weights, self.config.train.clip_value)
        self.optimizer.step(share_of_peak(step, self.total_updates, self.config.train))
        return torch.stack(losses).sum(), tokens
