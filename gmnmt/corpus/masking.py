"""Hiding source words, so that only the photo can supply them (Caglayan et al. 2019)."""

from dataclasses import dataclass, replace

import numpy as np

from gmnmt.batch import Graph
from gmnmt.config import HideConfig
from gmnmt.constants import MASK
from gmnmt.text.codec import Side
from gmnmt.text.subwords import join_subwords, word_of_each
from gmnmt.vision.phrases import tag_words

# The word lists of Li et al. (2022).
COLOURS = frozenset((
    "orange", "green", "red", "white", "black", "pink", "blue", "purple", "tan", "grey", "gray",
    "yellow", "gold", "golden", "dark", "brown", "silver",
))  # fmt: skip
PEOPLE = frozenset(("man", "woman", "boy", "girl", "people", "men"))


@dataclass(frozen=True)
class Masker:
    config: HideConfig
    side: Side

    def _chance(self, word: str) -> float:
        config = self.config
        return (
            config.colours
            if word in COLOURS
            else config.people
            if word in PEOPLE
            else config.others
        )

    def choose(self, graph: Graph, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """[words] whether each is hidden, and [subwords] the word of each."""
        subwords = self.side.vocabulary.decode(graph.tokens[:-1].tolist())
        words, word_of = join_subwords(subwords), np.array(word_of_each(subwords), int)
        whole_photo = len(graph.nodes) > 0 and not len(graph.edges)  # It serves every word.
        allowed = np.full(len(words), whole_photo or not self.config.only_with_box)
        allowed[word_of[graph.edges[:, 0]]] = True
        hidden = allowed & (rng.random(len(words)) < [self._chance(word) for word in words])
        if self.config.nouns and words:
            nouns = allowed & [tag.startswith("NN") for _, tag in tag_words(words)]
            hidden[rng.permutation(np.flatnonzero(nouns))[: self.config.nouns]] = True
        return hidden, word_of

    def __call__(self, graph: Graph, rng: np.random.Generator) -> Graph:
        """Each subword of a hidden word becomes one mask token, so the edges still hold."""
        config = self.config
        hides = config.colours or config.people or config.others or config.nouns
        if not hides or (config.only_with_box and not len(graph.nodes)):
            return graph
        hidden, word_of = self.choose(graph, rng)
        return replace(
            graph, tokens=np.where(np.append(hidden[word_of], False), MASK, graph.tokens)
        )
