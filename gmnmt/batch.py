"""Graphs become a Batch of tensors, a sentence a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from gmnmt.constants import USUAL, Specials
from gmnmt.graph import Graph


class Tokens(NamedTuple):
    ids: Tensor  # [rows, length]
    owners: Tensor  # [rows, length] the number of each token's sentence, or -1 on padding
    positions: Tensor  # [rows, length] counted from 0

    @property
    def mask(self) -> Tensor:
        """[rows, length] false on padding"""
        return self.owners >= 0


def same_sentence(owners: Tensor, others: Tensor) -> Tensor:
    """The attention mask [rows, n, m] for owners [rows, n] and [rows, m]."""
    return owners[:, :, None] == others[:, None, :]


@dataclass(frozen=True)
class Batch:
    source: Tokens
    target: Tokens  # what the decoder reads: the start token, then the subwords
    gold: Tensor  # [tokens] what it should write: the subwords, then the end token
    scored: Tensor  # [tokens] their places in the flat target
    nodes: Tensor  # [rows, most nodes, features] zero on padding
    node_owners: Tensor  # [rows, most nodes]
    edges: Tensor  # [2, edges] indices into the flat source and into the flat nodes

    @property
    def has_nodes(self) -> bool:
        return self.nodes.numel() > 0

    @property
    def has_photo(self) -> Tensor:
        """[rows]"""
        return (self.node_owners >= 0).any(1)

    @property
    def node_mask(self) -> Tensor:
        """[rows, most nodes] false on padding.

        A sentence without a photo keeps one node, of zeros: attending to none would give NaN.
        """
        mask = self.node_owners >= 0
        mask[:, :1] = True
        return mask

    def beside_words(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """The nodes' states [rows, most nodes, d] in the words' rows, where they already are.

        Also gives [rows, words, most nodes], true where a node is of the word's own photo.
        """
        own = same_sentence(self.source.owners, self.node_owners)
        return nodes, own & self.source.mask[:, :, None]

    def _node_places(self) -> tuple[Tensor, Tensor]:
        flat = torch.arange(self.node_owners.numel(), device=self.edges.device)
        places, own = self.beside_words(flat.view(*self.node_owners.shape, 1))
        return places[:, :, 0], own

    def alignment(self) -> Tensor:
        """[rows, words, most nodes] true where a word and a box are joined."""
        (words, nodes), (places, own) = self.edges, self._node_places()
        edge, node = (places[words // own.shape[1]] == nodes[:, None]).nonzero().T
        matrix = torch.zeros_like(own)
        matrix.flatten(0, 1)[words[edge], node] = True
        return matrix & own

    def complete_edges(self) -> Tensor:
        """Edges that join every word to every visual node of its sentence."""
        places, own = self._node_places()
        row, word, node = own.nonzero().T
        return torch.stack([row * own.shape[1] + word, places[row, node]])

    def for_encoder(self, size: int, dtype: torch.dtype) -> Self:
        """With nodes of this type, and with one of zeros a row if no sentence has a photo."""
        if self.has_nodes or not size:
            return replace(self, nodes=self.nodes.to(dtype))
        owners = self.node_owners.new_full((len(self.node_owners), 1), -1)
        nodes = owners.new_zeros((*owners.shape, size), dtype=dtype)
        return replace(self, nodes=nodes, node_owners=owners)

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        def changed(part: Any) -> Any:
            return Tokens(*map(change, part)) if isinstance(part, Tokens) else change(part)

        return type(self)(*map(changed, vars(self).values()))

    def to(self, device: torch.device) -> Self:
        if device == self.gold.device:
            return self
        # From pinned memory the copy does not wait for the device's queued work.
        return self.map(lambda tensor: tensor.pin_memory().to(device, non_blocking=True))


class Placement:
    """Where each sentence's run of items lies in a [rows, width] tensor."""

    def __init__(self, lengths: np.ndarray, starts: np.ndarray, shape: tuple[int, int]) -> None:
        self.starts, self.shape = starts, shape
        self.owners = np.arange(len(lengths)).repeat(lengths)
        self.positions = np.arange(len(self.owners)) - (lengths.cumsum() - lengths)[self.owners]
        self.places = starts[self.owners] + self.positions

    @classmethod
    def row_each(cls, lengths: np.ndarray) -> Self:
        width = int(lengths.max())
        return cls(lengths, np.arange(len(lengths)) * width, (len(lengths), width))

    def fill(self, values: np.ndarray, padding: int) -> Tensor:
        grid = np.full(self.shape, padding, np.int64)
        grid.ravel()[self.places] = values
        return torch.from_numpy(grid)

    def tokens(self, ids: np.ndarray, pad: int) -> Tokens:
        return Tokens(self.fill(ids, pad), self.fill(self.owners, -1), self.fill(self.positions, 0))


def sizes_of(graphs: Sequence[Graph], targets: Sequence[np.ndarray]) -> np.ndarray:
    """[3, sentences] how many words, target tokens and nodes each has."""
    written = [len(ids) + 1 for ids in targets] or [1] * len(graphs)
    return np.array([[len(g.tokens) for g in graphs], written, [len(g.nodes) for g in graphs]])


def lay_out(
    graphs: Sequence[Graph],
    targets: Sequence[np.ndarray],
    specials: Specials,
    *placements: Placement,
) -> Batch:
    """The placements are those of the source, the target and the nodes."""
    source, target, visual = placements
    targets = targets or [np.empty(0, np.int64)] * len(graphs)
    start, end = np.array([specials.start]), np.array([specials.end])
    gold = np.concatenate([part for ids in targets for part in (ids, end)])
    inputs = np.concatenate([part for ids in targets for part in (start, ids)])

    seen = {n: graph for n, graph in enumerate(graphs) if len(graph.nodes)}
    sample = next((graph.nodes for graph in seen.values()), np.empty((0, 0), np.float16))
    nodes = np.zeros((visual.shape[0] * visual.shape[1], sample.shape[1]), sample.dtype)
    edges = [np.empty((0, 2), np.int64)]
    for n, graph in seen.items():
        nodes[visual.starts[n] : visual.starts[n] + len(graph.nodes)] = graph.nodes
        edges.append(np.add(graph.edges, (source.starts[n], visual.starts[n])))
    return Batch(
        source=source.tokens(np.concatenate([graph.tokens for graph in graphs]), specials.pad),
        target=target.tokens(inputs, specials.pad),
        gold=torch.from_numpy(gold),
        scored=torch.from_numpy(target.places),
        nodes=torch.from_numpy(nodes.reshape(*visual.shape, sample.shape[1])),
        node_owners=visual.fill(visual.owners, -1),
        edges=torch.from_numpy(np.concatenate(edges).T.copy()),
    )


def collate(
    graphs: Sequence[Graph], targets: Sequence[np.ndarray] = (), specials: Specials = USUAL
) -> Batch:
    """Targets are subword ids, without start and end."""
    return lay_out(graphs, targets, specials, *map(Placement.row_each, sizes_of(graphs, targets)))
