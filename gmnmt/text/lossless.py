"""Cased subwords that can write any text: what the vocabulary lacks is spelt in bytes."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, chain
from typing import Any, Self

import tokenizers

from gmnmt.config import TextConfig
from gmnmt.constants import SPECIALS
from gmnmt.text.cleaning import straighten, tidy
from gmnmt.text.tokenizer import Languages, Token, Tokenizer
from gmnmt.text.vocabulary import ids_of, vocabularies

_BYTES = {f"<0x{byte:02X}>": bytes([byte]) for byte in range(256)}
# Subwords stay within a run of letters, and carry the space before it. Other signs stand alone.
_PIECE = r" ?[\p{L}\p{M}\x{200C}\x{200D}]+| ?[^ ]"
# In a script without spaces, a whole sentence could otherwise become one subword.
_LONGEST_SUBWORD = 16
_WORDS_A_TEXT = 64

type Merges = list[tuple[str, str]]


def _splitter(model: Any) -> Any:
    splitter = tokenizers.Tokenizer(model)
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex(_PIECE), "isolated")
    return splitter


def _count_words(lines: Iterable[str]) -> Counter[str]:
    """Each with the space before it. No subword reaches beyond one."""
    counts = Counter(chain.from_iterable(line.split(" ") for line in lines))
    return Counter({f" {word}": count for word, count in counts.items() if word})


def _repeated(words: Counter[str]) -> Iterator[str]:
    return map("".join, batched(words.elements(), _WORDS_A_TEXT, strict=False))


def _used(splitter: Any, merges: Merges, words: Counter[str]) -> Counter[str]:
    """How often these words use each subword, also on the way to a longer one."""
    counts: Counter[str] = Counter()
    for word, count in words.items():
        for token in splitter.encode(word).tokens:
            counts[token] += count
    for left, right in reversed(merges):
        counts.update(dict.fromkeys((left, right), counts[left + right]))
    return counts


@dataclass(frozen=True)
class Lossless(Tokenizer):
    merges: Merges

    @classmethod
    def learn(
        cls,
        languages: Languages,
        sources: Sequence[str],
        targets: Sequence[str],
        config: TextConfig,
    ) -> Self:
        sides = _count_words(map(straighten, sources)), _count_words(targets)
        letters = {letter for side in sides for word in side for letter in word}
        trainer = tokenizers.trainers.BpeTrainer(
            vocab_size=len(letters) + config.merges,
            min_frequency=2,
            max_token_length=_LONGEST_SUBWORD,
            show_progress=False,
        )
        joint = _splitter(tokenizers.models.BPE())
        joint.train_from_iterator(_repeated(sides[0] + sides[1]), trainer)
        merges = [(left, right) for left, right in json.loads(joint.to_str())["model"]["merges"]]
        counts = _used(joint, merges, sides[0]), _used(joint, merges, sides[1])
        return cls(languages, *vocabularies(counts, config, [*SPECIALS, *_BYTES]), merges)

    def _side(self, tokens: Sequence[str]) -> Any:
        ids = ids_of(tokens)
        merges = [pair for pair in self.merges if {*pair, "".join(pair)} <= ids.keys()]
        return _splitter(tokenizers.models.BPE(ids, merges, byte_fallback=True))

    @cached_property
    def _source(self) -> Any:
        return self._side(self.source_tokens)

    @cached_property
    def _target(self) -> Any:
        return self._side(self.target_tokens)

    def encode(self, text: str) -> list[Token]:
        if not text:
            return []
        spaced = f" {straighten(text)}"
        found, tokens = self._source.encode(spaced), []
        for token, (start, stop) in zip(found.ids, found.offsets, strict=True):
            start += spaced[start] == " "  # A space belongs to the character after it.
            tokens.append(Token(token, start - 1, max(start, stop - 1)))
        return tokens

    def encode_target(self, text: str) -> list[int]:
        return self._target.encode(f" {text}").ids if text else []

    def decode(self, ids: Sequence[int]) -> str:
        parts = (
            _BYTES.get(token) or token.encode() for token in (self.target_tokens[n] for n in ids)
        )
        # A model may write bytes that are no character, or that are a line break.
        return tidy(b"".join(parts).decode(errors="ignore"))

    def is_stand_in(self, token: int) -> bool:
        return self.source_tokens[token] in _BYTES

    def spelling(self, token: str) -> str:
        return "" if token in _BYTES else token.lower()
