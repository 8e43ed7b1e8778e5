"""What an English noun may mean. README.md has the sources and licences of the lists."""

import re
from functools import cache
from pathlib import Path

from gmnmt.text.words import folded

FOLDER = Path(__file__).parent
LANGUAGES = ("de", "fr")
_LONGEST_ENDING = 2
_PLURALS = (("", ""), ("s", ""), ("es", ""), ("ies", "y"))


@cache
def entries(name: str) -> dict[str, list[str]]:
    """One of the lists, by its first column."""
    rows = (line.split("\t") for line in (FOLDER / f"{name}.tsv").read_text("utf-8").splitlines())
    return {word: rest for word, *rest in rows}


def senses(word: str, language: str) -> dict[str, float]:
    """Its translations, with their articles, and the evidence that each needs: rare ones more."""
    listed = entries(language) if language in LANGUAGES else {}
    forms = (word.removesuffix(end) + new for end, new in _PLURALS if word.endswith(end))
    found = [listed[form] for form in forms if form in listed][::-1]
    return {n: float(cost) for row in found for n, cost in zip(row[::2], row[1::2], strict=True)}


def bare(sense: str) -> str:
    return re.sub("^(der|die|das|le|la) ", "", sense)


def is_form(word: str, sense: str) -> bool:
    """Whether a word is that noun, perhaps with an ending."""
    word, noun = folded(word), folded(bare(sense))
    return word.startswith(noun) and len(word) <= len(noun) + _LONGEST_ENDING


def leaves_gender_open(word: str) -> bool:
    """Whether it names one person, who may be a woman or a man."""
    return word in entries("people")
