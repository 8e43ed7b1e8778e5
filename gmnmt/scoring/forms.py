"""Which form a text is in, since a score across two forms is quietly wrong."""

import re
from collections.abc import Sequence

from gmnmt.errors import InputError
from gmnmt.text.moses import ESCAPE

# What subword-nmt, SentencePiece, OpenNMT, WordPiece and Moses leave until their work is undone.
_LEFT_OVER = {
    "is still in BPE subwords (@@)": re.compile(r"\w@@( |$)"),
    "is still in subwords (\u2581)": re.compile("\u2581\\w"),
    "is still in subwords (\uffed)": re.compile("\uffed"),
    "is still in subwords (##)": re.compile(r"\w ##\w"),
    "has its hyphens split (@-@)": re.compile(" @-@ "),
    # Not "&amp; amp ;", which Multi30k's own training text has.
    "was escaped twice (&amp; quot ;)": re.compile("&amp; ?(quot|apos) ?;"),
}
_SPACED = re.compile(r"\S [.,](?: |$)")
# Not \w, which lacks the vowel signs that end most Hindi words. U+0964 is Hindi's full stop.
_ATTACHED = re.compile(r"[^\s.]{2}(?:, |[.,]$|\u0964)")
# The n-best lists of gmnmt, fairseq and Moses.
_SCORED_ROW = re.compile(r"^(?:[HD]-)?\d+\t-?(?:\d+\.\d+|inf|nan)(?:\t|$)|^\d+ \|\|\| ")
_UNESCAPED = re.compile("['\"]")


def _count(pattern: re.Pattern[str], lines: Sequence[str]) -> int:
    return sum(bool(pattern.search(line)) for line in lines)


def plain_text(lines: list[str], name: object) -> list[str]:
    if _count(_SCORED_ROW, lines):
        raise InputError(f"{name} has rows of numbers and scores: translate without --nbest")
    return lines


def is_tokenized(lines: Sequence[str]) -> bool | None:
    """None where too few lines have punctuation to tell by: a stray space is a typist's."""
    spaced, attached = _count(_SPACED, lines), _count(_ATTACHED, lines)
    return spaced > attached if spaced + attached > sum(map(bool, lines)) / 10 else None


def case_of(lines: Sequence[str]) -> str:
    """Blank for a script that has no capitals."""
    if sum(line.lower() != line.upper() for line in lines) <= len(lines) / 2:
        return ""
    return "cased" if _capitalised(lines) else "lowercase"


def _capitalised(lines: Sequence[str]) -> float:
    return sum(line != line.lower() for line in lines) / max(1, sum(map(bool, lines)))


def _escapes(lines: Sequence[str]) -> int:
    """Positive if quotes are mostly escaped, negative if mostly not."""
    return _count(ESCAPE, lines) - _count(_UNESCAPED, lines)


def has_left_over(line: str) -> bool:
    return any(mark.search(line) for mark in _LEFT_OVER.values())


def _left_over(text: Sequence[str], rest: Sequence[str]) -> str | None:
    """Ordinary text may hold any mark, if both sides do. Tokenised text holds none."""
    for cause, mark in _LEFT_OVER.items():
        if _count(mark, text) and (is_tokenized(text) or not _count(mark, rest)):
            return cause
    return None


def require_same_form(
    hypotheses: Sequence[str], references: Sequence[str], names: tuple[object, object]
) -> None:
    texts = (hypotheses, references)
    for name, text, rest in zip(names, texts, texts[::-1], strict=True):
        if cause := _left_over(text, rest):
            raise InputError(f"{name} {cause}: undo that before scoring")
    for one, other in ((0, 1), (1, 0)):
        text, rest = texts[one], texts[other]
        cause = None
        if is_tokenized(text) and is_tokenized(rest) is False:
            cause = "is tokenised"
        elif _capitalised(text) > 0.5 and _capitalised(rest) < 0.05:
            cause = "has capitals"
        elif _escapes(text) > 0 > _escapes(rest):
            cause = "has escapes such as &apos;"
        if cause:
            raise InputError(
                f"{names[one]} {cause}, unlike {names[other]}: put both in one form before scoring"
            )
