"""What translating a line gives."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gmnmt.config import SearchConfig
from gmnmt.graph import Graph, Phrase
from gmnmt.hints import Hint
from gmnmt.search import Hypothesis, end_steps
from gmnmt.text.changes import word_changes
from gmnmt.text.lost import lost_parts
from gmnmt.text.pretrained import beside
from gmnmt.text.sentences import join_sentences
from gmnmt.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)


class Candidate(NamedTuple):
    text: str
    score: float


class Sentence(NamedTuple):
    """What the model saw."""

    text: str
    phrases: Sequence[Phrase]
    graph: Graph


@dataclass(frozen=True)
class Translation:
    nbest: list[Candidate]
    graph: Graph  # of the whole line
    language: str
    cut_short: bool = False  # whether a sentence ran into its length limit
    hints: Sequence[Hint] = ()  # what the photo decided
    without_photo: str | None = None  # known only to a model that follows hints

    @classmethod
    def of_sentence(
        cls, tokenizer: Tokenizer, rules: SearchConfig, graph: Graph, found: Sequence[Hypothesis]
    ) -> Self:
        decode = beside(tokenizer, graph.text).decode
        texts = [Candidate(decode(hypothesis.tokens), hypothesis.score) for hypothesis in found]
        _, limit = end_steps(np.array(len(graph.tokens)), rules)
        # A sentence with nothing to translate is copied, whatever the search made of it.
        cut = len(found[0].tokens) + 1 >= limit and texts[0].text != graph.text
        return cls(texts, graph, tokenizer.languages[1], bool(cut))

    @classmethod
    def of_line(cls, language: str, most: int, graph: Graph, sentences: Sequence[Self]) -> Self:
        nbest, hints = [Candidate("", 0.0)], list[Hint]()
        for start, sentence in zip([0, *graph.cuts], sentences, strict=False):
            joined = [
                Candidate(join_sentences([before.text, text]), before.score + score)
                for before in nbest
                for text, score in sentence.nbest
            ]
            nbest = sorted(joined, key=lambda candidate: -candidate.score)[:most]
            hints += [Hint(start + first, start + last, t) for first, last, t in sentence.hints]
        drafts = [s.without_photo for s in sentences if s.without_photo is not None]
        cut = any(sentence.cut_short for sentence in sentences)
        return cls(nbest, graph, language, cut, hints, join_sentences(drafts) if drafts else None)

    @property
    def changes(self) -> list[tuple[str, str]] | None:
        """Each run of words that the photo changed: without it, and with it."""
        return None if self.without_photo is None else word_changes(self.without_photo, self.text)

    @property
    def text(self) -> str:
        return self.nbest[0].text

    @property
    def sentences(self) -> list[Sentence]:
        return [Sentence(g.text, g.phrases, g) for g in self.graph.sentences() if g.text]

    @property
    def warning(self) -> str:
        """What is visibly wrong with it; blank if nothing is."""
        faults = ["ran into its length limit"] if self.cut_short else []
        if lost := lost_parts(self.graph.text, self.text, self.language):
            faults.append(f"lost {' '.join(lost)}")
        return " and ".join(faults)


def report_warnings(translations: Iterable[Translation], first_line: int = 1) -> None:
    for number, translation in enumerate(translations, first_line):
        if warning := translation.warning:
            log.warning("Line %d: the translation %s", number, warning)
