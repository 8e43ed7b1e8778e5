"""One update of the weights."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from gmnmt.config import Config
from gmnmt.corpus.batching import BatchPlan
from gmnmt.corpus.dataset import Dataset
from gmnmt.fast import frozen
from gmnmt.fast.gradients import Differentiator
from gmnmt.hardware import choose_dtype
from gmnmt.runs.model import Model
from gmnmt.training.objective import Objective
from gmnmt.training.optimizer import Optimizer
from gmnmt.training.ranks import Ranks
from gmnmt.training.schedule import share_of_peak


def _joint_gradient(weights: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """One tensor that the ranks can sum in one call, and its part that is each weight's `grad`."""
    sizes = [weight.numel() for weight in weights]
    whole = torch.zeros(sum(sizes), device=weights[0].device)
    parts = [part.view_as(w) for part, w in zip(whole.split(sizes), weights, strict=True)]
    for weight, part in zip(weights, parts, strict=True):
        weight.grad = part
    return whole, parts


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
        train, dtype = config.train, choose_dtype(config.train.precision, device)
        self.config, self.dataset, self.ranks = config, dataset, ranks
        frozen.narrow(model.network, dtype)
        self.network = model.network.to(device).train()
        self.plan = BatchPlan(dataset.lengths, train.batch_tokens, config.seed, train.pack)
        self.batches_an_update = train.accumulate * ranks.count
        for_epochs = -(-(train.epochs or 0) * self.plan.batches_an_epoch // self.batches_an_update)
        self.total_updates = min(filter(None, (for_epochs, train.updates)))
        self.objective = Objective(self.network, model.tokenizer.specials, train, dataset, dtype)
        self.optimizer = Optimizer(model, train, dtype, optimizer_state)
        self._differentiate = Differentiator(self.objective, config, device)
        self._gradient, self._sums = _joint_gradient(self.objective.weights)

    def update(self, step: int) -> tuple[Tensor, int]:
        """Returns this rank's part of the loss a token, and all ranks' target tokens."""
        numbers = range((step - 1) * self.batches_an_update, step * self.batches_an_update)
        tokens, losses = sum(map(self.plan.target_tokens, numbers)), []
        self._gradient.zero_()
        for number in numbers[self.ranks.rank :: self.ranks.count]:
            for loss, *found in self._differentiate(*self.plan[number], (self.config.seed, number)):
                losses.append(loss / tokens)
                torch._foreach_add_(self._sums, found, alpha=1 / tokens)
        self.ranks.summed(self._gradient)
        if self.config.train.clip_value:
            nn.utils.clip_grad_value_(self.objective.weights, self.config.train.clip_value)
        self.optimizer.step(share_of_peak(step, self.total_updates, self.config.train))
        return torch.stack(losses).sum(), tokens
