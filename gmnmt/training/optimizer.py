"""Adam, and Muon (Jordan et al. 2024) for the layers' matrices if the recipe asks for it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor
from torch.optim.adam import adam

from gmnmt.checkpoint import Model
from gmnmt.config import TrainConfig
from gmnmt.training.schedule import peak_rate
from gmnmt.training.spelling import Spelling

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Push the singular values of each of [count, rows, columns] towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, dtype).mT
    a, b, c = _NEWTON_SCHULZ
    x = (matrices * (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7).reciprocal()).to(dtype)
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        polynomial.diagonal(dim1=1, dim2=2).add_(a)
        x = polynomial @ x
    return x


def _gradients(weights: Iterable[Tensor]) -> list[Tensor]:
    return cast(list[Tensor], [weight.grad for weight in weights])


class Optimizer:
    """All its state is the flat dict `state`, which goes into a checkpoint as it is."""

    def __init__(self, model: Model, config: TrainConfig, dtype: torch.dtype) -> None:
        size, codec = model.spec.model.size, model.codec
        self.config, self.dtype, self.rate = config, dtype, peak_rate(config, size)
        self.state: dict[str, Tensor] = {}
        self._adam: dict[str, Tensor] = {}
        # Muon cuts matrices into blocks of `size` rows, and treats all of one shape together.
        self._muon: dict[tuple[int, int], list[Tensor]] = defaultdict(list)
        self._spelt: dict[str, tuple[Tensor, Spelling]] = {}
        tables = {"source_embedding": codec.source_tokens, "target_embedding": codec.target_tokens}
        for name, weight in model.network.named_parameters():
            if config.muon_rate and weight.ndim == 2 and ".layers." in name:
                rows, columns = weight.shape
                self._muon[rows if rows % size else size, columns].append(weight)
            else:
                self._adam[name] = weight
                self._add_moments(name, weight)
            if config.spelling_rate and name in tables:
                spelling = Spelling(tables[name], weight.device)
                self._spelt[f"{name}.ngrams"] = weight, spelling
                self._add_moments(f"{name}.ngrams", weight.new_empty(spelling.count, size))
        for shape, weights in self._muon.items():
            self.state[f"momentum.{shape}"] = torch.zeros_like(torch.cat(weights))

    def _add_moments(self, name: str, like: Tensor) -> None:
        self.state[f"mean.{name}"] = torch.zeros_like(like)
        self.state[f"square.{name}"] = torch.zeros_like(like)
        self.state[f"steps.{name}"] = like.new_zeros(())

    @torch.no_grad()
    def step(self, share_of_peak: float) -> None:
        self._step_adam(self._adam, _gradients(self._adam.values()), self.rate * share_of_peak)
        self._step_spelling(self.config.spelling_rate * share_of_peak)
        self._step_muon(self.config.muon_rate * share_of_peak)

    def _step_spelling(self, rate: float) -> None:
        for name, (table, spelling) in self._spelt.items():
            gradient = spelling.to_ngrams @ cast(Tensor, table.grad)
            change = torch.zeros_like(gradient)
            self._step_adam({name: change}, [gradient], rate)
            table += spelling.to_subwords @ change

    def _step_muon(self, rate: float) -> None:
        for shape, weights in self._muon.items():
            gradient = torch.cat(_gradients(weights))
            momentum = self.state[f"momentum.{shape}"].lerp_(gradient, 1 - _MOMENTUM)
            blocks = gradient.lerp_(momentum, _MOMENTUM).view(-1, *shape)
            updates = orthogonalise(blocks, self.dtype).flatten(0, 1).float()
            torch._foreach_mul_(weights, 1 - rate * self.config.weight_decay)
            torch._foreach_add_(weights, updates.split([len(w) for w in weights]), alpha=-rate)

    def _step_adam(self, weights: dict[str, Tensor], gradients: list[Tensor], rate: float) -> None:
        means, squares, steps = (
            [self.state[f"{kind}.{name}"] for name in weights]
            for kind in ("mean", "square", "steps")
        )
        adam(
            [*weights.values()],
            gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=self.config.betas[0],
            beta2=self.config.betas[1],
            lr=rate,
            weight_decay=self.config.embedding_decay,
            decoupled_weight_decay=True,
            eps=self.config.epsilon,
            maximize=False,
        )
