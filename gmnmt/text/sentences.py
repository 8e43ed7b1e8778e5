"""Cutting a line into sentences: a model trained on single ones would drop all but one."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise

import sentencex

from gmnmt.text.cleaning import straighten

# A tag, or an escape in tokenised text, is no word.
_MARKUP = re.compile(r"<[^<>]{1,200}>|&#?\w+;")
_CLOSING = re.compile(r"(?:</\w+>)*\s*")


def sentence_cuts(line: str, language: str) -> list[int]:
    """The characters at which a further sentence begins."""
    plain = straighten(line).replace("&quot;", '"'.ljust(6))  # Each character keeps its place.
    found = sentencex.get_sentence_boundaries(language, plain)
    if len(found) < 2:
        return []
    starts = [p["start_index"] for p in found if any(map(str.isalnum, _MARKUP.sub("", p["text"])))]
    return [closing.end() for start in starts[1:] if (closing := _CLOSING.match(line, start))]


def sentence_spans(line: str, cuts: Sequence[int]) -> list[tuple[int, int]]:
    bounds = pairwise([0, *cuts, len(line)])
    return [(start, start + len(line[start:stop].rstrip())) for start, stop in bounds]


def split_sentences(line: str, language: str) -> list[str]:
    return [line[start:stop] for start, stop in sentence_spans(line, sentence_cuts(line, language))]


def _is_unspaced(text: str) -> bool:
    """Whether it ends in Chinese or Japanese, which put no space between sentences."""
    last = next(filter(str.isalpha, reversed(text)), "a")
    return unicodedata.name(last, "").startswith(("CJK", "HIRAGANA", "KATAKANA", "IDEOGRAPHIC"))


def join_sentences(sentences: Iterable[str]) -> str:
    spaced = (text if _is_unspaced(text) else f"{text} " for text in sentences if text)
    return "".join(spaced).rstrip()
