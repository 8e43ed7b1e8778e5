"""Cutting a line into sentences: a model trained on single ones would drop all but one."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import sentencex

from gmnmt.text.cleaning import straighten

_NO_SPACE_AFTER = tuple("。！？」』")  # noqa: RUF001


def sentence_cuts(line: str, language: str) -> list[int]:
    """The characters at which a further sentence begins."""
    found = sentencex.get_sentence_boundaries(language, straighten(line))
    worded = [part["start_index"] for part in found if any(map(str.isalnum, part["text"]))]
    return [len(line) - len(line[start:].lstrip()) for start in worded[1:]]


def sentence_spans(line: str, cuts: Sequence[int]) -> list[tuple[int, int]]:
    bounds = pairwise([0, *cuts, len(line)])
    return [(start, start + len(line[start:stop].rstrip())) for start, stop in bounds]


def split_sentences(line: str, language: str) -> list[str]:
    return [line[start:stop] for start, stop in sentence_spans(line, sentence_cuts(line, language))]


def join_sentences(sentences: Iterable[str]) -> str:
    spaced = (text if text.endswith(_NO_SPACE_AFTER) else f"{text} " for text in sentences if text)
    return "".join(spaced).rstrip()
