"""Translating and scoring with a model that follows hints, which a sentence's boxes decide."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gmnmt.graph import Graph
from gmnmt.hints import FEMALE, MALE, Hint, with_hints
from gmnmt.inference.advisor import Advisor
from gmnmt.search import Hypothesis
from gmnmt.text.pretrained import beside
from gmnmt.text.tokenizer import Tokenizer

# A draft that loses fewer nats than this by a gender's hint already has that gender.
_CONTRADICTED = 1.5

type LogProbs = Callable[[Sequence[Graph], Sequence[np.ndarray]], list[np.ndarray]]


class Hinting(NamedTuple):
    advisor: Advisor
    tokenizer: Tokenizer
    log_probs: LogProbs  # of graphs as they are

    def _is_open(self, graph: Graph) -> bool:
        """The text of a graph with hidden words would give them away."""
        is_wanted = self.advisor.rules.senses or self.advisor.rules.gender
        return (
            is_wanted
            and len(graph.edges) > 0
            and self.tokenizer.specials.hidden not in graph.tokens
        )

    def _rescore(self, graph: Graph, hints: Sequence[Hint], target: np.ndarray) -> list[np.ndarray]:
        """The tokens' log-probabilities, with each hint alone."""
        graphs = [with_hints(graph, [hint], self.tokenizer) for hint in hints]
        return self.log_probs(graphs, [target] * len(hints))

    def hints(self, graph: Graph, line: str, draft: Hypothesis) -> list[Hint]:
        """Those that would change the draft, which is the translation without the photo."""
        if not self._is_open(graph):
            return []
        text = beside(self.tokenizer, graph.text).decode(draft.tokens)
        hints = [*self.advisor.hints(graph, line, text)]
        genders = [hint for hint in hints if hint.text in (FEMALE, MALE)]
        totals = map(sum, self._rescore(graph, genders, np.array(draft.tokens, np.int64)))
        least = sum(draft.log_probs) - _CONTRADICTED
        needless = {hint for hint, total in zip(genders, totals, strict=True) if total > least}
        return [hint for hint in hints if hint not in needless]

    def mixed(self, graph: Graph, target: np.ndarray, plain: float) -> float:
        """A target's log-probability, averaged over each noun's hints by how well they fit."""
        if not self._is_open(graph):
            return plain
        total, text = plain, beside(self.tokenizer, graph.text).decode(target.tolist())
        for shares in self.advisor.options(graph, text):
            hints = [*filter(None, shares)]
            given = dict(zip(hints, map(sum, self._rescore(graph, hints, target)), strict=True))
            each = [given[hint] + x if hint else plain + x for hint, x in shares.items()]
            total += float(np.logaddexp.reduce(each)) - plain
        return total
