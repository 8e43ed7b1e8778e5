"""Tokens and their ids."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

from gmnmt.constants import SPECIALS, UNK


class Vocabulary:
    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = list(tokens)
        # The specials are left out, so that text can never turn into one.
        self.ids = {token: index for index, token in enumerate(tokens) if index >= len(SPECIALS)}

    @classmethod
    def from_counts(
        cls, counts: Counter[str], min_count: int = 1, first: Sequence[str] = SPECIALS
    ) -> Self:
        """After `first`, by falling frequency with ties alphabetical, as torchtext orders them."""
        rest = {token for token, count in counts.items() if count >= min_count} - set(first)
        return cls([*first, *sorted(rest, key=lambda token: (-counts[token], token))])

    def encode(self, tokens: Iterable[str]) -> list[int]:
        return [self.ids.get(token, UNK) for token in tokens]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.tokens[index] for index in ids]
