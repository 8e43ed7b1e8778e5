"""Any score as counts for each sentence, so that one set of intervals serves them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gmnmt.analysis.statistics import Difference, by_photo, difference, share_interval

# Each turns [..., n] summed counts into [...] scores.
_FORMULAS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "share": lambda sums: 100 * sums[..., 0] / np.maximum(sums[..., 1], 1),
}


@dataclass(frozen=True)
class Tally:
    counts: np.ndarray  # [sentences, n]
    photos: Sequence[str]  # blank where there is none
    formula: str

    @classmethod
    def of_answers(cls, right: Sequence[bool], photos: Sequence[str]) -> Self:
        return cls(np.array([[answer, 1] for answer in right], float), photos, "share")

    def score_of(self, sums: np.ndarray) -> np.ndarray:
        return _FORMULAS[self.formula](sums)

    @property
    def score(self) -> float:
        return float(self.score_of(self.counts.sum(0)))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval, over photos."""
        return share_interval(self.score, len(by_photo(self.counts, self.photos)))


def compare(ours: Sequence[Tally], baseline: Sequence[Tally]) -> Difference | None:
    """Each side has a tally of the same sentences for each seed."""
    # One of the two may have been given no photos.
    photos = [a or b for a, b in zip(ours[0].photos, baseline[0].photos, strict=True)]
    own, theirs = (
        by_photo(np.stack([tally.counts for tally in seeds], 1), photos)
        for seeds in (ours, baseline)
    )
    return difference(own, theirs, ours[0].score_of) if len(own) > 1 else None
