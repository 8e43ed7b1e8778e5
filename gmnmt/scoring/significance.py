"""Paired bootstrap resampling (Koehn 2004), with sacreBLEU's draws and so with its figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sacrebleu.significance import estimate_ci

from gmnmt.scoring.metrics import bleu_counts, bleu_of
from gmnmt.scoring.protocol import Protocol, References

RESAMPLES, SEED = 1000, 12345


def _resampled(counts: np.ndarray) -> np.ndarray:
    """[resamples, 10] sums of [sentences, 10] counts. Every system gets the same draws."""
    rng, size = np.random.default_rng(SEED), len(counts)
    draws = (rng.integers(size, size=size) for _ in range(RESAMPLES))
    return np.array([np.bincount(rows, minlength=size) @ counts for rows in draws])


def _p_value(difference: float, resampled: np.ndarray, changed: int) -> float:
    if abs(difference) < 1e-9:
        return 1.0
    by_chance = abs(resampled) - abs(resampled).mean()
    p = (1 + (by_chance >= abs(difference)).sum()) / (1 + len(resampled))
    # A few sentences hardly vary when resampled, yet can all favour one side as coins can.
    return max(float(p), 0.5**changed)


def paired_bootstrap(
    systems: Sequence[Sequence[str]], references: References, protocol: Protocol
) -> list[dict[str, Any]]:
    """Each system's BLEU, its 95% interval, and its p-value against the first."""
    counts = [bleu_counts(lines, references, protocol) for lines in systems]
    scores = [float(bleu_of(own.sum(0), protocol)) for own in counts]
    samples = [bleu_of(_resampled(own), protocol) for own in counts]
    rows: list[dict[str, Any]] = []
    for own, score, sample in zip(counts, scores, samples, strict=True):
        middle, reach = estimate_ci(sample)
        changed = int((own != counts[0]).any(1).sum())
        rows.append(
            {
                "bleu": round(score, 2),
                "interval": [round(float(middle + side * reach), 2) for side in (-1, 1)],
                "p": _p_value(score - scores[0], sample - samples[0], changed) if rows else None,
            }
        )
    return rows
