"""An Example is what people write; one function makes it the Graph that a model reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from gmnmt.constants import MAX_SENTENCE_BOXES, MAX_SENTENCE_SUBWORDS
from gmnmt.text.cleaning import tidy
from gmnmt.text.sentences import sentence_cuts, sentence_spans
from gmnmt.text.tokenizer import Tokenizer

# Left, top, right and bottom, as shares of the photo's width and height.
type Box = tuple[float, float, float, float]


def in_shares(box: Box) -> bool:
    return len(box) == 4 and 0 <= box[0] <= box[2] <= 1 and 0 <= box[1] <= box[3] <= 1


class Phrase(NamedTuple):
    start: int  # the characters start:stop of the source
    stop: int
    boxes: Sequence[Box] = ()
    scores: Sequence[float] = ()  # the detector's; boxes that people drew have none


class Example(NamedTuple):
    source: str  # as typed; blank when captioning
    targets: Sequence[str] = ()
    photo: str = ""  # its name, or blank
    phrases: Sequence[Phrase] | None = None  # None leaves it to us to find them

    def tidied(self) -> Self:
        def moved(place: int) -> int:
            # The full stop keeps a space before the place from being stripped.
            return len(tidy(f"{self.source[:place]}.")) - 1

        source, phrases = tidy(self.source), self.phrases
        if phrases and source != self.source:
            phrases = [p._replace(start=moved(p.start), stop=moved(p.stop)) for p in phrases]
        return self._replace(source=source, targets=[*map(tidy, self.targets)], phrases=phrases)


def _no_pairs() -> np.ndarray:
    return np.empty((0, 2), np.int64)


@dataclass(frozen=True)
class Graph:
    """Words, visual nodes and the edges between them. Without a photo there are no nodes."""

    tokens: np.ndarray  # [words] subword ids, with the special ones around them
    nodes: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float16))  # [nodes, F]
    edges: np.ndarray = field(default_factory=_no_pairs)  # [edges, 2] a word and a node
    # The rest says what the tokens and nodes stand for. No model reads it.
    text: str = ""
    spans: np.ndarray = field(default_factory=_no_pairs)  # [words, 2] 0:0 for a special token
    phrases: Sequence[Phrase] = ()
    cuts: Sequence[int] = ()  # the characters at which a further sentence begins

    @property
    def boxes(self) -> list[Box]:
        return [box for phrase in self.phrases for box in phrase.boxes]

    @property
    def subwords(self) -> int:
        return int(np.count_nonzero(self.spans[:, 1]))

    def covering(self, start: int, stop: int) -> np.ndarray:
        """[words] whether each stands for any of the characters start:stop."""
        return (self.spans[:, 0] < stop) & (self.spans[:, 1] > start)

    def joined_to(self, phrases: Sequence[Phrase]) -> Self:
        """With an edge from each subword to each box of the phrase that it lies in."""
        edges: list[tuple[int, int]] = []
        first = 0
        for phrase in phrases:
            words = np.flatnonzero(self.covering(phrase.start, phrase.stop)).tolist()
            edges += [(word, first + box) for word in words for box in range(len(phrase.boxes))]
            first += len(phrase.boxes)
        return replace(self, phrases=phrases, edges=np.array(edges, np.int64).reshape(-1, 2))

    def without_photo(self) -> Graph:
        return Graph(self.tokens, text=self.text, spans=self.spans, cuts=self.cuts)

    def sentences(self) -> list[Graph]:
        """Each with its own phrases' boxes. Nodes that belong to no phrase serve them all."""
        if not self.cuts:
            return [self]
        return [self._sentence(*span) for span in sentence_spans(self.text, self.cuts)]

    def _sentence(self, start: int, stop: int) -> Graph:
        kept = self.covering(start, stop) | (self.spans[:, 1] == 0)
        inside = [phrase.start < stop and phrase.stop > start for phrase in self.phrases]
        phrases = [
            phrase._replace(start=max(0, phrase.start - start), stop=min(phrase.stop, stop) - start)
            for phrase, is_inside in zip(self.phrases, inside, strict=True)
            if is_inside
        ]
        nodes = self.nodes
        if len(nodes) and len(self.edges):
            nodes = nodes[np.repeat(inside, [len(phrase.boxes) for phrase in self.phrases])]
        spans = (self.spans[kept] - start).clip(min=0)
        return Graph(self.tokens[kept], nodes, text=self.text[start:stop], spans=spans).joined_to(
            phrases
        )

    def over_limit(self) -> str | None:
        """What is too large about it, if anything."""
        for sentence in self.sentences():
            for count, limit, unit in (
                (sentence.subwords, MAX_SENTENCE_SUBWORDS, "subwords"),
                (len(sentence.boxes), MAX_SENTENCE_BOXES, "boxes"),
            ):
                if count > limit:
                    return f"has a sentence of {count:,} {unit}; the limit is {limit}"
        return None


def graph_of(example: Example, tokenizer: Tokenizer) -> Graph:
    """All but the visual nodes, which come from the photo once it has been encoded."""
    text, _, _, phrases = example.tidied()
    cuts, specials = sentence_cuts(text, tokenizer.languages[0]), tokenizer.specials
    cuts = cuts if len(cuts) >= tokenizer.sentences_together else []
    rows = [(token, 0, 0) for token in specials.before]
    for first, last in sentence_spans(text, cuts):
        tokens = tokenizer.encode(text[first:last])
        rows += [(token, first + start, first + stop) for token, start, stop in tokens]
    table = np.array(rows + [(token, 0, 0) for token in specials.after], np.int64)
    graph = Graph(table[:, 0], text=text, spans=table[:, 1:], cuts=cuts)
    return graph.joined_to(phrases) if phrases else graph
