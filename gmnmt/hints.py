"""A hint follows a source noun, and says how to translate it: as this noun, or in this gender."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gmnmt.graph import Graph
from gmnmt.text.tokenizer import Tokenizer

FEMALE, MALE = "female", "male"
_MARKED = re.compile(r"(\w+)⟦([^⟦⟧]+)⟧")


class Hint(NamedTuple):
    start: int  # the noun is the characters start:stop of the source
    stop: int
    text: str  # a noun of the target language with its article, FEMALE or MALE


def marked(noun: str, *hints: str) -> str:
    """As training text has it."""
    return noun + "".join(f"⟦{hint}⟧" for hint in hints)


def unmarked(text: str) -> tuple[str, list[Hint]]:
    hints = []
    while match := _MARKED.search(text):
        hints.append(Hint(*match.span(1), match[2]))
        text = text[: match.end(1)] + text[match.end() :]
    return text, hints


def with_hints(graph: Graph, hints: Sequence[Hint], tokenizer: Tokenizer) -> Graph:
    """A hint's subwords stand for its noun's characters. The pad token sets them off from text."""
    tokens, spans, pad = graph.tokens, graph.spans, tokenizer.specials.pad
    for start, stop, text in sorted(hints, reverse=True):
        place = np.flatnonzero(graph.covering(start, stop))[-1] + 1
        ids = [pad, *tokenizer.encode_target(text), pad]
        tokens = np.insert(tokens, place, ids)
        spans = np.insert(spans, place, [(start, stop)] * len(ids), 0)
    return replace(graph, tokens=tokens, spans=spans).joined_to(graph.phrases) if hints else graph
