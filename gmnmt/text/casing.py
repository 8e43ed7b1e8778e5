"""Puts capitals back on a lowercase translation, as the training text used them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

from gmnmt.text.cleaning import clean

_WORD = re.compile(r"[^\W\d_]+|[.!?]")
_ENDING_LENGTHS = (5, 4, 3, 2, 0)
_ENDING_EVIDENCE = 3


def _endings(word: str) -> list[str]:
    return [word[len(word) - length :] for length in _ENDING_LENGTHS if length < len(word)]


def _in_context(text: str) -> Iterator[tuple[str, str, str]]:
    words = [".", *_WORD.findall(text), "."]
    return zip(words, words[1:], words[2:], strict=False)


def _uses(lines: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """A sentence's first word says nothing about its own case."""
    return (use for line in lines for use in _in_context(clean(line)) if use[0].isalpha())


def _commonest(counts: dict[str, Counter[str]]) -> dict[str, str]:
    return {key: forms.most_common(1)[0][0] for key, forms in counts.items()}


@dataclass(frozen=True)
class Casing:
    forms: dict[str, str] = field(default_factory=dict)  # where a word's ending would mislead
    pairs: dict[str, str] = field(default_factory=dict)  # exceptions: "before word", "word >after"
    endings: dict[str, bool] = field(default_factory=dict)  # whether a word gets a capital

    @classmethod
    def learn(cls, lines: Sequence[str]) -> Self:
        alone: dict[str, Counter[str]] = defaultdict(Counter)
        paired: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for _, form, _ in _uses(lines):
            alone[form.lower()][form] += 1
        for before, form, after in _uses(lines):
            if len(alone[word := form.lower()]) > 1:
                paired[word, f"{before.lower()} {word}"][form] += 1
                paired[word, f"{word} >{after.lower()}"][form] += 1
        forms = _commonest(alone)
        pairs = {
            pair: form
            for (word, pair), seen in paired.items()
            for form, count in seen.most_common(1)
            if form != forms[word] and count > seen[forms[word]] + (">" in pair)
        }
        votes: dict[str, list[bool]] = defaultdict(list)
        for word, form in forms.items():
            for ending in _endings(word):
                votes[ending].append(form != word)
        endings = {e: 2 * sum(v) > len(v) for e, v in votes.items() if len(v) >= _ENDING_EVIDENCE}
        by_ending = cls(endings=endings)
        irregular = {w: form for w, form in forms.items() if form != by_ending._form("", w, "")}
        return cls(irregular, pairs, endings)

    def _form(self, before: str, word: str, after: str) -> str:
        pair = self.pairs.get(f"{before} {word}") or self.pairs.get(f"{word} >{after}")
        if form := pair or self.forms.get(word):
            return form
        capital = next((self.endings[e] for e in _endings(word) if e in self.endings), False)
        return word.capitalize() if capital else word

    def restore(self, sentence: str) -> str:
        forms = (
            self._form(before.lower(), word, after.lower())
            for before, word, after in _in_context(sentence)
        )
        cased = _WORD.sub(lambda _: next(forms), sentence)
        return re.sub(r"^(\W*)(\w)", lambda m: m[1] + m[2].upper(), cased)
