"""A text's words and letters by their places, in ordinary and in tokenised text alike."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import NamedTuple

from gmnmt.text.cleaning import straighten, tidy
from gmnmt.text.moses import ESCAPE, unescape

# Not \w, which lacks the vowel signs of many scripts.
_LETTER = r"[^\s!-/:-@\[-`{-~«»\u2010-\u205e\u3001\u3002]"
_WORD = re.compile(rf"(?:'|&apos;){_LETTER}+|{ESCAPE.pattern}|{_LETTER}+(?:-{_LETTER}+)*|\S")

type Span = tuple[int, int]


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
    return character.isalnum() or _is_mark(character)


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

    def stands_alone(span: Span, is_letter: Callable[[str], bool]) -> bool:
        start, stop = span
        return not any(map(is_letter, text[max(0, start - 1) : start] + text[stop : stop + 1]))

    whole = [span for span in spans if stands_alone(span, _is_letter)]
    return whole or [span for span in spans if stands_alone(span, _is_spaced)]


def _is_spaced(character: str) -> bool:
    """A digit, or a letter with capitals: such scripts put spaces between their words."""
    return character.isdigit() or character.lower() != character.upper()


def folded(text: str) -> str:
    """In lowercase and without accents, so that Bälle begins like Ball."""
    return "".join(c for c in unicodedata.normalize("NFD", text.lower()) if not _is_mark(c))


def _is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] == "M"
