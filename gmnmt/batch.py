"""A sentence with its photo is a Graph; graphs become a Batch of tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gmnmt.constants import END, PAD, START

_NODE_ROW, _NODE_ROW_STEP = 64, 16


@dataclass(frozen=True)
class Graph:
    """Words, visual nodes and the edges between them. Without a photo there are no nodes."""

    tokens: np.ndarray  # [words] subword ids, the end token last
    nodes: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float16))  # [nodes, F]
    edges: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))  # (word, node)


class Layout(NamedTuple):
    """Lets sentences share rows, so that all batches can have one shape and little padding."""

    rows: np.ndarray  # [sentences] the row of each, rising from 0
    widths: tuple[int, int] = (0, 0)  # of source and target rows; 0 is as wide as needed


class Tokens(NamedTuple):
    ids: Tensor  # [rows, width]
    owners: Tensor  # [rows, width] the sentence of each token, or -1 on padding
    positions: Tensor  # [rows, width] counted within the sentence


def same_sentence(owners: Tensor, others: Tensor) -> Tensor:
    """[rows, n, m] from owners [rows, n] and [rows, m]"""
    return owners[:, :, None] == others[:, None, :]


class Batch(NamedTuple):
    """Visual nodes have rows of their own, always shared, since their number varies so much."""

    source: Tokens
    target: Tokens  # what the decoder reads: the start token, then the subwords
    gold: Tensor  # [tokens] what it should write: the subwords, then the end token
    scored: Tensor  # [tokens] their places in the flat target
    nodes: Tensor  # [node rows, width, features]
    node_owners: Tensor  # [node rows, width]
    slots: Tensor  # [rows, most nodes] each source row's indices into the flat nodes, or -1
    edges: Tensor  # [2, edges] indices into the flat source and into the flat nodes

    @property
    def has_nodes(self) -> bool:
        return self.nodes.numel() > 0

    @property
    def passes(self) -> int:
        """Training may hold each sentence more than once, with `gold` for the first time only."""
        return len(self.scored) // len(self.gold)

    @property
    def slot_owners(self) -> Tensor:
        """[rows, most nodes]"""
        return self.node_owners.flatten()[self.slots].masked_fill(self.slots < 0, -1)

    def beside_words(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Move [node rows, width, d] to the source's rows, [rows, most nodes, d].

        Also gives [rows, words, most nodes], true where a node is of the word's own sentence.
        """
        moved = nodes.flatten(0, 1).index_select(0, self.slots.clamp(min=0).flatten())
        return moved.unflatten(0, self.slots.shape), self._own_nodes()

    def _own_nodes(self) -> Tensor:
        return same_sentence(self.source.owners, self.slot_owners) & (self.slots >= 0)[:, None]

    def alignment(self) -> Tensor:
        """[rows, words, most nodes] true where a word and a box are joined."""
        words, nodes = self.edges
        edge, slot = (self.slots[words // self.source.ids.shape[1]] == nodes[:, None]).nonzero().T
        matrix = torch.zeros_like(self._own_nodes())
        matrix.flatten(0, 1)[words[edge], slot] = True
        return matrix

    def complete_edges(self) -> Tensor:
        """Edges that join every word to every visual node of its sentence."""
        row, word, slot = self._own_nodes().nonzero().T
        return torch.stack([row * self.source.ids.shape[1] + word, self.slots[row, slot]])

    def to(self, device: torch.device) -> "Batch":
        def move(tensor: Tensor) -> Tensor:
            # From pinned memory the copy does not wait for the device's queued work.
            return tensor.pin_memory().to(device, non_blocking=True)

        if device == self.gold.device:
            return self
        source, target = (Tokens(*map(move, side)) for side in (self.source, self.target))
        return Batch(source, target, *map(move, self[2:]))


class _Grid:
    """Runs of given lengths, laid one after another in given rows."""

    def __init__(self, lengths: np.ndarray, rows: np.ndarray, width: int = 0) -> None:
        before = lengths.cumsum() - lengths
        columns = before - before[rows.searchsorted(rows)]
        self.shape = (int(rows[-1]) + 1, max(width, int((columns + lengths).max())))
        self.starts = rows * self.shape[1] + columns
        self.owners = np.arange(len(lengths)).repeat(lengths)
        self.positions = np.arange(len(self.owners)) - before[self.owners]
        self.places = self.starts[self.owners] + self.positions

    def fill(self, values: np.ndarray, padding: int) -> Tensor:
        grid = np.full(self.shape, padding, np.int64)
        grid.ravel()[self.places] = values
        return torch.from_numpy(grid)

    def tokens(self, ids: np.ndarray) -> Tokens:
        return Tokens(self.fill(ids, PAD), self.fill(self.owners, -1), self.fill(self.positions, 0))


def _place_nodes(counts: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Fit each sentence's nodes in one row. Returns their flat starts, the rows and the width."""
    needed = int(max(counts.max(), min(counts.sum(), _NODE_ROW)))
    width = -(-needed // _NODE_ROW_STEP) * _NODE_ROW_STEP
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


def collate(
    graphs: Sequence[Graph], targets: Sequence[np.ndarray] = (), layout: Layout | None = None
) -> Batch:
    """By default a sentence a row. Targets are subword ids, without start and end."""
    rows, widths = layout or Layout(np.arange(len(graphs)))
    targets = targets or [np.empty(0, np.int64)] * len(graphs)
    source = _Grid(np.array([len(graph.tokens) for graph in graphs]), rows, widths[0])
    target = _Grid(np.array([len(ids) + 1 for ids in targets]), rows, widths[1])
    start, end = np.array([START]), np.array([END])
    gold = np.concatenate([part for ids in targets for part in (ids, end)])
    inputs = np.concatenate([part for ids in targets for part in (start, ids)])

    counts = np.array([len(graph.nodes) for graph in graphs])
    starts, node_rows, width = _place_nodes(counts)
    largest = graphs[int(counts.argmax())].nodes
    nodes = np.zeros((node_rows * width, largest.shape[1]), largest.dtype)
    owners = np.full(node_rows * width, -1)
    edges = [np.empty((0, 2), np.int64)]
    for n in np.flatnonzero(counts).tolist():
        own = slice(starts[n], starts[n] + counts[n])
        nodes[own], owners[own] = graphs[n].nodes, n
        edges.append(np.add(graphs[n].edges, (source.starts[n], starts[n])))
    slots = _Grid(counts, rows)
    return Batch(
        source=source.tokens(np.concatenate([graph.tokens for graph in graphs])),
        target=target.tokens(inputs),
        gold=torch.from_numpy(gold),
        scored=torch.from_numpy(target.places),
        nodes=torch.from_numpy(nodes.reshape(node_rows, width, nodes.shape[1])),
        node_owners=torch.from_numpy(owners.reshape(node_rows, width)),
        slots=slots.fill(starts[slots.owners] + slots.positions, -1),
        edges=torch.from_numpy(np.concatenate(edges).T.copy()),
    )
