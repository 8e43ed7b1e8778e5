"""A page's tables of what happens inside the model, each with a column for every subword."""

from collections.abc import Iterator, Sequence
from html import escape

import numpy as np

from gmnmt.analysis.traces import ALIKE_GATES, decoder_attention, word_gates
from gmnmt.batch import collate
from gmnmt.graph import Graph
from gmnmt.hints import Hint, with_hints
from gmnmt.inference.engine import Engine
from gmnmt.text.moses import unescape
from gmnmt.text.tokenizer import Tokenizer

type Rows = list[tuple[str, list[str]]]  # each with its name and its cells

_DARKEST_UNDER_TEXT = 0.6
_MEANINGS = {
    "Alignment": "The subwords that each box is joined to.",
    "Gate strength": (
        "How much of the photo's message a subword lets in, from 0 (none) to 100 (all). "
        "Shades run from each layer's least to its most; a blank cell got no message."
    ),
    "Decoder attention": (
        "Where the last layer looked in the source as it wrote each subword; darker is more. "
        "It is the mean of the heads."
    ),
}


def _cell(shade: float) -> str:
    return f'<td style="--shade:{shade:.2f}" title="{shade:.2f}"></td>'


def _gate_cells(layer: np.ndarray) -> list[str]:
    """A layer's gates lie close together, and on a scale from 0 to 1 would all look the same."""
    above_least = layer - np.nanmin(layer)
    shades = above_least / max(np.nanmax(above_least), ALIKE_GATES) * _DARKEST_UNDER_TEXT
    return [
        "<td></td>" if np.isnan(gate) else f'<td style="--shade:{shade:.2f}">{100 * gate:.0f}</td>'
        for gate, shade in zip(layer, shades, strict=True)
    ]


def _spelt(tokenizer: Tokenizer, token: str) -> str:
    return unescape(tokenizer.spelling(token)).strip() or "·"


def _subwords(tokenizer: Tokenizer, graph: Graph) -> list[str]:
    """As typed. Special tokens and hints, which were not, go by their spelling."""
    names, in_hint = [], False
    for token, (start, stop) in zip(graph.tokens.tolist(), graph.spans.tolist(), strict=True):
        if token == tokenizer.specials.pad:  # One stands on each side of a hint.
            in_hint = not in_hint
            names.append("⟦" if in_hint else "⟧")
        elif in_hint or not stop:
            names.append(_spelt(tokenizer, tokenizer.source_tokens[token]))
        else:
            names.append(unescape(graph.text[start:stop]))
    return names


def _table(title: str, source: Sequence[str], rows: Rows) -> str:
    if not rows:
        return ""
    head = "".join(f'<th scope="col"><span>{escape(name)}</span></th>' for name in source)
    body = "".join(
        f'<tr><th scope="row">{escape(name)}</th>{"".join(cells)}</tr>' for name, cells in rows
    )
    return (
        f'<div class="table" style="--columns:{len(source)}"><h3>{title}</h3>'
        f'<p class="note">{_MEANINGS[title]}</p><div class="scroll" tabindex="0">'
        f"<table><thead><tr><th></th>{head}</tr></thead>{body}</table></div></div>"
    )


def _alignment(graph: Graph, first_box: int) -> Rows:
    boxes = len(graph.nodes) if len(graph.edges) else 0  # Patches are aligned to no word.
    joined = collate([graph]).alignment()[0].T[:boxes].tolist()
    return [(f"box {n}", [*map(_cell, row)]) for n, row in enumerate(joined, first_box)]


def _gates(engine: Engine, graph: Graph) -> Rows:
    layers = enumerate(word_gates(engine, graph), 1)
    return [(f"layer {n}", _gate_cells(layer)) for n, layer in layers if not np.isnan(layer).all()]


def _attention(engine: Engine, graph: Graph, target: list[int]) -> Rows:
    tokenizer = engine.model.tokenizer
    names = [*(_spelt(tokenizer, tokenizer.target_tokens[token]) for token in target), "(end)"]
    weights = decoder_attention(engine, graph, target).tolist()
    return [(names[n], [*map(_cell, row)]) for n, row in enumerate(weights)]


def tables(engine: Engine, line: Graph, hints: Sequence[Hint]) -> Iterator[str]:
    """For each of the line's sentences, as the model takes them one at a time."""
    line = with_hints(line, hints, engine.model.tokenizer)
    for graph, start in zip(line.sentences(), [0, *line.cuts], strict=True):
        [[best, *_]] = engine.search([graph], engine.rules())
        first_box = 1 + sum(len(phrase.boxes) for phrase in line.phrases if phrase.stop <= start)
        source = _subwords(engine.model.tokenizer, graph)
        yield _table("Alignment", source, _alignment(graph, first_box))
        yield _table("Gate strength", source, _gates(engine, graph))
        yield _table("Decoder attention", source, _attention(engine, graph, best.tokens))
