"""What each torch operation that the models use is in ONNX.

A rule takes `op`, which adds a node, then the example's result, and then torch's own arguments.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from gmnmt.hardware import cpu_has

type Op = Callable[..., Any]

_MIDDLE = np.uint8(128)
# Without these instructions, two products are summed in 16 bits, which 8-bit weights overflow.
WEIGHT_LEVELS = 127 if cpu_has("avx512_vnni") or cpu_has("avx_vnni") or cpu_has("neon") else 63


def _linear(op: Op, _: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    product = op("MatMul", x, weight.T)
    return product if bias is None else op("Add", product, bias)


def _int8_linear(op: Op, _: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    """Each row has a scale of its own, so that no sentence depends on the others of its batch."""
    steps = weight.abs().amax(1).clamp(min=1e-20) / WEIGHT_LEVELS
    step = op("Add", op("Mul", op("ReduceMax", op("Abs", x), [-1]), 1 / 127), 1e-20)
    levels = op("QuantizeLinear", op("Div", x, step), 1.0, _MIDDLE)
    operands = levels, (weight / steps[:, None]).round().char().T, 1.0, steps, _MIDDLE
    product = op("Mul", op("MatMulIntegerToFloat", *operands, domain="com.microsoft"), step)
    return product if bias is None else op("Add", product, bias)


def _half_embedding(op: Op, _: Tensor, ids: Tensor, table: Tensor, *__: Any, **___: Any) -> Any:
    return op("Cast", op("Gather", table.half(), ids), to=1)


def _index(op: Op, _: Tensor, x: Any, index: Any) -> Any:
    parts = index if isinstance(index, tuple) else (index,)
    for axis, part in enumerate(parts):
        if part is None:
            x = op("Unsqueeze", x, [axis])
        elif isinstance(part, Tensor) and axis == len(parts) - 1:
            x = op("Gather", x, part, axis=axis)
        elif part != slice(None):
            raise NotImplementedError(f"the index {index}")
    return x


def _index_add(op: Op, _: Tensor, x: Tensor, dim: int, rows: Tensor, added: Tensor) -> Any:
    places = op("Expand", op("Unsqueeze", rows, [1]), op("Shape", added))
    return op("ScatterElements", x, places, added, axis=dim, reduction="add")


def _roll(op: Op, _: Tensor, x: Tensor, shift: int, dim: int) -> Any:
    first, second = op("Split", x, [x.shape[dim] - shift, shift], axis=dim, outputs=2)
    return op("Concat", second, first, axis=dim)


def _unbind(op: Op, parts: tuple[Tensor, ...], x: Tensor, dim: int = 0) -> Any:
    return [op("Gather", x, n, axis=dim) for n in range(len(parts))]


def _swap(op: Op, _: Tensor, x: Tensor, first: int = -2, second: int = -1) -> Any:
    order = [*range(x.ndim)]
    order[first], order[second] = order[second], order[first]
    return op("Transpose", x, perm=order)


def _scaled(op: Op, x: Any, factor: Any) -> Any:
    return x if isinstance(factor, int | float) and factor == 1 else op("Mul", x, factor)


def _layer_norm(
    op: Op, _: Tensor, x: Tensor, size: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    learnt = [np.ones(size, np.float32)] if weight is None else [weight, bias]
    return op("LayerNormalization", x, *learnt, epsilon=eps)


def _pad(op: Op, _: Tensor, x: Tensor, pads: tuple[int, int], mode: str, value: float) -> Any:
    return op("Pad", x, [*pads], value, [-1], mode=mode) if any(pads) else x


def _plain(kind: str) -> Op:
    return lambda op, _, *inputs, inplace=False: op(kind, *inputs)


def _along(kind: str) -> Op:
    return lambda op, _, x, dim, **__: op(kind, x, axis=dim)


_ALIKE = {
    **{"sub": "Sub", "div": "Div", "matmul": "MatMul", "sqrt": "Sqrt", "where": "Where"},
    **{"eq": "Equal", "le": "LessOrEqual", "or": "Or", "invert": "Not"},
    **{"relu": "Relu", "sigmoid": "Sigmoid", "contiguous": "Identity", "detach": "Identity"},
}
# In a new shape, 0 keeps a size and -1 takes the rest: no size of the example is fixed by them.
FLOAT32: dict[str, Op] = {
    **{name: _plain(kind) for name, kind in _ALIKE.items()},
    **{"softmax": _along("Softmax"), "log_softmax": _along("LogSoftmax")},
    **{"linear": _linear, "layer_norm": _layer_norm, "pad": _pad, "roll": _roll},
    **{"getitem": _index, "index_add": _index_add, "unbind": _unbind},
    **{"transpose": _swap, "mT": _swap},
    "add": lambda op, _, x, y, alpha=1: op("Add", x, _scaled(op, y, alpha)),
    "addcmul": lambda op, _, x, y, z: op("Add", x, op("Mul", y, z)),
    "cat": lambda op, _, parts, dim: op("Concat", *parts, axis=dim),
    "chunk": lambda op, _, x, n, dim: op("Split", x, axis=dim, num_outputs=n, outputs=n),
    "clamp": lambda op, _, x, min=0, max=0: op("Clip", x, min, max),
    "embedding": lambda op, _, ids, table, *__, **___: op("Gather", table, ids),
    "flatten": lambda op, y, x, at, *_: op("Reshape", x, [*[0] * at, -1, *y.shape[at + 1 :]]),
    "gelu": lambda op, _, x, **options: op("Gelu", x, **options),
    "index_select": lambda op, _, x, dim, rows: op("Gather", x, rows, axis=dim),
    "masked_fill": lambda op, _, x, mask, value: op("Add", x, op("Where", mask, value, 0.0)),
    "mean": lambda op, _, x, dim, keepdim: op("ReduceMean", x, [dim], keepdims=keepdim),
    "mul": lambda op, _, x, y: _scaled(op, x, y),
    "permute": lambda op, _, x, *order: op("Transpose", x, perm=order),
    "rms_norm": lambda op, _, x, __, weight, eps: op("RMSNormalization", x, weight, epsilon=eps),
    "silu": lambda op, _, x, inplace=False: op("Mul", x, op("Sigmoid", x)),
    "square": lambda op, _, x: op("Mul", x, x),
    "squeeze": lambda op, _, x, dim: op("Squeeze", x, [dim]),
    "unflatten": lambda op, y, x, at, _: op("Reshape", x, [*[0] * at, *y.shape[at:]]),
    "view_as": lambda op, _, x, like: op("Reshape", x, op("Shape", like)),
    "zeros_like": lambda op, _, x: op("ConstantOfShape", op("Shape", x)),
}
INT8: dict[str, Op] = {**FLOAT32, "linear": _int8_linear, "embedding": _half_embedding}
