"""The keys and values that a Transformer decoder keeps while searching."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from gmnmt.models.attention import Projected
from gmnmt.search import rank_in_group

# Dropping finished sentences copies the memory, so it waits until this share is still live.
_COMPACT_BELOW = 0.75
# A product with one row is summed in another order, and then batches would change results.
_NARROWEST_GRID = 2

# Takes a Step's tensors, and gives log-probabilities and then the step's `present`.
type Advance = Callable[..., Sequence[Tensor]]


def flattened(layers: Sequence[Projected]) -> list[Tensor]:
    return [part for layer in layers for part in layer[:2]]


class Step:
    """One more token for each hypothesis. It is made of tensors alone, and so can be exported."""

    def __init__(
        self,
        tokens: Tensor,  # [hypotheses, 1]
        positions: Tensor,  # [hypotheses, 1]
        offsets: Tensor,  # [hypotheses, 1, tokens so far] their positions less this one's
        parents: Tensor,  # [hypotheses] rows of the past
        hypotheses: Tensor,  # with `places`, as in Projected
        places: Tensor,
        memory_mask: Tensor,  # [sentences, 1, source length]
        *cached: Tensor,  # [rows, heads, length, head size] keys and values by layer, twice
    ) -> None:
        self.tokens, self.positions, self.offsets = tokens, positions, offsets
        self.mask, self.memory_mask = offsets <= 0, memory_mask
        self._parents, self._grid = parents, (hypotheses, places)
        self._memory, self._past = cached[: len(cached) // 2], cached[len(cached) // 2 :]
        self.present: list[Tensor] = []

    def memory(self, layer: int) -> Projected:
        return Projected(self._memory[2 * layer], self._memory[2 * layer + 1], *self._grid)

    def remember(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Cache the next layer's keys and values, and return all of that layer's so far."""
        for new in (keys, values):
            old = self._past[len(self.present)].index_select(0, self._parents)
            self.present.append(torch.cat([old, new], 2))
        return self.present[-2], self.present[-1]


class DecoderState:
    """A row for each live hypothesis, so that none is computed in vain."""

    def __init__(self, memory: Sequence[Tensor], owners: Tensor) -> None:
        self._memory, self._memory_mask = memory, owners[:, None] >= 0
        self._past = [own[:, :, :0] for own in memory]
        self._sentences = self._parents = np.arange(len(owners))

    def select(self, rows: np.ndarray) -> None:
        self._sentences, self._parents = self._sentences[rows], self._parents[rows]
        live = np.unique(self._sentences)
        if len(live) <= _COMPACT_BELOW * len(self._memory_mask):
            kept = torch.from_numpy(live).to(self._memory_mask.device)
            self._memory = [own.index_select(0, kept) for own in self._memory]
            self._memory_mask = self._memory_mask[kept]
            self._sentences = live.searchsorted(self._sentences)

    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        columns = rank_in_group(self._sentences)
        grid = np.zeros((len(self._memory_mask), max(columns.max() + 1, _NARROWEST_GRID)), np.int64)
        grid[self._sentences, columns] = np.arange(len(columns))
        return grid, (self._sentences * grid.shape[1] + columns)[:, None]

    def inputs(self, tokens: np.ndarray) -> list[Tensor]:
        """Those of the next Step."""
        count, position = len(tokens), self._past[0].shape[2]
        offsets = np.arange(-position, 1)[None, None].repeat(count, 0)
        places = np.full((count, 1), position), offsets, self._parents, *self._grid()
        device = self._memory_mask.device
        moved = [torch.from_numpy(array).to(device) for array in (tokens[:, None], *places)]
        return [*moved, self._memory_mask, *self._memory, *self._past]

    def step(self, advance: Advance, tokens: np.ndarray) -> Tensor:
        log_probs, *self._past = advance(*self.inputs(tokens))
        self._parents = np.arange(len(tokens))
        return log_probs
