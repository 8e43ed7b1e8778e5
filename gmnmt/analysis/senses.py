"""The two senses of one of DejaVu's words: in a sentence to rank, and in what a model wrote."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix
from pathlib import Path
from typing import NamedTuple

from gmnmt.corpus.tables import Table, column_key
from gmnmt.errors import InputError
from gmnmt.text.cleaning import clean
from gmnmt.vision.photos import photo_name

# DejaVu's six frames, model-translated. A number picks one of the forms of the article below.
_FRAMES = {
    "de": (
        *("Das ist ein Foto von {2}.", "Es muss {0} sein.", "Warum ist {0} hier?"),
        *("Mir ist {0} egal.", "Kannst du {1} nicht sehen?", "Schau dir {1} an!"),
    ),
    "fr": (
        *("C'est une photo {1}.", "Ce doit être {0}.", "Pourquoi {0} est ici ?"),
        *("Je me fiche {1}.", "Ne voyez-vous pas {0} ?", "Regardez {0} !"),
    ),
}
_ARTICLES: dict[str, dict[str, tuple[str, ...]]] = {
    "de": {"der ": ("den ", "einem "), "die ": ("die ", "einer "), "das ": ("das ", "einem ")},
    "fr": {"le ": ("du ",), "la ": ("de la ",), "les ": ("des ",), "l'": ("de l'",)},
}
_ARTICLE = re.compile(r"\w+'|\w+ |")


class Sense(NamedTuple):
    article: str  # with its space, if it takes one
    noun: str
    stems: tuple[str, ...] = ()  # others that count

    def in_frame(self, frame: int, language: str) -> str:
        """In a language without frames, the noun stands alone."""
        if language not in _FRAMES or not 0 < frame <= len(_FRAMES[language]):
            return self.article + self.noun
        articles = (self.article, *_ARTICLES[language][self.article])
        return _FRAMES[language][frame - 1].format(*(a + self.noun for a in articles))

    def matched(self, translation: str) -> int:
        """The length of its longest stem that the translation holds."""
        stems, text = (self.noun, *self.stems), clean(translation).lower()
        return max((len(stem) for stem in stems if stem.lower() in text), default=0)


@dataclass(frozen=True)
class Senses:
    right: Sense
    wrong: Sense

    def __call__(self, translation: str) -> bool | None:
        """The longer match decides, since one noun may be part of the other."""
        right, wrong = self.right.matched(translation), self.wrong.matched(translation)
        return None if right == wrong else right > wrong


def senses_of_references(lines: Sequence[str]) -> list[Sense]:
    """Each line without the frame that all of them share."""
    start, end = map(commonprefix, (lines, [line[::-1] for line in lines]))
    return [Sense("", clean(line.removeprefix(start).removesuffix(end[::-1]))) for line in lines]


def _parse(cell: str, language: str) -> Sense | None:
    if not (parts := [*filter(None, map(clean, cell.split(",")))]):
        return None
    noun = _ARTICLE.sub("", parts[0], count=1)
    article = parts[0].removesuffix(noun).lower()
    if not noun or article not in _ARTICLES.get(language, [article]):
        raise InputError(f"'{parts[0]}' is not a noun with its definite article")
    return Sense(article, noun, tuple(parts[1:]))


def read_senses(path: Path, language: str) -> dict[tuple[str, str], Sense | None]:
    """By its photo and the other sense's, since one photo may serve two words."""
    table, rows = Table(path, None), []
    columns = {column_key(name): name for name in table.columns}
    if missing := [name for name in ("photo", "word", language) if name not in columns]:
        raise InputError(f"{path} has no column {missing[0]}")
    for row in filter(lambda row: row.values, table):
        photo, word, cell = (
            str(row.values.get(columns[n], "")) for n in ("photo", "word", language)
        )
        try:
            rows.append((column_key(word), photo_name(photo), _parse(cell, language)))
        except InputError as error:
            raise table.fault(row.line, error) from None
    senses: dict[tuple[str, str], Sense | None] = {}
    for word in dict.fromkeys(word for word, *_ in rows):
        if len(pair := [row[1:] for row in rows if row[0] == word]) != 2:
            raise InputError(f"{path} must have two rows for '{word}', not {len(pair)}")
        (first, one), (second, other) = pair
        senses |= {(first, second): one, (second, first): other}
    return senses
