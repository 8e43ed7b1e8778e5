"""The differences between two texts that a reader cannot see, or would not care about."""

import re
import unicodedata

# Not the zero-width joiner and non-joiner, which Persian and Indic spelling need.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\u00ad\u200b\u2060\ufeff\u200e\u200f]")
_SPACES = re.compile(r"[^\S\u3000]+")
_PLAIN = str.maketrans("‘’‚‛“”„‟\u3000", "''''\"\"\"\" ")  # noqa: RUF001


def tidy(line: str) -> str:
    """With composed accents, single spaces and nothing invisible. It looks as it did."""
    if line.isascii() and line.isprintable():
        return " ".join(line.split())
    return _SPACES.sub(" ", unicodedata.normalize("NFC", _INVISIBLE.sub("", line))).strip()


def straighten(line: str) -> str:
    """With plain quotes and spaces, each in the place of the character that it stands for."""
    return line if line.isascii() else line.translate(_PLAIN)


def clean(line: str) -> str:
    return " ".join(straighten(tidy(line)).split())
