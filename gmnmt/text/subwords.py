"""Byte-pair encoding, by subword-nmt."""

import io
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import redirect_stderr
from functools import lru_cache

from subword_nmt import apply_bpe, learn_bpe

from gmnmt.errors import InputError

MARK = "@@"


def learn_codes(counts: Counter[str], merges: int) -> list[str]:
    """The lines of a subword-nmt codes file. With no merges, words stay whole."""
    if not merges or all(len(word) == 1 for word in counts):
        return []
    codes = io.StringIO()
    with redirect_stderr(io.StringIO()):
        lines = [f"{word} {count}" for word, count in counts.items()]
        learn_bpe.learn_bpe(lines, codes, merges, is_dict=True)
    return codes.getvalue().split("\n")[:-1]


class _NoCache(dict[str, object]):
    """subword-nmt's own has no bound, and streaming must run in flat memory."""

    def __setitem__(self, key: str, value: object) -> None:
        pass


class Segmenter:
    """Splits a word into subwords, and those that are not `known` into smaller ones."""

    def __init__(self, codes: list[str], known: Collection[str] | None = None) -> None:
        merges = [line.strip() for line in codes if line.strip()]
        header = merges[:1] if merges and merges[0].startswith("#version") else []
        if header not in ([], ["#version: 0.2"]) or any(
            line.count(" ") != 1 for line in merges[len(header) :]
        ):
            raise InputError("the BPE codes are not subword-nmt's: a line must hold two subwords")
        self._bpe = None
        if len(merges) > len(header):
            self._bpe = apply_bpe.BPE(io.StringIO("\n".join(merges)), vocab=known)
            self._bpe.cache = _NoCache()
        self.split = lru_cache(maxsize=100_000)(self._split)

    def _split(self, word: str) -> tuple[str, ...]:
        return tuple(self._bpe.segment_tokens([word])) if self._bpe else (word,)

    def count(self, words: Counter[str]) -> Counter[str]:
        subwords: Counter[str] = Counter()
        for word, count in words.items():
            for subword in self.split(word):
                subwords[subword] += count
        return subwords


def join_subwords(subwords: Iterable[str]) -> list[str]:
    text = "".join(part[: -len(MARK)] if part.endswith(MARK) else f"{part} " for part in subwords)
    return text.split()


def subword_spans(subwords: Sequence[str], start: int = 0) -> list[tuple[int, int]]:
    """Their characters in the text that they join to, if that begins at `start`."""
    spans = []
    for subword in subwords:
        goes_on = subword.endswith(MARK)
        stop = start + len(subword) - goes_on * len(MARK)
        spans.append((start, stop))
        start = stop + (not goes_on)
    return spans
