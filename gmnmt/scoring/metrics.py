"""BLEU, chrF and TER through sacreBLEU, and the captioning metrics."""

from collections.abc import Sequence
from typing import Any

from sacrebleu.metrics import BLEU, CHRF, TER

from gmnmt.scoring.cider import cider

References = Sequence[Sequence[str]]  # for each sentence, its references
_LINES_A_CHUNK = 400


def streams(references: References) -> list[list[Any]]:
    """References as sacreBLEU takes them: all the first ones, then all the second ones."""
    most = max(map(len, references))
    return [[own[n] if n < len(own) else None for own in references] for n in range(most)]


def bleu_metric(tokenized: bool, order: int = 4) -> BLEU:
    """On tokenised text this equals Moses' multi-bleu.perl, which does not smooth."""
    if tokenized:
        return BLEU(tokenize="none", force=True, smooth_method="none", max_ngram_order=order)
    return BLEU(max_ngram_order=order)


def bleu(hypotheses: Sequence[str], references: References, order: int = 4) -> float:
    """BLEU of tokenised text."""
    return bleu_metric(True, order).corpus_score(hypotheses, streams(references)).score


def _in_chunks(metric: Any, hypotheses: Sequence[str], references: References) -> float:
    """`corpus_score`, without holding the n-grams of every reference at once."""
    columns, statistics = streams(references), []
    for start in range(0, len(hypotheses), _LINES_A_CHUNK):
        rows = slice(start, start + _LINES_A_CHUNK)
        statistics += metric._extract_corpus_statistics(
            hypotheses[rows], [c[rows] for c in columns]
        )
    return float(metric._aggregate_and_compute(statistics).score)


def translation_scores(
    hypotheses: Sequence[str], references: References, tokenized: bool
) -> dict[str, Any]:
    metrics = {"bleu": bleu_metric(tokenized), "chrf": CHRF(), "ter": TER()}
    scores = {name: _in_chunks(metric, hypotheses, references) for name, metric in metrics.items()}
    signatures = {name: str(metric.get_signature()) for name, metric in metrics.items()}
    return {**{name: round(score, 2) for name, score in scores.items()}, "signatures": signatures}


def caption_scores(hypotheses: Sequence[str], references: References) -> dict[str, Any]:
    """BLEU-1 to 4 and CIDEr-D, times 100, of tokenised text."""
    scores = {f"bleu{order}": bleu(hypotheses, references, order) for order in range(1, 5)}
    scores["cider"] = cider(hypotheses, references)
    return {name: round(score, 2) for name, score in scores.items()}
