"""What a phrase's boxes say about its noun: which sense it has, or which gender."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gmnmt import lexicon
from gmnmt.config import SearchConfig
from gmnmt.graph import Graph
from gmnmt.hints import FEMALE, MALE, Hint
from gmnmt.text.words import Word, folded, words_of
from gmnmt.vision.phrases import are_nouns, head_of

# All in SigLIP's log-odds, chosen on DejaVu and on Multi30k's validation photos.
_FITS, _SENSE_FITS = -16.0, -13.5  # the least for a text that describes a box at all
_BLANK_MARGIN, _CONTEXT_MARGIN, _SENSE_MARGIN, _GENDER_MARGIN = 3.0, 6.0, 1.0, 0.1
_ENGLISH_EDGE = 4.0  # SigLIP likes any picture better by its English name, or one spelt like it.
_UNLISTED_COST = 2.0
_CAUTION = 2.0  # Overruling a draft takes this many times a sense's cost.

_BLANK = "a blank image"
_LOOKS = {FEMALE: "a woman {}", MALE: "a man {}"}
_OWNERS = {"her", "his"}
_TELL_GENDER = {"he", "she", "him", "himself", "herself", "mr", "mrs", "ms", "miss", *_OWNERS}
_GENDERED_MODIFIERS = {FEMALE, MALE, "woman", "man", "lady", "girl", "boy"}
_SHORTEST_NOUN = 3


class Noun(NamedTuple):
    sentence: str
    head: Word
    before: list[Word]  # in its phrase
    boxes: np.ndarray  # [boxes, features]


class Advisor:
    """`likeness` gives [boxes, texts] log-odds. Where they are unclear there is no hint."""

    def __init__(
        self,
        likeness: Callable[[np.ndarray, Sequence[str]], np.ndarray],
        language: str,
        rules: SearchConfig,
    ) -> None:
        self.likeness, self.language, self.rules = likeness, language, rules

    def _nouns(self, graph: Graph) -> Iterator[Noun]:
        """None, unless some box looks like the sentence: the photo may be wrong, or blank."""
        fits, blank = self.likeness(graph.nodes, [graph.text, _BLANK]).T
        if not (fits > np.maximum(blank - _BLANK_MARGIN, _FITS)).any():
            return
        ends = np.cumsum([len(phrase.boxes) for phrase in graph.phrases])
        for phrase, boxes in zip(graph.phrases, np.split(graph.nodes, ends[:-1]), strict=True):
            head = head_of(graph.text, phrase)
            before = [w for w in words_of(graph.text[: head.start]) if w.start >= phrase.start]
            if len(boxes):
                yield Noun(graph.text, head, before, boxes)

    def _evidence(self, noun: Noun, texts: Sequence[str]) -> np.ndarray:
        is_english = np.array([lexicon.is_form(text, noun.head.text) for text in texts])
        return np.asarray(self.likeness(noun.boxes, texts).mean(0) - _ENGLISH_EDGE * is_english)

    def _written(self, noun: Noun, translation: str) -> list[str]:
        """The words that the list gives to this noun, or else those that it gives to no other."""

        def translates(word: str, english: str) -> bool:
            return any(lexicon.is_form(word, s) for s in lexicon.senses(english, self.language))

        words = re.findall(rf"\w[\w-]{{{_SHORTEST_NOUN - 1},}}", translation)
        nouns = [word for word in words if self.language != "de" or not word.islower()]
        if own := [word for word in nouns if translates(word, noun.head.text)]:
            return own
        english = [word.text for word in words_of(noun.sentence)]
        later = [word for word in nouns if not translation.startswith(word)]  # as "Ein" does
        return [word for word in later if not any(translates(word, e) for e in english)]

    def _senses(self, noun: Noun, costs: dict[str, float]) -> dict[str, float]:
        """Log-odds for each. A noun before it, as in "baseball bat", has settled the matter."""
        if not (self.rules.senses and costs) or any(are_nouns([*noun.before, noun.head])[-2:-1]):
            return {}
        # So has a context that does not suit the box: an animal is no bat that hits a ball.
        in_context, alone = self.likeness(noun.boxes, [noun.sentence, noun.head.text]).mean(0)
        if alone > in_context + _CONTEXT_MARGIN:
            return {}
        odds = self._evidence(noun, [*map(lexicon.bare, costs)]) - [*costs.values()]
        return dict(zip(costs, odds, strict=True))

    def _genders(self, noun: Noun, line: str) -> dict[str, float]:
        """Log-odds for each, unless the line may tell. "Her teacher" tells only someone else's."""
        own = [word.text for word in noun.before]
        told = [word.text for word in words_of(line) if word.text in _TELL_GENDER]
        if not (self.rules.gender and lexicon.leaves_gender_open(noun.head.text)):
            return {}
        if _GENDERED_MODIFIERS.intersection(own) or len(told) > len(_OWNERS.intersection(own)):
            return {}
        evidence = self._evidence(noun, [look.format(noun.head.text) for look in _LOOKS.values()])
        is_clear = evidence.max() > _FITS and np.ptp(evidence) > _GENDER_MARGIN
        return dict(zip(_LOOKS, evidence, strict=True)) if is_clear else {}

    def options(self, graph: Graph, translation: str) -> Iterator[dict[Hint | None, float]]:
        """For each open question, the log-probability of each answer that could give this text.

        None is no hint, which gets the likelier the worse all senses fit.
        """
        for noun in self._nouns(graph):
            start, stop, written = *noun.head[1:], self._written(noun, translation)
            costs = lexicon.senses(noun.head.text, self.language)
            costs |= dict.fromkeys({*written} - {*map(lexicon.bare, costs)}, _UNLISTED_COST)
            if senses := self._senses(noun, costs):
                total = float(np.logaddexp.reduce([_SENSE_FITS, *senses.values()]))
                own = [s for s in senses if lexicon.bare(s) in written]
                best = sorted(own, key=senses.__getitem__)[-1:]
                found = ((Hint(start, stop, sense), senses[sense] - total) for sense in best)
                yield dict([(None, _SENSE_FITS - total), *found])
            if genders := self._genders(noun, graph.text):
                total = float(np.logaddexp.reduce([*genders.values()]))
                yield {Hint(start, stop, gender): x - total for gender, x in genders.items()}

    def _overrules(self, noun: Noun, sense: str, odds: float, draft: str) -> bool:
        """A sense must beat the draft's word for the noun, unless that is a wrong form of it."""
        wanted = lexicon.bare(sense)
        if folded(wanted) not in folded(draft):
            rival = self._evidence(noun, self._written(noun, draft) or [draft]).max()
            return bool(odds > rival + _SENSE_MARGIN)
        # A singular noun's sense may be there only with other accents, as in "ein Fledermäuse".
        if wanted.lower() in draft.lower() or noun.head.text not in lexicon.entries(self.language):
            return False
        return any(lexicon.is_form(word, sense) for word in self._written(noun, draft))

    def hints(self, graph: Graph, line: str, draft: str) -> Iterator[Hint]:
        """`draft` is the translation without the photo."""
        for noun in self._nouns(graph):
            costs = lexicon.senses(noun.head.text, self.language)
            senses = self._senses(noun, {sense: _CAUTION * cost for sense, cost in costs.items()})
            best, odds = max(senses.items(), key=lambda item: item[1], default=("", -np.inf))
            if odds > _SENSE_FITS and self._overrules(noun, best, odds, draft):
                yield Hint(*noun.head[1:], best)
            if genders := self._genders(noun, line):
                yield Hint(*noun.head[1:], max(genders, key=genders.__getitem__))
