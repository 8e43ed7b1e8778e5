"""What translating a line gives."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gmnmt.graph import Graph, Phrase
from gmnmt.text.lost import lost_parts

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
