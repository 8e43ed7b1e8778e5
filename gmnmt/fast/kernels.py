"""Faster ways to compute a product, a dropout and an attention."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gmnmt.hardware import cpu_has
from gmnmt.models.attention import Attend, as_bias, join_heads
from gmnmt.models.layers import PositionalEncoding
from gmnmt.models.network import LogProbs

ROW_STEP, _FEWEST_ROWS = 64, 32
_POOL_SIZE, _MASK_RUN = 2**16, 128
_AMD_AVX512 = cpu_has("avx512_f") and cpu_has("sse4a") and torch.backends.mkldnn.is_available()

# Lets each training thread draw its own masks, whatever the order in which threads run.
dropout_generator: ContextVar[torch.Generator | None] = ContextVar("dropout", default=None)


def compute_dtype(tensor: Tensor) -> torch.dtype:
    """The type that a product with this tensor will have."""
    device = tensor.device.type
    casts = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if casts else tensor.dtype


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, by the faster of torch's two CPU libraries.

    Torch gives float32 products to MKL, which leaves AVX-512 unused on AMD. oneDNN uses it.
    """
    if not x.is_cpu or x.numel() < _FEWEST_ROWS * x.shape[-1]:
        return F.linear(x, weight, bias)
    reroute = _AMD_AVX512 and compute_dtype(weight) == torch.float32
    if not torch.is_grad_enabled():
        # oneDNN compiles a kernel for each shape, and searching meets every number of rows.
        rows = x.flatten(0, -2)
        padded = F.pad(rows, (0, 0, 0, -len(rows) % ROW_STEP)) if len(rows) % ROW_STEP else rows
        product = (_onednn_linear if reroute else F.linear)(padded, weight, bias)
        return product[: len(rows)].unflatten(0, x.shape[:-1])
    if not reroute:
        return F.linear(x, weight, bias)
    # oneDNN's product has no gradient, but a 1 x 1 convolution has, and a dilated one goes there.
    image = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    product = F.conv2d(image, weight[:, :, None, None], bias, dilation=2)
    return product.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


@cache
def _mask_runs(rate: float, dtype: torch.dtype) -> Tensor:
    order = torch.randperm(_POOL_SIZE, generator=torch.Generator().manual_seed(0))
    return ((order >= rate * _POOL_SIZE) / (1 - rate)).to(dtype).unfold(0, _MASK_RUN, 1)


def _dropout(module: nn.Dropout, x: Tensor) -> Tensor:
    """Cuts its masks at random from one pre-drawn array.

    On a CPU, a random number for every element would cost more than the layers' products.
    """
    if not (module.training and module.p):
        return x
    if not x.is_cpu or module.p == 1:
        return F.dropout(x, module.p)
    runs, count = _mask_runs(module.p, x.dtype), x.numel() // _MASK_RUN + 1
    starts = torch.randint(len(runs), (count,), generator=dropout_generator.get())
    return x * runs.index_select(0, starts).flatten()[: x.numel()].view(x.shape)


def _softmax(scores: Tensor) -> Tensor:
    if scores.shape[-1] * scores.element_size() < 64 and scores.numel() > 2048:
        # Rows shorter than a CPU's vectors take ten times as long as columns do.
        return scores.permute(2, 0, 1).contiguous().softmax(0).permute(1, 2, 0).contiguous()
    return scores.softmax(-1)


def _bias(mask: Tensor, like: Tensor) -> Tensor:
    """[rows, heads, queries, keys] scores to add. The mask keeps them for the next layer."""
    made, key = vars(mask).setdefault("biases", {}), (like.shape[1], like.dtype)
    if key not in made:
        made[key] = as_bias(mask).to(like.dtype).repeat(1, like.shape[1], 1, 1)
    return made[key]


def _attend(module: Attend, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    bias, rate = _bias(mask, queries), module.dropout.p * module.training
    if not queries.is_cpu or (len(queries) == 1 and not rate):
        # One call for all that follows. On a CPU it is slower, unless there is little to do.
        return join_heads(F.scaled_dot_product_attention(queries, keys, values, bias, rate))
    q, k, v, bias = (part.flatten(0, 1) for part in (queries, keys, values, bias))
    weights = _softmax(torch.baddbmm(bias, q, k.mT, alpha=q.shape[-1] ** -0.5))
    mixed = torch.bmm(_dropout(module.dropout, weights), v)
    return join_heads(mixed.unflatten(0, queries.shape[:2]))


def _add_positions(module: PositionalEncoding, vectors: Tensor, positions: Tensor) -> Tensor:
    """From here on the states have the products' type, which saves a cast in each layer."""
    return PositionalEncoding.forward(module, vectors, positions).to(compute_dtype(vectors))


_FASTER: dict[object, Callable[..., Tensor]] = {
    nn.Linear.forward: lambda module, x: linear(x, module.weight, module.bias),
    nn.Dropout.forward: _dropout,
    Attend.forward: _attend,
    LogProbs.forward: lambda _, states, matrix: linear(states, matrix).log_softmax(-1),
    PositionalEncoding.forward: _add_positions,
}


def apply(module: Any) -> None:
    """Give this one module a faster `forward`, if there is one for its own."""
    if faster := _FASTER.get(type(module).forward):
        module.forward = partial(faster, module)
