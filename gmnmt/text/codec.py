"""All that a model knows about text: its languages, subwords, vocabularies and capitals."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter, ValidationError

from gmnmt.config import TextConfig
from gmnmt.constants import SPECIALS
from gmnmt.errors import InputError
from gmnmt.files import read_text, write_bytes
from gmnmt.text.casing import Casing
from gmnmt.text.subwords import Segmenter, join_subwords, learn_codes
from gmnmt.text.tokenizer import detokenize
from gmnmt.text.vocabulary import Vocabulary

FILE = "text.json"


@dataclass(frozen=True)
class Side:
    """One language: words to ids and back."""

    language: str
    codes: list[str]
    vocabulary: Vocabulary

    @cached_property
    def _segmenter(self) -> Segmenter:
        return Segmenter(self.codes, self.vocabulary.ids)

    def subwords(self, words: Iterable[str]) -> list[str]:
        return list(chain.from_iterable(map(self._segmenter.split, words)))

    def encode(self, words: Iterable[str]) -> list[int]:
        return self.vocabulary.encode(self.subwords(words))

    def decode(self, ids: Iterable[int]) -> list[str]:
        return join_subwords(self.vocabulary.decode(ids))


@dataclass(frozen=True)
class TextCodec:
    languages: tuple[str, str]
    codes: list[str]
    source_tokens: list[str]
    target_tokens: list[str]
    shared: bool  # whether the target's tokens are the first of the source's, with one embedding
    casing: Casing

    def __post_init__(self) -> None:
        for tokens in (self.source_tokens, self.target_tokens):
            if tuple(tokens[: len(SPECIALS)]) != SPECIALS:
                raise InputError("a vocabulary must start with the special tokens")
        if len(self.target_tokens) == len(SPECIALS):
            raise InputError("the target vocabulary is empty: add text, or lower text.min_count")

    @cached_property
    def source(self) -> Side:
        return Side(self.languages[0], self.codes, Vocabulary(self.source_tokens))

    @cached_property
    def target(self) -> Side:
        return Side(self.languages[1], self.codes, Vocabulary(self.target_tokens))

    @classmethod
    def learn(
        cls,
        languages: tuple[str, str],
        words: tuple[Counter[str], Counter[str]],
        casing: Casing,
        config: TextConfig,
    ) -> Self:
        """Learn joint subwords from the counts of source and target words."""
        codes = learn_codes(words[0] + words[1], config.merges)
        segmenter = Segmenter(codes)
        subwords: tuple[Counter[str], Counter[str]] = (Counter(), Counter())
        for word_counts, counts in zip(words, subwords, strict=True):
            for word, count in word_counts.items():
                for subword in segmenter.split(word):
                    counts[subword] += count
        return cls.from_subwords(languages, codes, subwords, casing, config)

    @classmethod
    def from_subwords(
        cls,
        languages: tuple[str, str],
        codes: list[str],
        counts: tuple[Counter[str], Counter[str]],
        casing: Casing,
        config: TextConfig,
    ) -> Self:
        source, target = (Vocabulary.from_counts(side, config.min_count) for side in counts)
        if config.vocabulary == "shared":
            source = target = Vocabulary.from_counts(counts[0] + counts[1], config.min_count)
        elif config.vocabulary == "nested":
            source = Vocabulary.from_counts(counts[0], config.min_count, first=target.tokens)
        shared = config.vocabulary != "separate"
        return cls(languages, codes, source.tokens, target.tokens, shared, casing)

    def ordinary_text(self, words: list[str]) -> str:
        """A target sentence as people write it."""
        return self.casing.restore(detokenize(words, self.target.language))

    def save(self, folder: Path) -> None:
        write_bytes(folder / FILE, TypeAdapter(TextCodec).dump_json(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return TypeAdapter(cls).validate_json(read_text(folder / FILE))
        except ValidationError as error:
            raise InputError(f"{folder / FILE} is damaged: {error.errors()[0]['msg']}") from None
