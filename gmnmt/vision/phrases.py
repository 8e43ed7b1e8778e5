"""A sentence's phrases: found in English by a parser, or named by the user with their boxes."""

import threading
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from gmnmt.errors import InputError, import_extra
from gmnmt.graph import Box, Phrase, in_shares
from gmnmt.text.words import Word, find_phrase, words_of

# The boxes of some of a sentence's phrases, or those of the whole sentence.
type GivenBoxes = Mapping[str, Sequence[Box]] | Sequence[Box]

_DETERMINERS = ("a", "an", "the", "my", "your", "his", "its", "our", "their")
_MODIFIERS, _GOES_ON = ("JJ", "VB", "RB"), ("NN", "JJ", "CD", "CC", ",", "VBN")
# TextBlob fills its word lists on first use, and another thread would find them half full.
_PARSING = threading.Lock()


def _mended(tagged: list[list[str]]) -> list[list[str]]:
    """The tagger gives each word its commonest tag, whatever its place in the sentence."""
    has_verb = any(tag in ("VBZ", "VBP", "VBD", "MD") for _, tag in tagged)
    determiner, before = "", ""
    for item, following in zip(tagged, [*(tag for _, tag in tagged[1:]), "."], strict=False):
        word, tag = item
        modifies = determiner and before != "NN" and tag.startswith(_MODIFIERS)
        needs_verb = determiner in ("a", "an") or (determiner and not has_verb)
        if modifies and not following.startswith(_GOES_ON):
            item[1] = "NN"  # "the pick", "a red t-shirt"
        elif needs_verb and (before, tag) == ("NN", "NNS") and not following.startswith("NN"):
            item[1] = "VBZ"  # "a nurse smiles"
        goes_on = bool(modifies) or tag == "NN"
        determiner, before = word if word in _DETERMINERS else determiner * goes_on, item[1]
    return tagged


def _parse(words: Sequence[Word]) -> list[list[str]]:
    """[word, Penn tag, chunk tag, ...] for each English word, by the parser in TextBlob's wheel."""
    with _PARSING:
        parser = import_extra("textblob.en", "vision").parser
        tagged = parser.find_tags([word.text for word in words])
        return list(parser.find_chunks(_mended(tagged)))


def are_nouns(words: Sequence[Word]) -> list[bool]:
    return [tag.startswith("NN") for _, tag, *_ in _parse(words)]


def noun_phrases(text: str) -> list[Phrase]:
    """The noun phrases of an English sentence, without boxes as yet."""
    parsed = _parse(words := words_of(text))
    spans: list[list[int]] = []
    for index, (_, _, chunk, *_) in enumerate(parsed):
        if chunk == "I-NP" and spans and spans[-1][1] == index:
            spans[-1][1] += 1
        elif chunk.endswith("-NP"):
            spans.append([index, index + 1])
    return [
        Phrase(words[start].start, words[stop - 1].stop)
        for start, stop in spans
        if any(tag.startswith("NN") for _, tag, *_ in parsed[start:stop])
    ]


def head_of(text: str, phrase: Phrase) -> Word:
    """An English noun phrase ends in the noun that it is about."""
    inside = [word for word in words_of(text[: phrase.stop]) if word.stop > phrase.start]
    return inside[-1] if inside else Word("", phrase.start, phrase.stop)


@cache
def _given_boxes() -> TypeAdapter[Any]:
    box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    return TypeAdapter(dict[str, list[box] | box] | list[box] | box)


def parse_boxes(given: Any) -> dict[str, list[Box]] | list[Box] | None:
    """A lone box becomes a list of one. None if these are no boxes."""

    def listed(boxes: Any) -> list[Box]:
        return boxes if isinstance(boxes, list) else [boxes]

    try:
        found = _given_boxes().validate_python(given)
    except ValidationError:
        return None
    return {k: listed(v) for k, v in found.items()} if isinstance(found, dict) else listed(found)


def given_phrases(given: Any, text: str, place: str) -> list[Phrase]:
    """Find a user's phrases in the tidy sentence. `place` says where it is, as "line 3" does."""

    def checked(phrase: str, boxes: list[Box]) -> list[Box]:
        if not all(map(in_shares, boxes)):
            raise InputError(
                f"a box of '{phrase}' on {place} is not [left, top, right, bottom] in shares "
                "of the photo, from 0 to 1"
            )
        return boxes

    if (found := parse_boxes(given)) is None:
        raise InputError(
            f"the phrases of {place} must map text to lists of [left, top, right, bottom], "
            "or be one such list for the whole sentence"
        )
    if isinstance(found, list):
        return [Phrase(0, len(text), checked(text, found))] if found and text else []
    phrases = []
    for phrase, boxes in found.items():
        checked(phrase, boxes)
        if len(spans := find_phrase(text, phrase)) != 1:
            raise InputError(f"'{phrase}' must occur once in {place}, not {len(spans)} times")
        phrases.append(Phrase(*spans[0], boxes))
    return sorted(phrases)
