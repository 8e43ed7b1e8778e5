"""The keys and values that a Transformer decoder keeps while searching."""

import numpy as np
import torch
from torch import Tensor

from gmnmt.search import rank_in_group

_FIRST_CAPACITY = 64
# Dropping finished sentences copies the cache, so it waits until this share is still live.
_COMPACT_BELOW = 0.75


class DecoderState:
    """A sentence's hypotheses form a tree, and share one cache that only grows.

    Each hypothesis attends to the cache entries of its own ancestors. Choosing hypotheses
    therefore moves a small mask, never the keys and values.
    """

    def __init__(self, memory: list[Tensor], memory_mask: Tensor) -> None:
        self.memory = memory  # for each layer, [2, sentences, heads, source length, head size]
        self.memory_mask = memory_mask  # [sentences, 1, source length]
        _, sentences, heads, _, head_size = memory[0].shape
        self.cache = [m.new_empty(2, sentences, heads, _FIRST_CAPACITY, head_size) for m in memory]
        self.sentence = np.arange(sentences)  # [hypotheses]
        self.ancestors = np.zeros((sentences, 0), bool)  # [hypotheses, cache entries]
        self.position = 0

    def select(self, rows: np.ndarray) -> None:
        self.sentence, self.ancestors = self.sentence[rows], self.ancestors[rows]
        if len(self.memory_mask) == 1:
            return
        live, renumbered = np.unique(self.sentence, return_inverse=True)
        if len(live) <= _COMPACT_BELOW * len(self.memory_mask):
            kept = torch.from_numpy(live).to(self.memory_mask.device)
            self.sentence, self.memory_mask = renumbered, self.memory_mask[kept]
            self.memory = [layer.index_select(1, kept) for layer in self.memory]
            self.cache = [layer.index_select(1, kept) for layer in self.cache]

    def advance(self) -> tuple[np.ndarray, np.ndarray]:
        """Give each hypothesis a cache entry, and a place in a [sentences, width] grid.

        Returns the flat places, and the grid's [sentences, width, cache entries] mask.
        """
        column = rank_in_group(self.sentence)
        width = column.max() + 1
        self.ancestors = np.concatenate([self.ancestors, column[:, None] == np.arange(width)], 1)
        entries = self.ancestors.shape[1]
        if entries > self.cache[0].shape[3]:
            self.cache = [torch.cat([layer, layer], 3) for layer in self.cache]
        mask = np.zeros((len(self.memory_mask), width, entries), bool)
        mask[self.sentence, column] = self.ancestors
        self.position += 1
        return self.sentence * width + column, mask

    def remember(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Cache this step's keys and values, and return all so far."""
        all_keys, all_values = self.cache[layer].narrow(3, 0, self.ancestors.shape[1]).unbind()
        all_keys[:, :, -keys.shape[2] :] = keys
        all_values[:, :, -keys.shape[2] :] = values
        return all_keys, all_values
