"""Seeded resampling over sentences."""

import numpy as np

_RESAMPLES, _SEED = 2000, 1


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
