"""Subwords that are spelt alike learn together: what "hund" learns also moves "hunde".

It is as if each embedding had a vector added for each of its character n-grams (Bojanowski et al.
2017). Their steps go straight into the table, so the trained model has nothing extra.
"""

from collections import Counter
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from gmnmt.constants import SPECIALS

_LENGTHS = (3, 4, 5)
_FEWEST_SUBWORDS = 3


def ngrams(text: str) -> set[str]:
    return {text[start : start + n] for n in _LENGTHS for start in range(len(text) - n + 1)}


class _SparseMatrix:
    def __init__(self, rows: Tensor, columns: Tensor, values: Tensor, height: int) -> None:
        rows, order = rows.sort(stable=True)
        self._columns, self._values = columns[order], values[order]
        self._starts = torch.searchsorted(rows, torch.arange(height, device=rows.device))

    def __matmul__(self, dense: Tensor) -> Tensor:
        # Several times faster than torch's sparse product on a CPU.
        return F.embedding_bag(
            self._columns, dense, self._starts, mode="sum", per_sample_weights=self._values
        )


class Spelling:
    """The map from n-gram vectors to an embedding table, and its transpose."""

    def __init__(
        self, subwords: Sequence[str], spell: Callable[[str], str], device: torch.device
    ) -> None:
        own = [set() if subword in SPECIALS else ngrams(spell(subword)) for subword in subwords]
        counts = Counter(ngram for found in own for ngram in found)
        common = sorted(ngram for ngram, count in counts.items() if count >= _FEWEST_SUBWORDS)
        ids = {ngram: index for index, ngram in enumerate(common)}
        pairs = [(row, ids[g]) for row, found in enumerate(own) for g in sorted(found) if g in ids]
        rows, columns = torch.tensor(pairs, dtype=torch.long, device=device).view(-1, 2).unbind(1)
        shares = rows.bincount()[rows] ** -0.5
        self.count = len(common)
        self.to_subwords = _SparseMatrix(rows, columns, shares, len(subwords))
        self.to_ngrams = _SparseMatrix(columns, rows, shares, self.count)
