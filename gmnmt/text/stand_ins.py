"""What must come through a translation letter for letter is replaced by a name: X1, X2, ...

A pretrained translator already copies such names to their place in the sentence, so this works
before any training and with any vocabulary.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import regex

from gmnmt.text.cleaning import straighten
from gmnmt.text.words import Span, blanked

_TAG = r"</?[A-Za-z][^<>]*>"
# Each with the marks and joiners that make one picture of several characters.
_EMOJI = r"(?![©®™])(?=[\p{Extended_Pictographic}\p{Regional_Indicator}]|.\uFE0F)\X"
# Only these, so that words around a full stop without its space are still translated.
_ENDINGS = "com|org|net|edu|gov|info|io|eu|de|fr|uk|ch|jpe?g|png|gif|webp|svg|pdf|html?|txt|mp[34]"
_LITERALS = (
    r"(?:\b[a-z]+://|\bwww\.)[^\s<>\"]*[^\s<>\".,;:!?)']",  # web addresses
    r"\b[\w.+-]+@[\w-]+(?:\.[\w-]+)+",  # mail addresses
    rf"\b(?:[\w-]+\.)+(?:{_ENDINGS})\b(?:/[^\s<>\"]*\w)?",  # bare hosts and file names
    r"\$?\{\{?[^{}]*\}\}?|%(?:\(\w+\)|\d+\$)?(?:\.\d+)?[sdf]\b|&#?\w+;|>>\w+<<",  # placeholders
    r"(?<!\w)[#@]\p{L}\w*|\b\w+_\w+",  # hashtags, handles and identifiers
    r"\b\d{5,}\b|\+?\b\d+(?:[-./]\d+){2,}\b",  # numbers that no language writes in its own way
    r"\b[Xx]\d+\b",  # what would pass for a stand-in
)
# Other words and signs are kept if the vocabulary lacks them. Without spaces, a letter is a word.
_PART = regex.compile(
    rf"(?P<mark>{_TAG}|{_EMOJI})|(?P<literal>{'|'.join(_LITERALS)})"
    r"|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\p{L}\p{M}\d]+|\X"
)
_LITERAL = regex.compile("|".join([_TAG, _EMOJI, *_LITERALS]))
_SIGN = re.compile(r"[^\w ,.!?'\"-]|[\d_]|\.\w")  # Most lines have none, and need no closer look.
_STAND_IN = re.compile(r"( ?)\bX(\d+)( ?)")


def _kept_spans(text: str, knows: Callable[[str], bool]) -> Iterator[tuple[int, int, bool]]:
    """Also whether each is a mark, which plays no part in the sentence."""
    for part in _PART.finditer(text):
        if part.lastgroup or not (part[0].isspace() or knows(part[0])):
            yield *part.span(), part.lastgroup == "mark"


def literal_spans(text: str) -> list[Span]:
    """Those that every translation must keep, whatever the model's vocabulary."""
    return (
        [part.span() for part in _LITERAL.finditer(straighten(text))] if _SIGN.search(text) else []
    )


@dataclass(frozen=True)
class StandIns:
    """Those of one source sentence."""

    source: str
    start: int  # The translator reads start:stop. Marks at either end just stay where they are.
    stop: int
    spans: list[Span]

    @classmethod
    def find(cls, source: str, knows: Callable[[str], bool]) -> Self:
        """`knows` says whether the vocabulary can write a word or sign."""
        found = [*_kept_spans(straighten(source), knows)]
        if not any(map(str.isalpha, blanked(source, (span[:2] for span in found)))):
            return cls(source, 0, 0, [])
        inner = blanked(source, (span[:2] for span in found if span[2]))
        first, last = len(inner) - len(inner.lstrip()), len(inner.rstrip())
        spans: list[Span] = []
        for start, stop, _ in (span for span in found if first <= span[0] < last):
            touches = spans and not source[spans[-1][1] : start].strip()
            spans.append((spans.pop()[0] if touches else start, stop))
        return cls(source, first, last, spans)

    def masked(self) -> tuple[str, list[Span]]:
        """What the translator reads, and for each character those of the source behind it."""
        source, text, origins = straighten(self.source), "", list[Span]()
        done = self.start
        for number, (start, stop) in enumerate([*self.spans, (self.stop, self.stop)], 1):
            name = _spaced(f"X{number}", source, start, stop) if stop > start else ""
            text += source[done:start] + name
            origins += [(n, n + 1) for n in range(done, start)] + [(start, stop)] * len(name)
            done = stop
        return text, origins

    def mask_target(self, target: str) -> str:
        """A translation as the translator should write it."""
        target = target.removeprefix(self.source[: self.start].strip())
        target = target.removesuffix(self.source[self.stop :].strip())
        waiting: dict[str, list[int]] = {}
        for number, (start, stop) in enumerate(self.spans, 1):
            waiting.setdefault(self.source[start:stop], []).append(number)

        def name(match: re.Match[str]) -> str:
            numbers = waiting[match[0]]
            number = numbers.pop(0) if len(numbers) > 1 else numbers[0]
            return _spaced(f"X{number}", match.string, *match.span())

        longest_first = "|".join(map(re.escape, sorted(waiting, key=len, reverse=True)))
        return (re.sub(longest_first, name, target) if waiting else target).strip()

    def restore(self, written: str) -> str:
        """Each span comes through once. One that the translator left out goes to the end."""
        if self.start == self.stop:
            return self.source
        waiting = {str(number): span for number, span in enumerate(self.spans, 1)}
        tags = [n for n, span in waiting.items() if re.search(_TAG, self.source[slice(*span)])]

        def original(match: re.Match[str]) -> str:
            before, number, after = match.groups()
            if number in tags:  # They keep their order, so that markup stays well formed.
                number = next((tag for tag in tags if tag in waiting), "")
            if number not in waiting:
                return after
            start, stop = waiting.pop(number)
            # The spaces that set it apart from a word go again, as around <b>this</b>.
            before *= not self.source[start - 1 : start].isalnum()
            after *= not self.source[stop : stop + 1].isalnum()
            return before + self.source[start:stop] + after

        text = " ".join(_STAND_IN.sub(original, written).split())
        body = text.rstrip(".!?")
        lost = "".join(f" {self.source[start:stop]}" for start, stop in waiting.values())
        whole = (body + lost).strip() + text[len(body) :]
        return self.source[: self.start] + whole + self.source[self.stop :]


def _spaced(name: str, text: str, start: int, stop: int) -> str:
    """A name for text[start:stop], which does not run into the words beside it."""
    return " " * text[start - 1 : start].isalnum() + name + " " * text[stop : stop + 1].isalnum()
