"""Any model's tokenizer, for text in the form of Multi30k's `lc.norm.tok` files."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from gmnmt.constants import Specials
from gmnmt.text.moses import detokenize, locate, tokenize
from gmnmt.text.moses_bpe import MosesBPE
from gmnmt.text.tokenizer import Token, Tokenizer


@dataclass(frozen=True)
class _Converting(Tokenizer):
    """Hands ordinary text to a tokenizer that knows no other, and tokenises what it writes."""

    inner: Tokenizer

    @classmethod
    def learn(cls, *_: Any) -> Self:
        raise TypeError("only the inner tokenizer learns")

    @property
    def specials(self) -> Specials:
        return self.inner.specials

    def is_stand_in(self, token: int) -> bool:
        return self.inner.is_stand_in(token)

    def encode(self, text: str) -> list[Token]:
        words = text.lower().split()
        ordinary = detokenize(words, self.languages[0])
        starts, spans = [start for start, _ in locate(words, ordinary)], locate(words, text)
        return [
            Token(token.id, *spans[max(0, bisect_right(starts, token.start) - 1)])
            for token in self.inner.encode(ordinary)
        ]

    def encode_target(self, text: str) -> list[int]:
        return self.inner.encode_target(detokenize(text.split(), self.languages[1]))

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(tokenize(self.inner.decode(ids), self.languages[1]))


def for_text(tokenizer: Tokenizer, tokenized: bool) -> Tokenizer:
    """The tokenizer for tokenised text, or the one for ordinary text."""
    if isinstance(tokenizer, MosesBPE):
        same = tokenizer.tokenized == tokenized
        return tokenizer if same else replace(tokenizer, tokenized=tokenized)
    tokens = tokenizer.source_tokens, tokenizer.target_tokens, tokenizer.shared
    together = tokenizer.sentences_together
    converting = _Converting(tokenizer.languages, *tokens, tokenizer, sentences_together=together)
    return converting if tokenized else tokenizer
