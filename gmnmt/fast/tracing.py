"""Runs a model's function once, and writes down what it does as an ONNX graph.

torch's own exporter takes seconds for even the smallest model. This is quick enough to do at
every start, because it knows only our models' operations.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gmnmt.fast.lowering import Op

_OPSETS, _IR_VERSION = {"": 23, "com.microsoft": 1}, 11


def _tensors(values: Any) -> list[Tensor]:
    if isinstance(values, list | tuple):
        return [tensor for value in values for tensor in _tensors(value)]
    return [values] if isinstance(values, Tensor) else []


class _Recorder(TorchFunctionMode):
    """What does not depend on the inputs is computed now, and becomes a constant."""

    def __init__(self, inputs: Sequence[Tensor], rules: Mapping[str, Op]) -> None:
        super().__init__()
        self.rules = rules
        self.names = {tensor: f"input{n}" for n, tensor in enumerate(inputs)}
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def name_of(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        if isinstance(value, Tensor) and value in self.names:
            return self.names[value]
        array = value.detach().contiguous().numpy() if isinstance(value, Tensor) else value
        array = np.asarray(array, np.float32 if isinstance(value, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def op(self, kind: str, *inputs: Any, outputs: int = 0, **attributes: Any) -> Any:
        names = [f"node{len(self.nodes)}.{n}" for n in range(outputs or 1)]
        self.nodes.append(helper.make_node(kind, [*map(self.name_of, inputs)], names, **attributes))
        return names if outputs else names[0]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs := kwargs or {})), func.__name__
        results = _tensors(result)
        unchanged = results and results[0] is args[0] and not name.endswith("_")
        if results and not unchanged and any(tensor in self.names for tensor in _tensors(args)):
            name = func.__self__.__name__ if name == "__get__" else name.strip("_")
            made = self.rules[name](self.op, result, *args, **kwargs)
            made = made if isinstance(made, list) else [made]
            self.names.update(zip(results, map(self.name_of, made), strict=True))
        return result


def _described(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(tensor.numpy().dtype)
    return helper.make_tensor_value_info(name, kind, [None] * tensor.ndim)


@torch.inference_mode()
def trace(
    function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor], rules: Mapping[str, Op]
) -> onnx.ModelProto:
    """The graph takes inputs of any size."""
    inputs = [tensor.clone() for tensor in inputs]  # Each must be an object of its own.
    with _Recorder(inputs, rules) as recorder:
        outputs = function(*inputs)
    taken, given = ([_described(recorder.names[t], t) for t in end] for end in (inputs, outputs))
    graph = helper.make_graph(recorder.nodes, "gmnmt", taken, given, recorder.constants)
    opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
