"""Which form a text is in, since a score across two forms is quietly wrong."""

import re
from collections.abc import Sequence

from gmnmt.errors import InputError
from gmnmt.text.tokenizer import ESCAPE

_SUBWORD = re.compile(r"\w@@( |$)")
_SPACED = re.compile(r"\S [.,](?: |$)")
_ATTACHED = re.compile(r"\w\w(?:, |[.,]$)")
_UNESCAPED = re.compile("['\"]")


def _count(pattern: re.Pattern[str], lines: Sequence[str]) -> int:
    return sum(bool(pattern.search(line)) for line in lines)


def is_tokenized(lines: Sequence[str]) -> bool | None:
    """None where there is no punctuation to tell by."""
    spaced, attached = _count(_SPACED, lines), _count(_ATTACHED, lines)
    return spaced > attached if spaced or attached else None


def _capitalised(lines: Sequence[str]) -> float:
    return sum(line != line.lower() for line in lines) / max(1, sum(map(bool, lines)))


def _escapes(lines: Sequence[str]) -> int:
    """Positive if quotes are mostly escaped, negative if mostly not."""
    return _count(ESCAPE, lines) - _count(_UNESCAPED, lines)


def require_same_form(
    hypotheses: Sequence[str], references: Sequence[str], names: tuple[object, object]
) -> None:
    texts = (hypotheses, references)
    for one, other in ((0, 1), (1, 0)):
        text, rest = texts[one], texts[other]
        cause = None
        if _count(_SUBWORD, text) and not _count(_SUBWORD, rest):
            cause = "is still in BPE subwords (@@)"
        elif is_tokenized(text) and is_tokenized(rest) is False:
            cause = "is tokenised"
        elif _capitalised(text) > 0.5 and _capitalised(rest) < 0.05:
            cause = "has capitals"
        elif _escapes(text) > 0 > _escapes(rest):
            cause = "has escapes such as &apos;"
        if cause:
            raise InputError(
                f"{names[one]} {cause}, unlike {names[other]}: put both in one form before scoring"
            )
