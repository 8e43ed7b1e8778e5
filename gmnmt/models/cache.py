"""The keys and values that a Transformer decoder keeps while searching."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

# Takes a Step's tensors, and gives log-probabilities and then the step's `present`.
type Advance = Callable[..., Sequence[Tensor]]


class Step:
    """One more token for each hypothesis. It is made of tensors alone, and so can be exported."""

    def __init__(
        self,
        tokens: Tensor,  # [hypotheses, 1]
        positions: Tensor,  # [hypotheses, 1]
        offsets: Tensor,  # [hypotheses, 1, tokens so far] their positions less this one's
        parents: Tensor,  # [hypotheses] rows of the past
        sentences: Tensor,  # [hypotheses] rows of the memory
        memory_mask: Tensor,  # [sentences, 1, source length]
        *cached: Tensor,  # [rows, heads, length, head size] keys and values by layer, twice
    ) -> None:
        self.tokens, self.positions, self.offsets = tokens, positions, offsets
        self.mask, self.memory_mask = offsets <= 0, memory_mask.index_select(0, sentences)
        self._parents, self._sentences = parents, sentences
        self._memory, self._past = cached[: len(cached) // 2], cached[len(cached) // 2 :]
        self.present: list[Tensor] = []

    def memory(self, layer: int) -> list[Tensor]:
        return [own.index_select(0, self._sentences) for own in self._memory[2 * layer :][:2]]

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

    def inputs(self, tokens: np.ndarray) -> list[Tensor]:
        """Those of the next Step."""
        count, position = len(tokens), self._past[0].shape[2]
        offsets = np.arange(-position, 1)[None, None].repeat(count, 0)
        places = np.full((count, 1), position), offsets, self._parents, self._sentences
        device = self._memory_mask.device
        moved = [torch.from_numpy(array).to(device) for array in (tokens[:, None], *places)]
        return [*moved, self._memory_mask, *self._memory, *self._past]

    def step(self, advance: Advance, tokens: np.ndarray) -> Tensor:
        log_probs, *self._past = advance(*self.inputs(tokens))
        self._parents = np.arange(len(tokens))
        return log_probs
