"""Ordinary text to the form of Multi30k's `lc.norm.tok` files, and back."""

import re
import unicodedata
from functools import cache
from typing import Any

_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\u00ad\u200b\u2060\ufeff\u200e\u200f]")
_QUOTES = str.maketrans("‘’‚‛“”„‟", "''''\"\"\"\"")  # noqa: RUF001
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
_SENTENCE_ENDS = {".", "!", "?"}
_SHORTEST_SENTENCE = 3


def clean(line: str) -> str:
    """Remove the differences that a reader cannot see, or would not care about."""
    if not line.isascii() or not line.isprintable():
        line = unicodedata.normalize("NFC", _INVISIBLE.sub("", line)).translate(_QUOTES)
    return " ".join(line.split())


def unescape(text: str) -> str:
    return ESCAPE.sub(lambda match: _ESCAPES[match[0]], text)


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
    normalised = _moses("MosesPunctNormalizer", language).normalize(line)
    return list(_moses("MosesTokenizer", language).tokenize(normalised))


def detokenize(words: list[str], language: str) -> str:
    return str(_moses("MosesDetokenizer", language).detokenize(words))


def without_punctuation(words: list[str]) -> list[str]:
    return [word for word in words if any(map(str.isalnum, unescape(word)))]


def _full_stop_apart(word: str, language: str) -> list[str]:
    """In lowercase text, Moses takes any full stop inside a line for an abbreviation's."""
    stem = word.removesuffix(".")
    if stem in (word, "") or "." in stem or stem in _abbreviations(language):
        return [word]
    return [stem, "."]


@cache
def _abbreviations(language: str) -> set[str]:
    prefixes = _moses("MosesTokenizer", language).NONBREAKING_PREFIXES
    return {prefix.lower() for prefix in prefixes if "#" not in prefix}


def split_sentences(words: list[str], language: str) -> list[list[str]]:
    """Cut a paragraph into sentences: a model trained on single ones would drop all but one."""
    sentences: list[list[str]] = []
    words = [part for word in words for part in _full_stop_apart(word, language)]
    start = quotes = 0
    for stop, word in enumerate(words, 1):
        quotes += word == "&quot;"
        closes_quote = word == "&quot;" and words[stop - 2] in _SENTENCE_ENDS
        ends = (word in _SENTENCE_ENDS or closes_quote) and quotes % 2 == 0
        long_enough = min(stop - start, len(words) - stop) >= _SHORTEST_SENTENCE
        if ends and long_enough and words[stop] not in _SENTENCE_ENDS:
            sentences.append(words[start:stop])
            start = stop
    return [*sentences, words[start:]] if words else []
