"""Hiding source words, so that only the photo can supply them (Caglayan et al. 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gmnmt.config import HideConfig
from gmnmt.graph import Graph
from gmnmt.text.words import Word, words_of
from gmnmt.vision.phrases import are_nouns

# The word lists of Li et al. (2022).
COLOURS = frozenset((
    "orange", "green", "red", "white", "black", "pink", "blue", "purple", "tan", "grey", "gray",
    "yellow", "gold", "golden", "dark", "brown", "silver",
))  # fmt: skip
PEOPLE = frozenset(("man", "woman", "boy", "girl", "people", "men"))


@dataclass(frozen=True)
class Masker:
    config: HideConfig
    mask: int  # the id that stands for a hidden subword

    def _chance(self, word: str) -> float:
        if word in COLOURS:
            return self.config.colours
        return self.config.people if word in PEOPLE else self.config.others

    def choose(self, graph: Graph, rng: np.random.Generator) -> list[Word]:
        config, words = self.config, words_of(graph.text)
        allowed = np.ones(len(words), bool)
        if config.only_with_box and len(graph.edges):  # Without edges the photo serves every word.
            starts, stops = np.array([word[1:] for word in words]).T[:, :, None]
            joined = graph.spans[graph.edges[:, 0]]
            allowed = ((joined[:, 0] < stops) & (joined[:, 1] > starts)).any(1)
        hidden = allowed & (rng.random(len(words)) < [self._chance(word.text) for word in words])
        if config.nouns and words:
            hidden[rng.permutation(np.flatnonzero(allowed & are_nouns(words)))[: config.nouns]] = (
                True
            )
        return [words[place] for place in np.flatnonzero(hidden)]

    def hide(self, graph: Graph, words: Sequence[Word]) -> Graph:
        """Each subword of a hidden word becomes one mask token, so the edges still hold."""
        if not words:
            return graph
        hidden = np.any([graph.covering(word.start, word.stop) for word in words], 0)
        return replace(graph, tokens=np.where(hidden, self.mask, graph.tokens))

    def __call__(self, graph: Graph, rng: np.random.Generator) -> Graph:
        if not self.config.hides or (self.config.only_with_box and not len(graph.nodes)):
            return graph
        return self.hide(graph, self.choose(graph, rng))
