"""Muon (Jordan et al. 2024), for many small matrices.

`torch.optim.Muon` takes them one at a time and always in bfloat16, which is many times slower.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor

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


class Muon:
    """Cuts matrices into blocks of `size` rows, and treats all blocks of one shape together."""

    def __init__(
        self, weights: Iterable[Tensor], size: int, decay: float, dtype: torch.dtype
    ) -> None:
        self.decay, self.dtype = decay, dtype
        self._groups: dict[tuple[int, int], list[Tensor]] = defaultdict(list)
        for weight in weights:
            rows, columns = weight.shape
            self._groups[rows if rows % size else size, columns].append(weight)
        self.momenta = {shape: torch.zeros_like(torch.cat(w)) for shape, w in self._groups.items()}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for shape, weights in self._groups.items():
            gradient = torch.cat([cast(Tensor, weight.grad) for weight in weights])
            momentum = self.momenta[shape].lerp_(gradient, 1 - _MOMENTUM)
            blocks = gradient.lerp_(momentum, _MOMENTUM).view(-1, *shape)
            updates = orthogonalise(blocks, self.dtype).flatten(0, 1).float()
            torch._foreach_mul_(weights, 1 - rate * self.decay)
            torch._foreach_add_(weights, updates.split([len(w) for w in weights]), alpha=-rate)
