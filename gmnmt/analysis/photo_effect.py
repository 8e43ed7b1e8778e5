"""What its photo did to a line's translation, and a sentence or two that say so."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gmnmt.analysis.page_lines import Line
from gmnmt.analysis.traces import ALIKE_GATES, word_gates
from gmnmt.graph import Graph, Phrase
from gmnmt.hints import FEMALE, MALE, Hint
from gmnmt.inference.engine import Engine
from gmnmt.text.changes import changed_spans
from gmnmt.text.words import Span, words_of

_SHUT = 0.01  # a gate below this lets next to nothing through
_WIDEST = 3


class Effect(NamedTuple):
    line: Line
    with_photo: str
    without_photo: str
    hints: Sequence[Hint]

    @property
    def changes(self) -> list[tuple[Span, Span]]:
        return changed_spans(self.without_photo, self.with_photo)


def effects_on(engine: Engine, lines: Sequence[Line]) -> list[Effect]:
    seeing = engine.translate([line.graph for line in lines], engine.model.spec.search)
    if engine.model.spec.model.hints:  # It has made those without the photo on its way.
        blind = [translation.without_photo or "" for translation in seeing]
    else:
        blind = engine.best_lines([line.graph.without_photo() for line in lines])
    return [
        Effect(line, translation.text, without_photo, translation.hints)
        for line, translation, without_photo in zip(lines, seeing, blind, strict=True)
    ]


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _quoted(texts: Sequence[str]) -> str:
    return _listed([f"“{text}”" for text in texts])


def _why_unused(engine: Engine, line: Line) -> str:
    if not engine.model.spec.feature_size:
        return "This model was trained on text alone."
    if not line.photo:
        return "There is no photo, so the model had only the text."
    return (
        "The photo went unused: this model sees only the boxes of a sentence's noun phrases, "
        "and none was found."
    )


def _by_hints(effect: Effect) -> str:
    if not effect.hints:
        return "The photo settled nothing, so the translation is the one without it."
    choices = [
        f"“{effect.line.source(start, stop)}” is {text if text in (FEMALE, MALE) else f'“{text}”'}"
        for start, stop, text in effect.hints
    ]
    account = f"The photo says that {_listed(choices)}."
    if not effect.changes:
        account += " That changed no word."
    if any(hint.text in (FEMALE, MALE) for hint in effect.hints):
        account += " Gender is guessed from appearance, and can be wrong."
    return account


def _without_boxes_of(left_out: Phrase, graph: Graph) -> Graph:
    kept = [phrase is not left_out for phrase in graph.phrases for _ in phrase.boxes]
    others = [phrase for phrase in graph.phrases if phrase is not left_out]
    return replace(graph, nodes=graph.nodes[kept]).joined_to(others)


def _lost_in(other: str, effect: Effect) -> list[str]:
    """The words that the photo brought, and that this other translation lacks."""
    differing = [new for _, new in changed_spans(other, effect.with_photo)]
    return [
        effect.with_photo[start:stop]
        for _, (start, stop) in effect.changes
        if any(first < stop and last > start for first, last in differing)
    ]


def _by_phrases(engine: Engine, effect: Effect) -> str:
    """An open gate does not show that its message mattered. Taking the boxes away does."""
    line = effect.line
    phrases = [phrase for phrase in line.graph.phrases if phrase.boxes]
    names = [line.source(phrase.start, phrase.stop) for phrase in phrases]
    if not effect.changes:
        return f"No word needed the photo: the boxes of {_quoted(names)} changed nothing."
    texts = engine.best_lines([_without_boxes_of(phrase, line.graph) for phrase in phrases])
    used = [
        f"“{name}” used the photo for {_quoted(lost)}"
        for name, text in zip(names, texts, strict=True)
        if (lost := _lost_in(text, effect))
    ]
    if not used:
        return f"The photo reached {_quoted(names)}, but no word is owed to one phrase alone."
    return f"{'; '.join(used)}."


def _gates_by_word(engine: Engine, line: Line) -> list[tuple[float, str]]:
    """The words that the photo reaches through a gate, with the widest first."""
    found = []
    for sentence in line.graph.sentences():
        gates = word_gates(engine, sentence)
        for _, start, stop in words_of(sentence.text):
            own = gates[:, sentence.covering(start, stop)]
            if not np.isnan(own).all():
                found.append((float(np.nanmean(own)), line.readable(sentence.text[start:stop])))
    return sorted(found, reverse=True)


def _by_gates(engine: Engine, effect: Effect) -> str:
    outcome = f"The photo changed {'the marked words' if effect.changes else 'nothing'}."
    if not (gates := _gates_by_word(engine, effect.line)):
        return f"{outcome} The model has no gates that could say which words it reached."
    most, least = gates[0][0], gates[-1][0]
    if most < _SHUT:
        return f"{outcome} Its gates are all but shut: no word's is above {_SHUT}."
    if most - least < ALIKE_GATES:
        return f"{outcome} It reached the words alike, by gates of {least:.2f} to {most:.2f}."
    widest = _listed([f"“{word}” ({gate:.2f})" for gate, word in gates[:_WIDEST]])
    return f"{outcome} Its gates open widest for {widest}; the narrowest is {least:.2f}."


def account_of(engine: Engine, effect: Effect) -> str:
    """Which words used the photo, or why none did."""
    graph = effect.line.graph
    if not len(graph.nodes):
        return _why_unused(engine, effect.line)
    if engine.model.spec.model.hints:
        return _by_hints(effect)
    return _by_phrases(engine, effect) if graph.boxes else _by_gates(engine, effect)
