"""A frozen map's products in 8 bits, forwards and backwards (as in Wortsman et al. 2023)."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from gmnmt.fast.kernels import compute_dtype
from gmnmt.hardware import cpu_has
from gmnmt.models.adapters import LowRank

AVAILABLE = cpu_has("avx512_vnni") and torch.backends.mkldnn.is_available()
_LEVELS, _MIDDLE = 127, 128


def _levels(x: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers, and the step that one of them is in each row."""
    step = x.abs().amax(-1, keepdim=True).clamp_(min=1e-20) / _LEVELS
    return (x / step).round_().clamp_(-_LEVELS, _LEVELS), step


class _Product:
    """x · matrixᵀ"""

    def __init__(self, matrix: Tensor) -> None:
        levels, steps = _levels(matrix.float())
        packed = torch.ops.onednn.qlinear_prepack(levels.char().contiguous(), None)
        self._matrix = packed, steps.flatten(), torch.zeros(len(steps), dtype=torch.long), None

    def __call__(self, x: Tensor) -> Tensor:
        levels, step = _levels(x.flatten(0, -2))
        # With signed inputs, oneDNN takes a path that is thousands of times slower.
        rows, plain = (levels.add_(_MIDDLE).byte(), 1.0, _MIDDLE), (1.0, 0, x.dtype, "none", [], "")
        product = torch.ops.onednn.qlinear_pointwise(*rows, *self._matrix, *plain)
        return product.mul_(step).unflatten(0, x.shape[:-1])


class _Frozen(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, forwards: _Product, backwards: _Product) -> Tensor:
        ctx.backwards = backwards
        return forwards(x)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.backwards(gradients[0]), None, None


def _forward(module: LowRank, products: list[_Product], x: Tensor) -> Tensor:
    x, bias = x.to(compute_dtype(x)), module.frozen.bias
    y = _Frozen.apply(x, *products) + module.change(x)
    return y if bias is None else y + bias


def apply(twin: nn.Module) -> None:
    """It does nothing on a processor without the instructions."""
    for module in twin.modules() if AVAILABLE else ():
        if isinstance(module, LowRank):
            products = [_Product(module.frozen.weight), _Product(module.frozen.weight.T)]
            vars(module)["forward"] = partial(_forward, module, products)
