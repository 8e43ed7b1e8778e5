"""A sentence with its photo is a Graph; graphs become a Batch of tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gmnmt.constants import END, PAD, START

_ROW_WIDTH = 64


@dataclass(frozen=True)
class Graph:
    """Words, visual nodes and the edges between them. Without a photo there are no nodes."""

    tokens: np.ndarray  # [words] subword ids, the end token last
    nodes: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float16))  # [nodes, F]
    edges: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))  # (word, node)


@dataclass(frozen=True)
class Batch:
    """Words are padded, a sentence a row. Visual nodes are packed, several sentences a row."""

    source: Tensor  # [sentences, words]
    nodes: Tensor  # [rows, width, features]
    owners: Tensor  # [rows, width] the sentence of each node, or -1
    slots: Tensor  # [sentences, most nodes] each sentence's indices into the flat nodes, or -1
    edges: Tensor  # [2, edges] indices into the flat words and into the flat nodes
    target: Tensor  # [sentences, length] start token, subwords, end token
    scored: Tensor  # [tokens] indices of what is not padding in the flat target[:, 1:]

    @property
    def has_nodes(self) -> bool:
        return self.nodes.numel() > 0

    @property
    def gold(self) -> Tensor:
        """[tokens] the token to predict at each scored position."""
        return self.target[:, 1:].flatten()[self.scored]

    def by_sentence(self, packed: Tensor) -> tuple[Tensor, Tensor]:
        """Unpack [rows, width, d] to [sentences, most nodes, d], with a mask of the real ones."""
        real = self.slots >= 0
        taken = packed.flatten(0, 1).index_select(0, self.slots.clamp(min=0).flatten())
        return taken.unflatten(0, real.shape) * real[..., None], real

    def alignment(self) -> Tensor:
        """[sentences, words, most nodes] true where a word and a box are joined."""
        words, nodes = self.edges
        sentences = words // self.source.shape[1]
        matrix = self.slots.new_zeros(self.source.numel(), self.slots.shape[1], dtype=torch.bool)
        if self.has_nodes:
            matrix[words, nodes - self.slots[sentences, 0]] = True
        return matrix.unflatten(0, self.source.shape)

    def complete_edges(self) -> Tensor:
        """Edges that join every word to every visual node of its sentence."""
        joined = (self.source != PAD)[:, :, None] & (self.slots >= 0)[:, None, :]
        sentence, word, node = joined.nonzero().T
        return torch.stack([sentence * self.source.shape[1] + word, self.slots[sentence, node]])

    def to(self, device: torch.device) -> Self:
        if device.type == "cpu":
            return self
        # From pinned memory the copy does not wait for the device's queued work.
        tensors = {part.name: getattr(self, part.name).pin_memory() for part in fields(self)}
        return replace(self, **{k: v.to(device, non_blocking=True) for k, v in tensors.items()})


def _pad(rows: Sequence[np.ndarray]) -> np.ndarray:
    lengths = np.array([len(row) for row in rows])
    padded = np.full((len(rows), lengths.max()), PAD, np.int64)
    padded[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(rows)
    return padded


def _pack(counts: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Place each sentence's nodes within one row; return their starts, the rows and the width."""
    width = int(max(counts.max(), min(counts.sum(), _ROW_WIDTH), 1))
    starts = np.zeros_like(counts)
    free: list[int] = []
    for sentence in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        count = int(counts[sentence])
        row = next((row for row, room in enumerate(free) if room >= count), len(free))
        if row == len(free):
            free.append(width)
        starts[sentence] = (row + 1) * width - free[row]
        free[row] -= count
    return starts, len(free), width


def _frame(targets: Sequence[np.ndarray]) -> np.ndarray:
    framed = np.pad(_pad(targets), ((0, 0), (1, 1)), constant_values=((0, 0), (START, PAD)))
    framed[np.arange(len(targets)), [len(target) + 1 for target in targets]] = END
    return framed


def collate(graphs: Sequence[Graph], targets: Sequence[np.ndarray] | None = None) -> Batch:
    """Make a batch. Targets are subword ids, without start and end."""
    source = _pad([graph.tokens for graph in graphs])
    counts = np.array([len(graph.nodes) for graph in graphs])
    starts, rows, width = _pack(counts)
    largest = graphs[counts.argmax()].nodes
    nodes = np.zeros((rows * width, largest.shape[1]), largest.dtype)
    owners = np.full(rows * width, -1)
    edges = [np.empty((0, 2), np.int64)]
    for sentence in np.flatnonzero(counts).tolist():
        start, graph = starts[sentence], graphs[sentence]
        nodes[start : start + len(graph.nodes)] = graph.nodes
        owners[start : start + len(graph.nodes)] = sentence
        edges.append(graph.edges + (sentence * source.shape[1], start))
    places = np.arange(counts.max())
    target = _frame(targets) if targets else np.full((len(graphs), 1), START)
    arrays = (
        source,
        nodes.reshape(rows, width, nodes.shape[1]),
        owners.reshape(rows, width),
        np.where(places < counts[:, None], starts[:, None] + places, -1),
        np.concatenate(edges).T.copy(),
        target,
        np.flatnonzero(target[:, 1:] != PAD),
    )
    return Batch(*map(torch.from_numpy, arrays))
