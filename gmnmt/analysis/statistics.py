"""Seeded tests and intervals. Sentences of one photo rise and fall together, so count as one."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

_RESAMPLES, _DRAWS, _SEED = 2000, 100_000, 1
_NORMAL_95 = 1.96
_LEAST_P = 1e-4  # The draws resolve nothing smaller.


class Difference(NamedTuple):
    value: float
    low: float  # of the 95% interval
    high: float
    p: float  # two-sided


def by_photo(values: np.ndarray, photos: Sequence[str]) -> np.ndarray:
    """[photos, ...] sums of [sentences, ...] values. A sentence without a photo stands alone."""
    places: dict[str | int, int] = {}
    place_of = [places.setdefault(photo or row, len(places)) for row, photo in enumerate(photos)]
    sums = np.zeros((len(places), *values.shape[1:]))
    np.add.at(sums, place_of, values)
    return sums


def sign_flip_p(differences: np.ndarray) -> float:
    """The one-sided chance of a sum this large, if each difference could as well be negated."""
    rng = np.random.default_rng(_SEED)
    sums = [differences @ rng.choice([-1.0, 1.0], len(differences)) for _ in range(_RESAMPLES)]
    return float((1 + (np.array(sums) >= differences.sum() - 1e-9).sum()) / (1 + _RESAMPLES))


def ratio_interval(counts: np.ndarray, totals: np.ndarray) -> list[float]:
    """The 95% bootstrap interval of Σ counts / Σ totals, in per cent."""
    counts, totals = counts[totals > 0], totals[totals > 0]
    rng = np.random.default_rng(_SEED)
    samples = (rng.integers(len(totals), size=len(totals)) for _ in range(_RESAMPLES))
    ratios = [100 * counts[rows].sum() / totals[rows].sum() for rows in samples]
    return [round(float(end), 1) for end in np.percentile(ratios, [2.5, 97.5])]


def share_interval(per_cent: float, photos: int) -> tuple[float, float]:
    """Wilson's 95% interval, which unlike a bootstrap's keeps its width at 0% and 100%."""
    share, room = per_cent / 100, _NORMAL_95**2 / photos
    reach = (room * share * (1 - share) + room**2 / 4) ** 0.5
    low, high = (100 * (share + room / 2 + side * reach) / (1 + room) for side in (-1, 1))
    return low, high


@cache
def _student(degrees: int, stream: int) -> np.ndarray:
    return np.random.default_rng([_SEED, stream]).standard_t(degrees, _DRAWS)


def estimate(
    sides: Sequence[tuple[int, np.ndarray]], score: Callable[[np.ndarray], np.ndarray]
) -> Difference:
    """A signed sum of mean scores, and how far other photos and other seeds could move it.

    Each side is [photos, seeds, ...] counts, whose sums over photos `score` turns into [seeds].
    Seeds are not paired. With one a side, the interval covers the photos alone.
    """
    photos = len(sides[0][1])
    value, shift, of_seeds, of_luck, degrees = 0.0, np.zeros(photos), 0.0, 0.0, 0
    for sign, counts in sides:
        scores = score(counts.sum(0))  # [seeds]
        value += sign * float(scores.mean())
        # The jackknife: leave out each photo in turn. Mean squares of these shifts are variances.
        shifts = score(counts.sum(0) - counts)  # [photos, seeds]
        shifts = (shifts - shifts.mean(0)) * np.sqrt(photos - 1)
        shift += sign * shifts.mean(1)
        if (seeds := len(scores)) > 1:
            of_seeds += scores.var(ddof=1) / seeds
            of_luck += shifts.var(1, ddof=1).mean() / seeds
            degrees += seeds - 1
    # A seed's luck on single photos is part of the seeds' spread, and must not count twice.
    of_photos = max(0.0, float(np.mean(shift**2)) - of_luck)
    errors = np.sqrt(of_photos) * _student(photos - 1, stream=1)
    if degrees:
        # Resampling two or three seeds would understate their spread, so draw from Student's t.
        errors += np.sqrt(of_seeds) * _student(degrees, stream=0)
    reach = float(np.quantile(abs(errors), 0.95))
    p = (abs(errors) >= abs(value) - 1e-9).mean()
    return Difference(value, value - reach, value + reach, max(float(p), _LEAST_P))


def difference(
    ours: np.ndarray, baseline: np.ndarray, score: Callable[[np.ndarray], np.ndarray]
) -> Difference:
    return estimate([(1, ours), (-1, baseline)], score)
