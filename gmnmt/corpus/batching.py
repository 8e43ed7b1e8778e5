"""Batches of sentences of about one length, so that little of them is padding."""

from functools import lru_cache

import numpy as np


def token_batches(lengths: np.ndarray, order: np.ndarray, tokens: int, most: int) -> list[np.ndarray]:
    """Cut `order` into runs of at most `most` rows, with rows x longest <= tokens."""
    cuts, start, longest = [], 0, 0
    for place, length in enumerate(lengths[order].tolist()):
        longest = max(longest, length)
        if place > start and ((place - start + 1) * longest > tokens or place - start >= most):
            cuts.append(place)
            start, longest = place, length
    return np.split(order, cuts) if len(order) else []


class BatchPlan:
    """Every batch of a run by its number: any rank finds its own, and resuming needs no state."""

    def __init__(self, lengths: np.ndarray, tokens: int, seed: int) -> None:
        """`lengths` is [sentences, 2], source and target."""
        self._lengths, self._tokens, self._seed = lengths, tokens, seed
        self.epoch = lru_cache(maxsize=2)(self._plan_epoch)
        self.batches_an_epoch = len(self.epoch(0))

    def _plan_epoch(self, epoch: int) -> list[np.ndarray]:
        rng = np.random.default_rng([self._seed, epoch])
        source, target = self._lengths.T
        # Source lengths rise and fall in turn, so that no batch jumps from long to short.
        zigzag = np.where(target % 2, source, -source)
        order = np.lexsort((rng.random(len(source)), zigzag, target))
        batches = token_batches(self._lengths.max(1), order, self._tokens, len(order))
        return [batches[index] for index in rng.permutation(len(batches))]

    def __getitem__(self, number: int) -> np.ndarray:
        epoch, place = divmod(number, self.batches_an_epoch)
        return self.epoch(epoch)[place]

    def target_tokens(self, number: int) -> int:
        return int(self._lengths[self[number], 1].sum())
