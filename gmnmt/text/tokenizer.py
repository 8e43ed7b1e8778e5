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
_SHORTEST_SENTENCE, _LONGEST_QUOTATION = 3, 10
_UNITS = {"lb", "lbs", "oz", "ft", "approx", "etc", "mt", "ave", "jr"}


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


@cache
def _abbreviations(language: str) -> tuple[set[str], set[str]]:
    """Those that hold anywhere, and those that hold only before a number, as "no." does."""
    listed = [p.lower() for p in _moses("MosesTokenizer", language).NONBREAKING_PREFIXES]
    return {*listed, *_UNITS}, {p.split()[0] for p in listed if p.endswith("#numeric_only#")}


def _full_stop_apart(word: str, language: str) -> list[str]:
    """In lowercase text, Moses takes a full stop before a letter for an abbreviation's."""
    stem = word.removesuffix(".")
    if stem in (word, "") or "." in stem or stem in _abbreviations(language)[0]:
        return [word]
    return [stem, "."]


def _ends_sentence(words: list[str], place: int, language: str) -> bool:
    if words[place] == "." and words[place + 1][0].isdigit():
        return words[place - 1] not in _abbreviations(language)[1]
    return words[place] in _SENTENCE_ENDS


def split_sentences(words: list[str], language: str) -> list[list[str]]:
    """Cut a paragraph into sentences: a model trained on single ones would drop all but one."""
    words = [part for word in words for part in _full_stop_apart(word, language)]
    ends = {place for place in range(len(words) - 1) if _ends_sentence(words, place, language)}
    quotes = [place for place, word in enumerate(words) if word == "&quot;"]
    for opening, closing in zip(quotes[::2], quotes[1::2], strict=False):
        if closing - 1 in ends:
            ends.add(closing)
        # A short quotation within a sentence, such as a sign's text, stays whole.
        if opening > 0 and closing - opening <= _LONGEST_QUOTATION:
            ends -= set(range(opening, closing))
    sentences, start = [], 0
    for stop in sorted(place + 1 for place in ends):
        if stop not in ends and min(stop - start, len(words) - stop) >= _SHORTEST_SENTENCE:
            sentences.append(words[start:stop])
            start = stop
    return [*sentences, words[start:]] if words else []
