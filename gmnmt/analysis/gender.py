"""Neutral nouns for a person whom another caption of the photo calls a woman or a man."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gmnmt.analysis.cases import Case
from gmnmt.config.data import DataConfig
from gmnmt.corpus.reading import open_multi30k
from gmnmt.corpus.tables import Table
from gmnmt.errors import InputError
from gmnmt.graph import Box
from gmnmt.text.cleaning import clean, tidy
from gmnmt.vision.entities import Entities
from gmnmt.vision.photos import PhotoFolders

WOMEN, MEN = "women", "men"
_NAMED = {
    **dict.fromkeys(["woman", "lady", "girl", "female"], WOMEN),
    **dict.fromkeys(["man", "gentleman", "guy", "boy", "male"], MEN),
}
_GIVES_IT_AWAY = re.compile(
    r"\b(s?he|him|his|her|(him|her)self|\w*(wo)?m[ae]n|lad(y|ies)|\w*girl|\w*boy|guy|(fe)?male"
    r"|\w*mother|\w*father|mom|dad|daughter|son|sister|brother|wife|husband|bride|groom|mrs?)s?\b"
)
_ARTICLES = {
    "de": {
        **dict.fromkeys(["eine", "einer", "die"], WOMEN),
        **dict.fromkeys(["ein", "einen", "einem", "eines", "der", "den", "dem", "des"], MEN),
    },
    "fr": {
        **dict.fromkeys(["une", "la", "cette"], WOMEN),
        **dict.fromkeys(["un", "le", "du", "au", "ce", "cet"], MEN),
    },
}
_SHOW_NO_GENDER = {"person", "mensch", "kind", "mädchen", "mitglied", "personne", "individu"}
_WORDS_AFTER_ARTICLE = 3

type Forms = tuple[tuple[str, str], ...]  # a noun's translations, each for a man and for a woman


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", clean(text).lower())


def _forms(entry: str) -> tuple[str, str]:
    """Of `lehrer+in`, `arzt/ärztin`, or `cycliste`, which serves for both."""
    masculine, _, feminine = re.sub(r"(.+)\+", r"\1/\1", entry).partition("/")
    return masculine, feminine or masculine


def neutral_nouns(language: str) -> dict[str, Forms]:
    """English nouns that leave the gender open, and whose translations show it."""
    rows = (row.values for row in Table(Path(__file__).with_name("neutral_nouns.tsv"), "tsv"))
    return {
        noun: tuple(map(_forms, row[language].split()))
        for row in rows
        if row[language]
        for noun in row["en"].split()
    }


def written_gender(translation: str, forms: Forms, language: str, opens: bool) -> str | None:
    """By the first word that ends in one of the forms; if that serves both, by its article.

    Where the person `opens` the sentence, the first word's gender stands in for an unlisted noun's.
    """
    words, articles = _words(translation), _ARTICLES[language]
    for place, word in enumerate(words):
        for masculine, feminine in forms:
            is_masculine = bool(masculine and re.search(f"{masculine}(e?n|r)?$", word))
            if masculine == feminine and is_masculine:
                before = reversed(words[:place][-_WORDS_AFTER_ARTICLE:])
                return next(filter(None, map(articles.get, before)), None)
            if word.endswith(feminine):
                return WOMEN
            if is_masculine:
                return MEN
    hidden = _SHOW_NO_GENDER.intersection(words[: 1 + _WORDS_AFTER_ARTICLE])
    return articles.get(words[0]) if opens and words and not hidden else None


@dataclass(frozen=True)
class Gender:
    right: str
    forms: Forms
    language: str
    opens: bool

    def __call__(self, translation: str) -> bool | None:
        written = written_gender(translation, self.forms, self.language, self.opens)
        return written == self.right if written else None


def _open_nouns(caption: str, nouns: dict[str, Forms]) -> set[str]:
    """Those whose gender it does not give, and whose translation cannot be another noun's."""
    if _GIVES_IT_AWAY.search(caption.lower()):
        return set()
    found = [noun for word in _words(caption) if (noun := word.removesuffix("s")) in nouns]
    return {n for n in found if sum(bool({*nouns[n]} & {*nouns[other]}) for other in found) == 1}


class _Mention(NamedTuple):
    caption: str
    box: Box  # which all phrases of its chain share
    words: list[str]
    opens: bool

    @property
    def genders(self) -> set[str]:
        """By the head of "a young woman", or the adjective of "a female cyclist"."""
        told = {self.words[-1], *{"female", "male"}.intersection(self.words)}
        return {_NAMED[word] for word in told if word in _NAMED}


def _neutral_mentions(
    photo: str, captions: Sequence[str], entities: Entities, nouns: dict[str, Forms]
) -> Iterator[tuple[_Mention, str]]:
    """Each with its gender, wherever the other captions agree on that."""
    open_nouns = {caption: _open_nouns(caption, nouns) for caption in map(tidy, captions)}
    if not any(open_nouns.values()):
        return
    mentions = [
        _Mention(caption, phrase.boxes[0], words, phrase.start == 0)
        for caption in open_nouns
        for phrase in entities.phrases(photo, caption)
        if len(phrase.boxes) == 1 and (words := _words(caption[phrase.start : phrase.stop]))
    ]
    for mention in mentions:
        genders = {gender for m in mentions if m.box == mention.box for gender in m.genders}
        if mention.words[-1] in open_nouns[mention.caption] and len(genders) == 1:
            yield mention, genders.pop()


def read_cases(
    data: DataConfig, splits: Sequence[str], languages: tuple[str, str], data_folder: Path
) -> list[Case]:
    """From all five captions of each photo of these splits of Multi30k; women first."""
    source, language = languages
    if source != "en" or language not in _ARTICLES:
        raise InputError("gender is measured only from English into German or French")
    if not (data.images and data.entities):
        raise InputError("measuring gender needs data.images=DIR and data.entities=ZIP")
    entities, photos = Entities(data.entities), PhotoFolders(data.images)
    captions, nouns = open_multi30k(data, data_folder).captions("en"), neutral_nouns(language)
    if unknown := [split for split in splits if split not in captions]:
        raise InputError(f"{unknown[0]} has no five captions a photo, as {', '.join(captions)} do")
    cases = [
        Case(gender, m.caption, path, judge=Gender(gender, nouns[m.words[-1]], language, m.opens))
        for split in dict.fromkeys(splits)
        for e in captions[split].examples
        if e.photo in entities and (path := photos.find(e.photo))
        for m, gender in _neutral_mentions(e.photo, e.targets, entities, nouns)
    ]
    if not cases:
        raise InputError(f"no photo of {', '.join(splits)} in data.images has a case of gender")
    return sorted(cases, key=lambda case: case.part != WOMEN)
