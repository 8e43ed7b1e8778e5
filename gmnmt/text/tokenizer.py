"""What a model needs to know of text. A new tokenizer is a subclass with these four methods."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from gmnmt.config import TextConfig
from gmnmt.constants import USUAL, Specials

type Languages = tuple[str, str]


class Token(NamedTuple):
    id: int
    start: int  # it stands for the characters start:stop, and for at least one
    stop: int


@dataclass(frozen=True)
class Tokenizer(ABC):
    """Both languages of a model. Its fields are stored with the model, as JSON."""

    languages: Languages
    source_tokens: list[str]  # by id
    target_tokens: list[str]
    shared: bool  # whether the target's tokens are the first of the source's, with one embedding
    # A line of up to this many sentences stays whole. Preparing sets it, from the training text.
    sentences_together: int = field(default=1, kw_only=True)

    @classmethod
    @abstractmethod
    def learn(
        cls,
        languages: Languages,
        sources: Sequence[str],
        targets: Sequence[str],
        config: TextConfig,
    ) -> Self:
        """From the lines of the training split."""

    @abstractmethod
    def encode(self, text: str) -> list[Token]:
        """A source sentence, without special tokens."""

    @abstractmethod
    def encode_target(self, text: str) -> list[int]:
        """A target sentence, without special tokens."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str:
        """A target sentence as people write it."""

    @property
    def specials(self) -> Specials:
        return USUAL

    def is_stand_in(self, token: int) -> bool:
        """Whether a source token stands for characters that have no subword of their own."""
        return token == self.specials.unknown

    def spelling(self, token: str) -> str:
        """A token's letters, with a space on each side at which it is known to end a word."""
        return token

    def extended(self, sources: Sequence[str], targets: Sequence[str]) -> Self:
        """For fine-tuning on these lines: with any tokens added that they need."""
        return self
