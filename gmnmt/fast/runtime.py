"""An ONNX graph as a function of tensors, run by ONNX Runtime on the CPU."""

import mmap
import os
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

AVAILABLE = find_spec("onnxruntime") is not None  # The newest Pythons get it late.
GRAPH, WEIGHTS = "graph.onnx", "weights"
_ERRORS_ONLY = 3


def _session(graph: bytes, weights: mmap.mmap | None, threads: int) -> Any:
    # It would otherwise report to its makers, from the moment that it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _ERRORS_ONLY
    options.enable_mem_pattern = False  # It would plan anew for every shape.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if weights is not None:
        options.add_external_initializers_from_files_in_memory([WEIGHTS], [weights], [len(weights)])
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    if weights is not None and hasattr(mmap, "MADV_DONTNEED"):
        weights.madvise(mmap.MADV_DONTNEED)  # The session has its own copy.
    return session


class Program:
    """One with a file of weights is large, and takes as many cores as torch has in its thread."""

    def __init__(self, graph: bytes, weights: mmap.mmap | None = None) -> None:
        self._graph, self._weights = graph, weights
        self._sessions: dict[int, Any] = {}
        self._loading = threading.Lock()

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The weights are mapped now, so that the folder may go while the program is in use."""
        with open(folder / WEIGHTS, "rb") as file:
            weights = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return cls((folder / GRAPH).read_bytes(), weights)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        threads = 1 if self._weights is None else torch.get_num_threads()
        with self._loading:
            if threads not in self._sessions:
                self._sessions[threads] = _session(self._graph, self._weights, threads)
        arrays = {f"input{n}": tensor.numpy() for n, tensor in enumerate(inputs)}
        return [*map(torch.from_numpy, self._sessions[threads].run(None, arrays))]
