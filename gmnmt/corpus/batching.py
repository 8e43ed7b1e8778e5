"""Which sentences make a batch, so that little of it is padding."""

from functools import lru_cache

import numpy as np

from gmnmt.fast.packing import Layout, fill_rows, row_widths


def token_batches(
    lengths: np.ndarray, order: np.ndarray, tokens: int, most: int
) -> list[np.ndarray]:
    """Cut `order` into runs of at most `most` rows, with rows x longest <= tokens."""
    cuts, start, longest = [], 0, 0
    for place, length in enumerate(lengths[order].tolist()):
        longest = max(longest, length)
        if place > start and ((place - start + 1) * longest > tokens or place - start >= most):
            cuts.append(place)
            start, longest = place, length
    return np.split(order, cuts) if len(order) else []


class BatchPlan:
    """Every batch of a run by its number: any rank finds its own, and resuming needs no state.

    Packed batches all have one shape, which suits libraries that compile a kernel for each shape.
    Otherwise a batch holds sentences of about one length, a row each.
    """

    def __init__(self, lengths: np.ndarray, tokens: int, seed: int, packed: bool) -> None:
        """`lengths` is [sentences, 2], source and target."""
        self._lengths, self._tokens, self._seed = lengths, tokens, seed
        self._widths = row_widths(lengths)
        self._rows = fill_rows(lengths, self._widths, np.random.default_rng(seed)) if packed else []
        self.epoch = lru_cache(maxsize=2)(self._packed_epoch if packed else self._bucketed_epoch)
        self.batches_an_epoch = len(self.epoch(0))

    def _packed_epoch(self, epoch: int) -> list[tuple[np.ndarray, Layout]]:
        order = np.random.default_rng([self._seed, epoch]).permutation(len(self._rows))
        count = -(-len(order) // max(1, self._tokens // max(self._widths)))
        batches = [[self._rows[row] for row in rows] for rows in np.array_split(order, count)]
        return [
            (
                np.concatenate(rows),
                Layout(np.arange(len(rows)).repeat([*map(len, rows)]), self._widths),
            )
            for rows in batches
        ]

    def _bucketed_epoch(self, epoch: int) -> list[tuple[np.ndarray, Layout]]:
        rng = np.random.default_rng([self._seed, epoch])
        source, target = self._lengths.T
        # Source lengths rise and fall in turn, so that no batch jumps from long to short.
        zigzag = np.where(target % 2, source, -source)
        order = np.lexsort((rng.random(len(source)), zigzag, target))
        batches = token_batches(self._lengths.max(1), order, self._tokens, len(order))
        shuffled = (batches[index] for index in rng.permutation(len(batches)))
        return [(batch, Layout(np.arange(len(batch)))) for batch in shuffled]

    def __getitem__(self, number: int) -> tuple[np.ndarray, Layout]:
        """The batch's sentences, and where they go."""
        epoch, place = divmod(number, self.batches_an_epoch)
        return self.epoch(epoch)[place]

    def target_tokens(self, number: int) -> int:
        return int(self._lengths[self[number][0], 1].sum())
