"""Which tokens a model has, in which order."""

from collections import Counter
from collections.abc import Sequence

from gmnmt.config import TextConfig
from gmnmt.constants import SPECIALS
from gmnmt.errors import InputError

type Counts = tuple[Counter[str], Counter[str]]  # of the source and of the target


def by_frequency(counts: Counter[str], min_count: int, first: Sequence[str]) -> list[str]:
    """After `first`, by falling frequency with ties alphabetical, as torchtext orders them."""
    rest = {token for token, count in counts.items() if count >= min_count} - set(first)
    return [*first, *sorted(rest, key=lambda token: (-counts[token], token))]


def vocabularies(
    counts: Counts, config: TextConfig, first: Sequence[str] = SPECIALS
) -> tuple[list[str], list[str], bool]:
    """A tokenizer's `source_tokens`, `target_tokens` and `shared`."""
    source, target = counts if config.vocabulary != "shared" else (counts[0] + counts[1],) * 2
    target_tokens = by_frequency(target, config.min_count, first)
    if len(target_tokens) == len(SPECIALS):
        raise InputError("the target vocabulary is empty: add text, or lower text.min_count")
    shared = config.vocabulary != "separate"
    source_tokens = by_frequency(source, config.min_count, target_tokens if shared else first)
    return source_tokens, target_tokens, shared


def ids_of(tokens: Sequence[str]) -> dict[str, int]:
    """The specials are left out, so that text can never turn into one."""
    return {token: index for index, token in enumerate(tokens) if index >= len(SPECIALS)}
