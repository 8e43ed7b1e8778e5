"""Multi30k's published protocol: lowercase, Moses' words, and subword-nmt's subwords."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from gmnmt.config import TextConfig
from gmnmt.constants import UNK
from gmnmt.text.casing import Casing
from gmnmt.text.moses import detokenize, locate, tokenize
from gmnmt.text.subwords import MARK, Segmenter, join_subwords, learn_codes, subword_spans
from gmnmt.text.tokenizer import Languages, Token, Tokenizer
from gmnmt.text.vocabulary import by_frequency, ids_of, vocabularies


def _count_words(lines: Sequence[str], language: str, tokenized: bool) -> Counter[str]:
    return Counter(word for line in lines for word in tokenize(line, language, tokenized))


class _Language:
    def __init__(self, codes: list[str], tokens: Sequence[str]) -> None:
        self.ids = ids_of(tokens)
        self.segmenter = Segmenter(codes, self.ids)


@dataclass(frozen=True)
class MosesBPE(Tokenizer):
    codes: list[str]
    casing: Casing = field(compare=False)  # Models that differ in it alone can work together.
    tokenized: bool = False  # whether text comes and goes in the form of the `lc.norm.tok` files

    @classmethod
    def learn(
        cls,
        languages: Languages,
        sources: Sequence[str],
        targets: Sequence[str],
        config: TextConfig,
        cased: Sequence[str] | None = None,
    ) -> Self:
        """With `cased`, the target's text as people write it, the other lines are tokenised."""
        source, target = (
            _count_words(lines, language, cased is not None)
            for lines, language in zip((sources, targets), languages, strict=True)
        )
        codes = learn_codes(source + target, config.merges)
        segmenter = Segmenter(codes)
        tokens = vocabularies((segmenter.count(source), segmenter.count(target)), config)
        return cls(languages, *tokens, codes, Casing.learn(targets if cased is None else cased))

    @cached_property
    def _source(self) -> _Language:
        return _Language(self.codes, self.source_tokens)

    @cached_property
    def _target(self) -> _Language:
        return _Language(self.codes, self.target_tokens)

    def encode(self, text: str) -> list[Token]:
        words, tokens = tokenize(text, self.languages[0], self.tokenized), []
        ids, split = self._source.ids, self._source.segmenter.split
        for word, (start, stop) in zip(words, locate(words, text), strict=True):
            subwords = split(word)
            as_typed = len(subwords) > 1 and len(word) == stop - start
            spans = subword_spans(subwords, start) if as_typed else [(start, stop)] * len(subwords)
            tokens += [Token(ids.get(s, UNK), *at) for s, at in zip(subwords, spans, strict=True)]
        return tokens

    def encode_target(self, text: str) -> list[int]:
        words, ids = tokenize(text, self.languages[1], self.tokenized), self._target.ids
        return [ids.get(part, UNK) for word in words for part in self._target.segmenter.split(word)]

    def decode(self, ids: Sequence[int]) -> str:
        words = join_subwords(self.target_tokens[index] for index in ids)
        if self.tokenized:
            return " ".join(words)
        return self.casing.restore(detokenize(words, self.languages[1]))

    def spelling(self, token: str) -> str:
        return f" {token.removesuffix(MARK)}" if token.endswith(MARK) else f" {token} "

    def extended(self, sources: Sequence[str], targets: Sequence[str]) -> Self:
        def needed(side: _Language, lines: Sequence[str], language: str) -> Counter[str]:
            return side.segmenter.count(_count_words(lines, language, self.tokenized))

        source = needed(self._source, sources, self.languages[0])
        target = needed(self._target, targets, self.languages[1])
        target_tokens = by_frequency(target, 1, self.target_tokens)
        old = dict.fromkeys([*(target_tokens if self.shared else ()), *self.source_tokens])
        source_tokens = by_frequency(source, 1, list(old))
        return replace(self, source_tokens=source_tokens, target_tokens=target_tokens)
