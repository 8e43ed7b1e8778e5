"""Noun phrases, their boxes, and the edges that join those to subwords."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from gmnmt.constants import MAX_SENTENCE_BOXES
from gmnmt.errors import InputError, import_extra
from gmnmt.text.tokenizer import clean, unescape

# Left, top, right and bottom, as shares of the photo's width and height.
Box = tuple[float, float, float, float]


class Phrase(NamedTuple):
    start: int  # the words start:stop of the tokenised sentence
    stop: int
    boxes: Sequence[Box] = ()
    scores: Sequence[float] = ()  # the detector's; boxes that people drew have none


def all_boxes(phrases: Sequence[Phrase]) -> list[Box]:
    boxes = [box for phrase in phrases for box in phrase.boxes]
    if len(boxes) > MAX_SENTENCE_BOXES:
        raise InputError(f"a sentence has {len(boxes)} boxes; the limit is {MAX_SENTENCE_BOXES}")
    return boxes


def edges_of(phrases: Sequence[Phrase], word_of_subword: Sequence[int]) -> list[tuple[int, int]]:
    """(subword, box) for each subword that lies in the phrase that owns the box."""
    edges: list[tuple[int, int]] = []
    first = 0
    for phrase in phrases:
        subwords = range(*(bisect_left(word_of_subword, w) for w in (phrase.start, phrase.stop)))
        edges += [(word, first + box) for word in subwords for box in range(len(phrase.boxes))]
        first += len(phrase.boxes)
    return edges


def skeleton(text: str) -> str:
    """What two tokenisations of a text share: its letters and digits."""
    return "".join(filter(str.isalnum, unescape(clean(text).lower())))


def word_offsets(words: Sequence[str]) -> list[int]:
    """Where each word starts in the sentence's skeleton, and where the last one ends."""
    return [0, *accumulate(len(w if w.isalnum() else skeleton(w)) for w in words)]


def words_covering(offsets: Sequence[int], start: int, stop: int) -> tuple[int, int]:
    """The span of words that covers start:stop of the skeleton."""
    return bisect_right(offsets, start) - 1, bisect_left(offsets, stop)


def find_phrase(words: Sequence[str], text: str) -> list[tuple[int, int]]:
    """Every span of whole words that reads as `text`."""
    offsets, wanted = word_offsets(words), skeleton(text)
    letters = skeleton(" ".join(words))
    return [
        words_covering(offsets, start, start + len(wanted))
        for start in sorted(set(offsets))
        if wanted and letters.startswith(wanted, start) and start + len(wanted) in offsets
    ]


def tag_words(words: Sequence[str]) -> list[list[str]]:
    """[word, Penn tag] for each English word, by the tagger in TextBlob's wheel."""
    parser = import_extra("textblob.en", "vision").parser
    return list(parser.find_tags([unescape(word) for word in words]))


def noun_phrases(words: Sequence[str]) -> list[Phrase]:
    """The noun phrases of an English sentence, without boxes as yet."""
    chunked = import_extra("textblob.en", "vision").parser.find_chunks(tag_words(words))
    spans: list[list[int]] = []
    for index, (_, _, chunk, *_) in enumerate(chunked):
        if chunk == "I-NP" and spans and spans[-1][1] == index:
            spans[-1][1] += 1
        elif chunk.endswith("-NP"):
            spans.append([index, index + 1])
    return [
        Phrase(start, stop)
        for start, stop in spans
        if any(tag.startswith("NN") for _, tag, *_ in chunked[start:stop])
    ]
