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
from gmnmt.batch import Graph, collate
from gmnmt.corpus.dataset import Dataset
from gmnmt.errors import InputError
from gmnmt.files import read_text, write_lines
from gmnmt.inference.engine import Engine
from gmnmt.inference.translator import Translator
from gmnmt.text.subwords import MARK, word_of_each
from gmnmt.text.tokenizer import unescape
from gmnmt.vision.photos import open_photo
from gmnmt.vision.phrases import Phrase

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_SAMPLES = 200
_PHOTO_SIDE = 640
_HUES = 6


class Item(NamedTuple):
    subwords: list[str]
    graph: Graph
    phrases: Sequence[Phrase]
    photo: Path | None


def sentence_items(translator: Translator, text: str, photo: Path | None) -> list[Item]:
    [translation] = translator.details([text], [photo])
    if not translation.sentences:
        raise InputError("the sentence is blank")
    return [Item(s.subwords, s.graph, s.phrases, photo) for s in translation.sentences]


def sample_items(engine: Engine, dataset: Dataset, count: int, seed: int) -> list[Item]:
    """A seeded sample, of the sentences that have photos if any do."""
    if not 1 <= count <= MOST_SAMPLES:
        raise InputError(f"a page takes from 1 to {MOST_SAMPLES} samples")
    rows = [row for row, photo in enumerate(dataset.photo_ids) if photo] or range(len(dataset))
    return [
        Item(
            engine.model.codec.source.vocabulary.decode(dataset.examples[row].source),
            dataset[row],
            dataset.examples[row].phrases,
            dataset.photo_path(row)
            if dataset.photo_ids[row] and dataset.config.data.images
            else None,
        )
        for row in sorted(np.random.default_rng(seed % 2**32).permutation(rows)[:count].tolist())
    ]


def _label(subword: str) -> str:
    return escape(unescape(subword.replace(MARK, "·")))


def _data_url(image: "Image") -> str:
    file = io.BytesIO()
    image.thumbnail((_PHOTO_SIDE, _PHOTO_SIDE))
    image.save(file, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def _photo(item: Item) -> str:
    if not item.photo:
        return ""
    owned = [(n, box) for n, phrase in enumerate(item.phrases) for box in phrase.boxes]
    boxes = "".join(
        f'<div class="box hue{n % _HUES}" data-phrase="{n}" style="left:{x0:.1%};top:{y0:.1%};'
        f'width:{x1 - x0:.1%};height:{y1 - y0:.1%}"><b>{number}</b></div>'
        for number, (n, (x0, y0, x1, y1)) in enumerate(owned, 1)
    )
    name, url = escape(item.photo.name), _data_url(open_photo(item.photo))
    picture = f'<div class="photo"><img alt="{name}" src="{url}">{boxes}</div>'
    return f"<figure>{picture}<figcaption>{name}</figcaption></figure>"


def _words(item: Item) -> str:
    words: dict[int, str] = {}
    for word, subword in zip(word_of_each(item.subwords), item.subwords, strict=True):
        words[word] = words.get(word, "") + subword.removesuffix(MARK)
    owners = {w: n for n, p in enumerate(item.phrases) if p.boxes for w in range(p.start, p.stop)}
    return " ".join(
        f'<span class="word hue{owners[w] % _HUES}" data-phrase="{owners[w]}" tabindex="0">'
        f"{_label(text)}</span>"
        if w in owners
        else _label(text)
        for w, text in words.items()
    )


def _matrix(title: str, rows: Sequence[str], columns: Sequence[str], values: np.ndarray) -> str:
    def cell(value: float) -> str:
        if np.isnan(value):
            return "<td></td>"
        return f'<td style="--value:{value:.2f}" title="{value:.2f}"></td>'

    if not values.size:
        return ""
    head = "".join(f'<th scope="col"><span>{_label(name)}</span></th>' for name in columns)
    body = "".join(
        f'<tr><th scope="row">{_label(name)}</th>{"".join(map(cell, row))}</tr>'
        for name, row in zip(rows, values.astype(float), strict=True)
    )
    return f"<table><caption>{title}</caption><tr><th></th>{head}</tr>{body}</table>"


def _section(engine: Engine, item: Item) -> str:
    codec, graph = engine.model.codec, item.graph
    versions = {"With the photo": graph} if len(graph.nodes) else {}
    versions["Without a photo"] = Graph(graph.tokens)
    outputs = [found[0].tokens for found in engine.search([*versions.values()], engine.rules())]
    translations = "".join(
        f"<dt>{name}</dt><dd>{escape(codec.ordinary_text(codec.target.decode(tokens)))}</dd>"
        for name, tokens in zip(versions, outputs, strict=True)
    )
    source, gates = [*item.subwords, "(end)"], word_gates(engine, graph)
    boxes = len(graph.nodes) if len(graph.edges) else 0  # Patches are aligned to no word.
    alignment = collate([graph]).alignment()[0].numpy().T[:boxes]
    matrices = (
        _matrix("Alignment", [f"box {n + 1}" for n in range(boxes)], source, alignment),
        _matrix("Gate strength", [f"layer {n + 1}" for n in range(len(gates))], source, gates),
        _matrix(
            "Decoder attention, last layer",
            [*codec.target.vocabulary.decode(outputs[0]), "(end)"],
            source,
            decoder_attention(engine, graph, outputs[0]),
        ),
    )
    return (
        f'<section>{_photo(item)}<div class="text"><p class="sentence">{_words(item)}</p>'
        f'<dl>{translations}</dl><div class="matrices">{"".join(matrices)}</div></div></section>'
    )


def write_page(engine: Engine, items: Sequence[Item], path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} must end in .html")
    template = Template(read_text(Path(__file__).with_name("page.html")))
    write_lines(path, [template.substitute(sections="\n".join(_section(engine, i) for i in items))])
