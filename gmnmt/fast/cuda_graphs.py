"""CUDA graphs. So small a model spends its time launching kernels, and a graph is one launch."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from gmnmt.batch import Batch, Tokens
from gmnmt.fast.packing import PackedBatch


def _rounded(size: int, bits: int) -> int:
    """Up to the next number that is zero after its first `bits` bits."""
    step = 1 << max(0, size.bit_length() - bits)
    return -(-size // step) * step


def _grown(tensor: Tensor, shape: Sequence[int], value: int) -> Tensor:
    missing = [new - old for old, new in zip(tensor.shape, shape, strict=True)]
    return F.pad(tensor, [n for extra in reversed(missing) for n in (0, extra)], value=value)


def _moved(places: Tensor, old: Tensor, new: Tensor) -> Tensor:
    """Flat indices into the grid `old`, as indices into its grown copy `new`."""
    return places + places.clamp(min=0) // old.shape[1] * (new.shape[1] - old.shape[1])


def _rows_with_a_gap(owners: Tensor) -> int:
    return len(owners) + int(owners.min() >= 0)


def padded(batch: PackedBatch, passes: int, pad: int) -> PackedBatch:
    """A batch with the same loss, in one of few shapes. It holds each sentence `passes` times."""
    rows = _rounded(_rows_with_a_gap(batch.source.owners), 3)

    def grown(tokens: Tokens) -> Tokens:
        shape = (rows, _rounded(tokens.ids.shape[1], 2))
        return Tokens(*(_grown(t, shape, gap) for t, gap in zip(tokens, (pad, -1, 0), strict=True)))

    source, target = grown(batch.source), grown(batch.target)
    room = (passes, -(-target.ids.numel() // passes))
    gold = _grown(batch.gold.view(passes, -1), room, pad).flatten()
    scored = _moved(batch.scored, batch.target.ids, target.ids)
    scored = _grown(scored.view(passes, -1), room, 0).flatten()

    old = batch.node_owners
    grid = (_rounded(_rows_with_a_gap(old), 1), _rounded(old.shape[1], 1))
    owners = _grown(old, grid, -1)
    features = _grown(batch.nodes, (*grid, batch.nodes.shape[2]), 0)
    slots = _grown(_moved(batch.slots, old, owners), (rows, _rounded(batch.slots.shape[1], 1)), -1)
    words, nodes = batch.edges
    # Spare edges join a gap among the words to a gap among the nodes.
    count = [_rounded(len(words), 1)]
    words = _grown(_moved(words, batch.source.ids, source.ids), count, int(source.owners.argmin()))
    nodes = _grown(_moved(nodes, old, owners), count, int(owners.argmin()))
    edges = torch.stack([words, nodes])
    return PackedBatch(source, target, gold, scored, features, owners, edges, slots)


def _tensors(batch: Batch) -> list[Tensor]:
    source, target, *rest = vars(batch).values()
    return [*source, *target, *rest]


class CudaGraphs:
    """Records `function` once for each shape. Its results last until the next call."""

    def __init__(self, function: Callable[[Batch], list[Tensor]], device: torch.device) -> None:
        self._function, self._device = function, device
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, Batch]] = {}
        # Graphs run one at a time, so they can share their scratch memory and their results.
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)
        self._results: list[Tensor] = []

    def __call__(self, batch: Batch) -> list[Tensor]:
        shape = tuple((tensor.shape, tensor.dtype) for tensor in _tensors(batch))
        if shape not in self._graphs:
            with torch.random.fork_rng([self._device]):
                self._graphs[shape] = self._record(batch.to(self._device))
        graph, inputs = self._graphs[shape]
        for place, tensor in zip(_tensors(inputs), _tensors(batch), strict=True):
            place.copy_(tensor.pin_memory(), non_blocking=True)
        graph.replay()
        return self._results

    def _record(self, inputs: Batch) -> tuple[torch.cuda.CUDAGraph, Batch]:
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            warm_up = self._function(inputs)  # Libraries may not set themselves up in a graph.
        torch.cuda.synchronize()
        self._results = self._results or [torch.empty(r.shape, device=r.device) for r in warm_up]
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream):
            torch._foreach_copy_(self._results, self._function(inputs))
        return graph, inputs
