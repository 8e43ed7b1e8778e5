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
    """More tokens for each hypothesis. It is made of tensors alone, and so can be exported."""

    def __init__(
        self,
        tokens: Tensor,  # [hypotheses, new] one each in a search, and all at once in scoring
        positions: Tensor,  # [hypotheses, new]
        offsets: Tensor,  # [hypotheses, new, tokens so far] their positions less a new one's
        parents: Tensor,  # [hypotheses] rows of the past
        grid: Tensor,  # with `places`, as in Projected
        places: Tensor,
        memory_mask: Tensor,  # [sentences, 1, source length]
        *cached: Tensor,  # [rows, heads, length, head size] keys and values by layer, twice
    ) -> None:
        self.tokens, self.positions, self.offsets = tokens, positions, offsets
        self.mask, self.memory_mask = offsets <= 0, memory_mask
        self._parents, self._grid = parents, (grid, places)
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

    def _grid(self, new: int) -> tuple[np.ndarray, np.ndarray]:
        columns = rank_in_group(rows := self._sentences.repeat(new))
        grid = np.zeros((len(self._memory_mask), max(columns.max() + 1, _NARROWEST_GRID)), np.int64)
        grid[rows, columns] = np.arange(len(columns))
        return grid, (rows * grid.shape[1] + columns).reshape(-1, new)

    def inputs(self, tokens: np.ndarray) -> list[Tensor]:
        """Those of the next Step, for [hypotheses] or [hypotheses, new] tokens."""
        tokens, past = tokens.reshape(len(tokens), -1), self._past[0].shape[2]
        so_far = np.arange(past + tokens.shape[1])
        positions = so_far[None, past:].repeat(len(tokens), 0)
        offsets = so_far - positions[:, :, None]
        places = positions, offsets, self._parents, *self._grid(tokens.shape[1])
        device = self._memory_mask.device
        moved = [torch.from_numpy(array).to(device) for array in (tokens, *places)]
        return [*moved, self._memory_mask, *self._memory, *self._past]

    def step(self, advance: Advance, tokens: np.ndarray) -> Tensor:
        log_probs, *self._past = advance(*self.inputs(tokens))
        self._parents = np.arange(len(tokens))
        return log_probs
