"""A text's words and letters by their places, whatever the tokenizer and however it is spaced."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from gmnmt.text.cleaning import straighten, tidy
from gmnmt.text.moses import ESCAPE, unescape

# Not \w, which lacks the vowel signs of many scripts.
_LETTER = r"[^\s!-/:-@\[-`{-~«»\u2010-\u205e\u3001\u3002]"
_WORD = re.compile(rf"(?:'|&apos;){_LETTER}+|{ESCAPE.pattern}|{_LETTER}+(?:-{_LETTER}+)*|\S")

Span = tuple[int, int]


class Word(NamedTuple):
    text: str  # in lowercase
    start: int
    stop: int


def words_of(text: str) -> list[Word]:
    return [Word(unescape(m[0].lower()), *m.span()) for m in _WORD.finditer(straighten(text))]


def blanked(text: str, spans: Iterable[Span]) -> str:
    """With spaces in place of those characters, so that the rest keep their places."""
    for start, stop in spans:
        text = text[:start] + " " * (stop - start) + text[stop:]
    return text


def _is_letter(character: str) -> bool:
    return character.isalnum() or unicodedata.category(character)[0] == "M"


def letter_places(text: str) -> list[int]:
    text = blanked(text, (match.span() for match in ESCAPE.finditer(text)))
    return [place for place, character in enumerate(text) if _is_letter(character)]


def skeleton(text: str) -> str:
    """What two ways of writing a text share: its letters and digits, in lowercase."""
    text = tidy(text)
    return "".join(text[place].lower()[0] for place in letter_places(text))


def find_phrase(text: str, phrase: str) -> list[Span]:
    """Where a tidy text reads as `phrase`: as whole words, unless its script has no spaces."""
    wanted, places = skeleton(phrase), letter_places(text)
    starts = [match.start() for match in re.finditer(f"(?={re.escape(wanted)})", skeleton(text))]
    spans = [(places[start], places[start + len(wanted) - 1] + 1) for start in starts if wanted]
    words = words_of(text)
    firsts, lasts = {word.start for word in words}, {word.stop for word in words}
    whole = [(start, stop) for start, stop in spans if start in firsts and stop in lasts]
    cased = wanted != wanted.upper() or wanted.isdigit()
    return whole if whole or cased else spans
