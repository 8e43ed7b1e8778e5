"""Paired bootstrap resampling, through sacreBLEU."""

from collections.abc import Sequence
from typing import Any

from sacrebleu.significance import PairedTest

from gmnmt.scoring.metrics import References, bleu_metric, streams

RESAMPLES = 1000


def paired_bootstrap(
    systems: Sequence[Sequence[str]], references: References, tokenized: bool
) -> tuple[list[dict[str, Any]], str]:
    """Each system's BLEU, 95% interval and p-value against the first; and the signature."""
    named = [(str(number), lines) for number, lines in enumerate(systems)]
    metric = bleu_metric(tokenized)
    test = PairedTest(named, {"BLEU": metric}, streams(references), "bs", RESAMPLES)
    signatures, columns = test()
    results: Any = columns["BLEU"]
    rows = [
        {
            "bleu": round(result.score, 2),
            "interval": [round(float(result.mean + side * result.ci), 2) for side in (-1, 1)],
            # sacreBLEU counts only larger differences, and so calls equal outputs different.
            "p": 1.0 if number and lines == systems[0] else result.p_value,
        }
        for number, (lines, result) in enumerate(zip(systems, results, strict=True))
    ]
    return rows, str(signatures["BLEU"])
