"""BLEU, chrF and TER through sacreBLEU, and the captioning metrics."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import CHRF, TER

from gmnmt.scoring.cider import cider_d
from gmnmt.scoring.protocol import Protocol, References, with_references
from gmnmt.text.cleaning import clean

TRANSLATION_METRICS = ("bleu", "chrf", "ter")
CAPTION_METRICS = ("bleu1", "bleu2", "bleu3", "bleu4", "cider")
# TER tries moving each run of words, which takes seconds on one long line.
_TER_LONGEST, _TER_MEAN = 100, 30


def bleu(
    hypotheses: Sequence[str],
    references: References,
    *,
    tokenized: bool = True,
    language: str | None = None,
) -> float:
    """Corpus BLEU: multi-bleu.perl's on tokenised text, and sacreBLEU's on ordinary text."""
    protocol = Protocol.choose(tokenized, language, references)
    return float(bleu_of(bleu_counts(hypotheses, references, protocol).sum(0), protocol))


def bleu_protocol(
    tokenized: bool = True, language: str | None = None, references: References = ()
) -> str:
    """What `bleu` does, in words. The references tell the script if the language does not."""
    protocol = Protocol.choose(tokenized, language, references)
    return protocol.describe("" if protocol.unspaced else "lowercase" if tokenized else "cased")


def _statistics(metric: Any, sentences: Iterable[tuple[str, Sequence[str]]]) -> Iterator[Any]:
    """A sentence at a time, since sacreBLEU would hold the n-grams of all references at once."""
    for line, own in sentences:
        yield from metric._extract_corpus_statistics([clean(line)], [[clean(r)] for r in own])


def bleu_counts(
    hypotheses: Sequence[str], references: References, protocol: Protocol
) -> np.ndarray:
    """[sentences with a reference, 10]: its length, the reference's, 4 matches and 4 totals."""
    counts = _statistics(protocol.bleu(), with_references(hypotheses, references))
    return np.fromiter(counts, np.dtype((float, 10)))


def bleu_of(counts: np.ndarray, protocol: Protocol, order: int = 4) -> np.ndarray:
    """[...] BLEU of [..., 10] summed counts: sacreBLEU's formula, for many resamples at once."""
    length, wanted = counts[..., 0], counts[..., 1]
    matches, totals = counts[..., 2 : 2 + order], counts[..., 6 : 6 + order]
    defined = (matches[..., 0] > 0) & (totals[..., -1] > 0)
    if not protocol.is_multi_bleu:
        matches = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, -1))
    precision = (matches / np.maximum(totals, 1)).prod(-1) ** (1 / order)
    brevity = np.exp(np.minimum(0, 1 - wanted / np.maximum(length, 1)))
    return 100 * defined * brevity * precision


def signature(metric: Any, references: References) -> str:
    counts = set(map(len, references))
    metric.num_refs = counts.pop() if len(counts) == 1 else -1  # It prints -1 as "var".
    return str(metric.get_signature())


def ter_is_quick(hypotheses: Sequence[str], references: References, protocol: Protocol) -> bool:
    lengths = [
        max(len(text.split()) for text in protocol.spaced([line, *own]))
        for line, own in zip(hypotheses, references, strict=True)
    ]
    return max(lengths) <= _TER_LONGEST and sum(lengths) <= _TER_LONGEST + _TER_MEAN * len(lengths)


def _metric(name: str, protocol: Protocol, lowercase: bool) -> Any:
    if name == "bleu":
        return protocol.bleu(lowercase)
    return CHRF(lowercase=lowercase) if name == "chrf" else TER()


def sentence_counts(
    name: str,
    hypotheses: Sequence[str],
    references: References,
    protocol: Protocol,
    lowercase: bool = False,
) -> np.ndarray:
    """[sentences with a reference, n]: what sacreBLEU sums for this metric."""
    sentences = with_references(hypotheses, references)
    if name == "ter":
        sentences = [(protocol.spaced([line])[0], protocol.spaced(own)) for line, own in sentences]
    return np.array([*_statistics(_metric(name, protocol, lowercase), sentences)], float)


def chrf_of(counts: np.ndarray) -> np.ndarray:
    """[...] chrF of [..., 18] summed counts: sacreBLEU's formula, for many resamples at once."""
    written, wanted, matches = counts[..., 0::3], counts[..., 1::3], counts[..., 2::3]
    orders = np.maximum(((written > 0) & (wanted > 0)).sum(-1), 1)
    precision, recall = ((matches / np.maximum(n, 1)).sum(-1) / orders for n in (written, wanted))
    weight = CHRF.BETA**2
    return np.asarray(
        100 * (1 + weight) * precision * recall / np.maximum(weight * precision + recall, 1e-16)
    )


def translation_scores(
    hypotheses: Sequence[str],
    references: References,
    protocol: Protocol,
    names: Sequence[str],
    lowercase: bool,
) -> dict[str, Any]:
    scores, signatures = {}, {}
    for name in names:
        metric = _metric(name, protocol, lowercase)
        signatures[name] = signature(metric, references)
        if name == "ter" and protocol.unspaced:
            signatures[name] += f"|split:{protocol.tokenizer}"
        total = sentence_counts(name, hypotheses, references, protocol, lowercase).sum(0)
        scores[name] = round(metric._compute_score_from_stats(total.tolist()).score, 2)
    return {**scores, "signatures": signatures}


def caption_scores(
    hypotheses: Sequence[str], references: References, protocol: Protocol, names: Sequence[str]
) -> dict[str, Any]:
    """BLEU-1 to 4 and CIDEr-D, times 100, of tokenised text."""
    counts = bleu_counts(hypotheses, references, protocol).sum(0)
    scores = {f"bleu{order}": float(bleu_of(counts, protocol, order)) for order in range(1, 5)}
    if "cider" in names:
        scores["cider"] = cider_d(hypotheses, references, protocol)
    return {name: round(scores[name], 2) for name in names}
