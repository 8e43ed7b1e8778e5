"""Raw lines and photos become sentences with graphs."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import TypeAdapter, ValidationError

from gmnmt.batch import Graph
from gmnmt.constants import END, MAX_LINE_CHARACTERS, MAX_SENTENCE_SUBWORDS, UNK
from gmnmt.corpus.prepared import Example
from gmnmt.errors import InputError
from gmnmt.files import NOT_UTF8
from gmnmt.inference.viewer import Sight, Viewer
from gmnmt.text.codec import Side
from gmnmt.text.subwords import MARK, word_of_each
from gmnmt.text.tokenizer import ESCAPE, split_sentences, tokenize, unescape
from gmnmt.vision.photos import Photo, photo_key
from gmnmt.vision.phrases import Box, Phrase, edges_of, find_phrase, noun_phrases

GivenBoxes = Mapping[str, Sequence[Box]]  # a phrase of the line, and its boxes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sentence:
    words: list[str]
    subwords: list[str]
    graph: Graph
    phrases: Sequence[Phrase] = ()

    def seen(self, sight: Sight, phrases: Sequence[Phrase]) -> "Sentence":
        edges = np.array(edges_of(phrases, word_of_each(self.subwords)), np.int64).reshape(-1, 2)
        graph = Graph(self.graph.tokens, sight.nodes(phrases), edges)
        return replace(self, graph=graph, phrases=phrases)


def read_line(line: str, number: int, side: Side, tokenized: bool, split: bool) -> list[Sentence]:
    """With `split`, a paragraph gives several sentences and a blank line none."""
    if not isinstance(line, str):
        raise InputError(f"line {number} is a {type(line).__name__}, not a string")
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(f"line {number} is over the limit of {MAX_LINE_CHARACTERS:,} characters")
    if NOT_UTF8.search(line):
        raise InputError(f"line {number} was not decoded from UTF-8 text")
    everything = tokenize(line, side.language, tokenized)
    sentences, unknown = [], []
    for words in split_sentences(everything, side.language) if split else [everything]:
        subwords = side.subwords(words)
        if len(subwords) > MAX_SENTENCE_SUBWORDS:
            raise InputError(
                f"line {number} has a sentence of {len(subwords):,} subwords; "
                f"the limit is {MAX_SENTENCE_SUBWORDS}"
            )
        ids = side.vocabulary.encode(subwords)
        if UNK in ids:
            unknown += [
                unescape(words[n]) if ESCAPE.fullmatch(words[n]) else subword.removesuffix(MARK)
                for subword, n, token in zip(subwords, word_of_each(subwords), ids, strict=True)
                if token == UNK
            ]
        sentences.append(Sentence(words, subwords, Graph(np.array([*ids, END]))))
    if unknown:
        listed = " ".join(dict.fromkeys(unknown))
        log.warning("Line %d has characters that the model has no subword for: %s", number, listed)
    return sentences


def report_unknown(examples: Sequence[Example]) -> None:
    """As `read_line` does, for a prepared split, which keeps only ids."""
    for number, example in enumerate(examples, 1):
        if UNK in example.source:
            log.warning("Line %d has characters that the model has no subword for", number)


def _place(given: GivenBoxes, sentences: list[Sentence], number: int) -> list[list[Phrase]]:
    try:
        given = TypeAdapter(dict[str, list[Box]]).validate_python(given)
    except ValidationError:
        raise InputError(
            f"the phrases of line {number} must map text to lists of [left, top, right, bottom]"
        ) from None
    placed: list[list[Phrase]] = [[] for _ in sentences]
    for text, boxes in given.items():
        if not all(0 <= x0 <= x1 <= 1 and 0 <= y0 <= y1 <= 1 for x0, y0, x1, y1 in boxes):
            raise InputError(
                f"a box of '{text}' on line {number} is not [left, top, right, bottom] in shares "
                "of the photo, from 0 to 1"
            )
        spans = [(n, span) for n, s in enumerate(sentences) for span in find_phrase(s.words, text)]
        if len(spans) != 1:
            raise InputError(f"'{text}' must occur once in line {number}, not {len(spans)} times")
        placed[spans[0][0]].append(Phrase(*spans[0][1], boxes))
    return [sorted(phrases) for phrases in placed]


def add_photos(
    lines: list[list[Sentence]],
    photos: Sequence["Photo | None"],
    given: Sequence[GivenBoxes | None],
    viewer: Viewer,
    language: str,
    first_line: int,
) -> None:
    """Give each line's sentences their visual nodes, photo by photo."""
    rows_of: dict[Hashable, list[tuple[int, Photo]]] = defaultdict(list)
    for row, photo in enumerate(photos):
        if photo is None and given[row]:
            raise InputError(f"line {first_line + row} has boxes but no photo")
        if photo is not None and lines[row]:
            rows_of[photo_key(photo)].append((row, photo))
    for rows in rows_of.values():
        sight = viewer.look_at(rows[0][1])
        for row, _ in rows:
            sentences, boxes = lines[row], given[row]
            if viewer.view != "boxes":
                phrases: list[list[Phrase]] = [[] for _ in sentences]
            elif boxes is not None:
                phrases = _place(boxes, sentences, first_line + row)
            elif language == "en":
                phrases = [sight.ground(s.words, noun_phrases(s.words)) for s in sentences]
            else:
                raise InputError("phrases are found only in English: give phrases and boxes")
            lines[row] = [s.seen(sight, own) for s, own in zip(sentences, phrases, strict=True)]
