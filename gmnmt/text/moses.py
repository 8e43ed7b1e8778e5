"""Ordinary text to the words of Multi30k's `lc.norm.tok` files, and back."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from gmnmt.text.cleaning import clean, straighten

_ESCAPES = {
    "&amp;": "&",
    "&#124;": "|",
    "&lt;": "<",
    "&gt;": ">",
    "&apos;": "'",
    "&quot;": '"',
    "&#91;": "[",
    "&#93;": "]",
}
ESCAPE = re.compile("|".join(_ESCAPES))
# Moses moves a quote past the punctuation beside it, so a mark is looked for this far ahead.
_NEARBY = 3
# Most captions are only words, commas and a full stop, and need none of Moses' many rules.
_WORD = "[a-zà-öø-ÿ]+"
_PLAIN_LINE = re.compile(rf"(?:{_WORD},? )*({_WORD})\.")
_PLAIN_WORDS = re.compile(rf"(?:{_WORD} (?:, )?)+\.")


def unescape(text: str) -> str:
    return ESCAPE.sub(lambda match: _ESCAPES[match[0]], text) if "&" in text else text


@cache
def _moses(tool: str, language: str) -> Any:
    import sacremoses  # Slow to import, and tokenised text never needs it.

    return getattr(sacremoses, tool)(lang=language)


def tokenize(line: str, language: str, tokenized: bool = False) -> list[str]:
    """Lowercase, normalise punctuation and split as Moses does, unless that has been done."""
    line = clean(line).lower()
    if tokenized:
        # As Moses would have written them; so no word can pass for a control token.
        return re.sub("@(?=@)", "@ ", line).replace("<", "&lt;").replace(">", "&gt;").split()
    moses = _moses("MosesTokenizer", language)
    if (plain := _PLAIN_LINE.fullmatch(line)) and plain[1] not in moses.NONBREAKING_PREFIXES:
        return line.replace(",", " ,").replace(".", " .").split()
    return list(moses.tokenize(_moses("MosesPunctNormalizer", language).normalize(line)))


def detokenize(words: Sequence[str], language: str) -> str:
    if _PLAIN_WORDS.fullmatch(spaced := " ".join(words)):
        return spaced.replace(" ,", ",").replace(" .", ".")
    # sacremoses' one rule for Czech, meant for decimals, glues a last number to the word before it.
    rules = "de" if language == "cs" else language
    return str(_moses("MosesDetokenizer", rules).detokenize(words))


def without_punctuation(words: Sequence[str]) -> list[str]:
    return [word for word in words if any(map(str.isalnum, unescape(word)))]


def locate(words: Sequence[str], text: str) -> list[tuple[int, int]]:
    """Each word's characters in the text. A mark that Moses rewrote gets the next character."""
    folded = straighten(text).lower()
    places: Sequence[int] = range(len(text))
    if len(folded) > len(text):  # Turkish İ becomes two characters.
        places = [place for place, letter in enumerate(text) for _ in letter.lower()]
    spans, done = [], 0
    for word in words:
        for form in (word, unescape(word)):
            limit = None if form.isalnum() else done + _NEARBY + len(form)
            if (start := folded.find(form, done, limit)) >= 0:
                done = stop = start + len(form)
                break
        else:
            start = min(done + folded.startswith(" ", done), len(folded) - 1)
            stop = start + 1
        spans.append((places[start], places[stop - 1] + 1))
    return spans
