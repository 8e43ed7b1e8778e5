"""CIDEr-D (Vedantam et al. 2015): the tf-idf cosine of n-grams, with a penalty on length."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from gmnmt.scoring.protocol import Protocol, References, with_references

_ORDERS = range(1, 5)
_LENGTH_DEVIATION = 6.0

NGrams = Counter[tuple[str, ...]]


def _ngrams(text: str) -> list[NGrams]:
    words = text.split()
    return [Counter(zip(*(words[i:] for i in range(n)), strict=False)) for n in _ORDERS]


def cider(
    hypotheses: Sequence[str], references: References, *, language: str | None = None
) -> float:
    """CIDEr-D of tokenised text, in the language's own units."""
    return cider_d(hypotheses, references, Protocol.choose(True, language, references))


def cider_d(hypotheses: Sequence[str], references: References, protocol: Protocol) -> float:
    """The mean over photos, times 100, as papers report it."""
    if not (scored := with_references(hypotheses, references)):
        return 0.0
    hypotheses = protocol.spaced(line for line, _ in scored)
    counted = [[_ngrams(text) for text in protocol.spaced(own)] for _, own in scored]
    photos_with = Counter(
        gram for own in counted for gram in {g for text in own for order in text for g in order}
    )

    def weigh(counts: NGrams) -> dict[tuple[str, ...], float]:
        return {g: n * math.log(len(counted) / max(1, photos_with[g])) for g, n in counts.items()}

    def cosine(ours: dict[tuple[str, ...], float], theirs: dict[tuple[str, ...], float]) -> float:
        # Clipped, so that repeating a good word gains nothing.
        product = sum(min(ours[g], theirs[g]) * theirs[g] for g in ours if g in theirs)
        return product and product / math.hypot(*ours.values()) / math.hypot(*theirs.values())

    def score(hypothesis: list[NGrams], own: list[list[NGrams]]) -> float:
        weighed = [weigh(order) for order in hypothesis]
        return fmean(
            fmean(map(cosine, weighed, map(weigh, reference), strict=True))
            # Lengths in bigrams, as the COCO evaluation counts them.
            * math.exp(
                -0.5 * ((hypothesis[1].total() - reference[1].total()) / _LENGTH_DEVIATION) ** 2
            )
            for reference in own
        )

    return 1000 * fmean(map(score, map(_ngrams, hypotheses), counted, strict=True))
