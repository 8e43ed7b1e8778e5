"""Any score as counts for each sentence, so that one set of intervals serves them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from gmnmt.analysis.statistics import Difference, by_photo, difference, estimate, share_interval
from gmnmt.files import digest
from gmnmt.scoring.metrics import bleu_of, chrf_of
from gmnmt.scoring.protocol import Protocol


def _mean(sums: np.ndarray) -> np.ndarray:
    return sums[..., 0] / np.maximum(sums[..., 1], 1)


# Each turns [..., n] summed counts into [...] scores.
_FORMULAS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": _mean,
    "share": lambda sums: 100 * _mean(sums),
    "ter": lambda sums: 100 * _mean(sums),
    "chrf": chrf_of,
    "bleu": partial(bleu_of, protocol=Protocol(False, "13a")),
    "multi-bleu": partial(bleu_of, protocol=Protocol(True, "none")),
}


def bleu_formula(protocol: Protocol) -> str:
    return "multi-bleu" if protocol.is_multi_bleu else "bleu"


@dataclass(frozen=True)
class Tally:
    # [sentences, n]. With [sentences, outputs, n], the first output's gain over the others' mean.
    counts: np.ndarray
    photos: Sequence[str]  # blank where there is none
    formula: str
    about: str = ""  # a hash of what was asked: only tallies of the same can be compared
    lower_is_better: bool = False

    @classmethod
    def of_values(
        cls, values: Sequence[float], photos: Sequence[str], formula: str, about: str
    ) -> Self:
        return cls(np.array([[value, 1] for value in values], float), photos, formula, about)

    def select(self, rows: Sequence[int]) -> Self:
        photos, about = [self.photos[row] for row in rows], digest(self.about, rows)
        return replace(self, counts=self.counts[rows], photos=photos, about=about)

    @property
    def is_gain(self) -> bool:
        return self.counts.ndim == 3

    def score_of(self, sums: np.ndarray) -> np.ndarray:
        scores = _FORMULAS[self.formula](sums)
        return scores[..., 0] - scores[..., 1:].mean(-1) if self.is_gain else scores

    @property
    def score(self) -> float:
        return float(self.score_of(self.counts.sum(0)))


def _by_photo(seeds: Sequence[Tally], photos: Sequence[str]) -> np.ndarray:
    return by_photo(np.stack([tally.counts for tally in seeds], 1), photos)


def interval(seeds: Sequence[Tally]) -> tuple[float, float] | None:
    """The 95% interval of the mean score of these tallies of the same sentences."""
    first, counts = seeds[0], _by_photo(seeds, seeds[0].photos)
    if first.formula == "share" and counts.shape[1:] == (1, 2):
        return share_interval(first.score, len(counts))
    if len(counts) < 2:
        return None
    _, low, high, _ = estimate([(1, counts)], first.score_of)
    if first.is_gain or first.formula == "mean":
        return low, high
    return max(low, 0.0), high if first.formula == "ter" else min(high, 100.0)


def compare(ours: Sequence[Tally], baseline: Sequence[Tally]) -> Difference | None:
    """Each side has a tally for each of its seeds."""
    if len({(tally.about, tally.formula) for tally in (*ours, *baseline)}) > 1:
        return None
    # One of the two may have been given no photos.
    photos = [a or b for a, b in zip(ours[0].photos, baseline[0].photos, strict=True)]
    own, theirs = _by_photo(ours, photos), _by_photo(baseline, photos)
    return difference(own, theirs, ours[0].score_of) if len(own) > 1 else None
