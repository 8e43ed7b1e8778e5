"""An adapted map whose frozen products are in 8 bits, forwards and backwards."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gmnmt.config import TrainConfig
from gmnmt.fast.kernels import compute_dtype
from gmnmt.fast.lowering import WEIGHT_LEVELS
from gmnmt.hardware import cpu_has
from gmnmt.models.adapters import LowRank

AVAILABLE = cpu_has("avx2") and torch.backends.mkldnn.is_available()
# With signed inputs, oneDNN takes a path that is thousands of times slower.
_LEVELS, _MIDDLE = 127, 128

type Rounded = tuple[Tensor, Tensor]  # [rows, size] bytes, and [rows, 1] what one level is worth


def _rounded(x: Tensor, most: int = _LEVELS) -> Rounded:
    """In float32 and with numpy's cast: torch's other ways cost as much as the product."""
    rows = x.detach().flatten(0, -2).to(torch.float32, copy=True)
    steps = torch.maximum(rows.amax(1), -rows.amin(1)).clamp_(min=1e-20)[:, None] / most
    with np.errstate(invalid="ignore"):  # A NaN lives on in its step.
        levels = rows.mul_(1 / steps).add_(_MIDDLE + 0.5).numpy().astype(np.uint8, order="C")
    return torch.from_numpy(levels), steps


class _Product:
    """x · matrixᵀ"""

    def __init__(self, matrix: Tensor) -> None:
        levels, steps = _rounded(matrix, WEIGHT_LEVELS)
        packed = torch.ops.onednn.qlinear_prepack((levels - _MIDDLE).view(torch.int8), None)
        self._matrix = packed, steps.flatten(), torch.zeros(len(steps), dtype=torch.long), None

    def __call__(self, x: Rounded, dtype: torch.dtype) -> Tensor:
        (levels, steps), multiply = x, torch.ops.onednn.qlinear_pointwise
        product = multiply(levels, 1.0, _MIDDLE, *self._matrix, 1.0, 0, dtype, "none", [], "")
        return product.mul_(steps.to(dtype))


class _Adapted(torch.autograd.Function):
    """(W + up · down) · x, in one step, so that each large result is written once."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, down: Tensor, up: Tensor, rounded: Rounded, products: list[_Product]
    ) -> Tensor:
        ctx.save_for_backward(x, down, up, low := x @ down.T)
        ctx.transposed = products[1]
        return products[0](rounded, x.dtype).addmm_(low, up.T)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, down, up, low), [of_y] = ctx.saved_tensors, gradients
        of_low = of_y @ up
        of_x = ctx.transposed(_rounded(of_y), x.dtype).addmm_(of_low, down)
        return of_x, of_low.T @ x, (low.T @ of_y).T, None, None


def _forward(module: LowRank, products: list[_Product], x: Tensor) -> Tensor:
    if "rounded" not in vars(x):  # Queries, keys and values are made from one x.
        vars(x)["rounded"] = _rounded(x)
    parts = x.flatten(0, -2), module.down.weight * module.scale, module.up.weight
    y = _Adapted.apply(*(part.to(compute_dtype(x)) for part in parts), vars(x)["rounded"], products)
    y, bias = y.unflatten(0, x.shape[:-1]), module.frozen.bias
    return y if bias is None else y + bias


def is_chosen(config: TrainConfig, device: torch.device) -> bool:
    return AVAILABLE and config.fast and config.precision == "auto" and device.type == "cpu"


def apply(twin: nn.Module) -> None:
    for module in twin.modules():
        if isinstance(module, LowRank):
            products = [_Product(module.frozen.weight), _Product(module.frozen.weight.T)]
            vars(module)["forward"] = partial(_forward, module, products)
