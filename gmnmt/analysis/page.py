"""One self-contained HTML page that shows what a model saw of each sentence and photo."""

import base64
import io
from collections.abc import Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gmnmt.analysis.traces import decoder_attention, word_gates
from gmnmt.batch import collate
from gmnmt.corpus.dataset import Dataset
from gmnmt.errors import InputError
from gmnmt.files import read_text, write_lines
from gmnmt.graph import Graph
from gmnmt.inference.engine import Engine
from gmnmt.inference.translator import Translator
from gmnmt.text.moses import unescape
from gmnmt.text.pretrained import beside
from gmnmt.text.words import words_of
from gmnmt.vision.photos import open_photo

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_SAMPLES = 200
_PHOTO_SIDE = 640
_HUES = 6


class Item(NamedTuple):
    graph: Graph
    photo: Path | None


def sentence_items(translator: Translator, text: str, photo: Path | None) -> list[Item]:
    [translation] = translator.details([text], [photo])
    if not translation.sentences:
        raise InputError("the sentence is blank")
    return [Item(sentence.graph, photo) for sentence in translation.sentences]


def sample_items(dataset: Dataset, count: int, seed: int) -> list[Item]:
    """A seeded sample, of the sentences that have photos if any do."""
    if not 1 <= count <= MOST_SAMPLES:
        raise InputError(f"a page takes from 1 to {MOST_SAMPLES} samples")
    rows = [row for row, photo in enumerate(dataset.photo_ids) if photo] or range(len(dataset))
    has_files = dataset.photo_ids if dataset.config.data.images else [""] * len(dataset)
    return [
        Item(sentence, dataset.photo_path(row) if has_files[row] else None)
        for row in sorted(np.random.default_rng(seed % 2**32).permutation(rows)[:count].tolist())
        for sentence in dataset[row].sentences()
    ]


def _data_url(image: "Image") -> str:
    file = io.BytesIO()
    image.thumbnail((_PHOTO_SIDE, _PHOTO_SIDE))
    image.save(file, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def _photo(item: Item) -> str:
    if not item.photo:
        return ""
    owned = [(n, box) for n, phrase in enumerate(item.graph.phrases) for box in phrase.boxes]
    boxes = "".join(
        f'<div class="box hue{n % _HUES}" data-phrase="{n}" style="left:{x0:.1%};top:{y0:.1%};'
        f'width:{x1 - x0:.1%};height:{y1 - y0:.1%}"><b>{number}</b></div>'
        for number, (n, (x0, y0, x1, y1)) in enumerate(owned, 1)
    )
    name, url = escape(item.photo.name), _data_url(open_photo(item.photo))
    picture = f'<div class="photo"><img alt="{name}" src="{url}">{boxes}</div>'
    return f"<figure>{picture}<figcaption>{name}</figcaption></figure>"


def _words(graph: Graph) -> str:
    """The sentence as typed, with the words that have boxes marked."""
    parts, done = [], 0
    for word in words_of(graph.text):
        shown = escape(unescape(graph.text[word.start : word.stop]))
        owners = [
            n
            for n, p in enumerate(graph.phrases)
            if p.boxes and p.start < word.stop and p.stop > word.start
        ]
        if owners:
            n = min(owners, key=lambda n: graph.phrases[n].stop - graph.phrases[n].start)
            shown = (
                f'<span class="word hue{n % _HUES}" data-phrase="{n}" tabindex="0">{shown}</span>'
            )
        parts.append(" " * (word.start > done) + shown)
        done = word.stop
    return "".join(parts)


def _matrix(title: str, rows: Sequence[str], columns: Sequence[str], values: np.ndarray) -> str:
    def cell(value: float) -> str:
        if np.isnan(value):
            return "<td></td>"
        return f'<td style="--value:{value:.2f}" title="{value:.2f}"></td>'

    if not values.size:
        return ""
    head = "".join(f'<th scope="col"><span>{escape(name)}</span></th>' for name in columns)
    body = "".join(
        f'<tr><th scope="row">{escape(name)}</th>{"".join(map(cell, row))}</tr>'
        for name, row in zip(rows, values.astype(float), strict=True)
    )
    return f"<table><caption>{title}</caption><tr><th></th>{head}</tr>{body}</table>"


def _section(engine: Engine, item: Item) -> str:
    graph = item.graph
    tokenizer = beside(engine.model.tokenizer, graph.text)
    versions = {"With the photo": graph} if len(graph.nodes) else {}
    versions["Without a photo"] = graph.without_photo()
    outputs = [found[0].tokens for found in engine.search([*versions.values()], engine.rules())]
    translations = "".join(
        f"<dt>{name}</dt><dd>{escape(tokenizer.decode(tokens))}</dd>"
        for name, tokens in zip(versions, outputs, strict=True)
    )
    source = [unescape(graph.text[start:stop]) or "·" for start, stop in graph.spans.tolist()]
    written = [tokenizer.spelling(tokenizer.target_tokens[token]) for token in outputs[0]]
    gates = word_gates(engine, graph)
    boxes = len(graph.nodes) if len(graph.edges) else 0  # Patches are aligned to no word.
    alignment = collate([graph]).alignment()[0].numpy().T[:boxes]
    matrices = (
        _matrix("Alignment", [f"box {n + 1}" for n in range(boxes)], source, alignment),
        _matrix("Gate strength", [f"layer {n + 1}" for n in range(len(gates))], source, gates),
        _matrix(
            "Decoder attention, last layer",
            [*(unescape(text).strip() or "·" for text in written), "(end)"],
            source,
            decoder_attention(engine, graph, outputs[0]),
        ),
    )
    return (
        f'<section>{_photo(item)}<div class="text"><p class="sentence">{_words(graph)}</p>'
        f'<dl>{translations}</dl><div class="matrices">{"".join(matrices)}</div></div></section>'
    )


def write_page(engine: Engine, items: Sequence[Item], path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} must end in .html")
    template = Template(read_text(Path(__file__).with_name("page.html")))
    write_lines(path, [template.substitute(sections="\n".join(_section(engine, i) for i in items))])
