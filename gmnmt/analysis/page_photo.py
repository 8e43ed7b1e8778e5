"""A page's photo, its boxes, and the sentence whose phrases light up with them.

Whatever has `data-phrases` lights up, when it is pointed at, all that shares one of its numbers.
"""

import base64
import io
from collections.abc import Iterator, Sequence
from html import escape
from itertools import pairwise, product
from typing import TYPE_CHECKING

from gmnmt.analysis.page_lines import Line
from gmnmt.graph import Box, Graph
from gmnmt.vision.photos import open_photo

if TYPE_CHECKING:
    from PIL.Image import Image

_PHOTO_SIDE = 640
_LABELS_A_SIDE = 16  # as many of the boxes' numbers as fit along the photo's longer side
_HUES = (200, 28, 145, 320, 52, 265, 0, 175)


def _linked(phrases: Sequence[int], style: str = "") -> str:
    """The attributes of a part that belongs to these phrases, and has the first one's colour."""
    hue = _HUES[phrases[0] % len(_HUES)]
    return f'data-phrases="{" ".join(map(str, phrases))}" style="--hue:{hue};{style}"'


def _owners(graph: Graph) -> list[int]:
    """Each box's phrase."""
    return [n for n, phrase in enumerate(graph.phrases) for _ in phrase.boxes]


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _rectangles(graph: Graph) -> str:
    """Small boxes lie over large ones, and outlines over all, so that each can be pointed at."""
    owners: dict[Box, list[int]] = {}  # Phrases may share a box.
    for (x0, y0, x1, y1), owner in zip(graph.boxes, _owners(graph), strict=True):
        owners.setdefault((x0, y0, x1, y1), []).append(owner)
    return "".join(
        f'<rect class="{kind}" {_linked(owners[x0, y0, x1, y1])} '
        f'x="{x0:.2%}" y="{y0:.2%}" width="{x1 - x0:.2%}" height="{y1 - y0:.2%}"/>'
        for kind in ("box", "outline")
        for x0, y0, x1, y1 in sorted(owners, key=_area, reverse=True)
    )


def _label_places(boxes: Sequence[Box], width: float, height: float) -> list[tuple[float, float]]:
    """For labels of this size, the free place nearest to just above each box's left corner."""
    reach = range(-_LABELS_A_SIDE, _LABELS_A_SIDE)
    # Among equally near places, those along the box's top edge come first.
    steps = sorted(product(reach, reach), key=lambda s: (s[0] ** 2 + s[1] ** 2, min(s) < 0, s[1]))
    places: list[tuple[float, float]] = []

    def is_free(x: float, y: float) -> bool:
        apart = (max(abs(x - u) / width, abs(y - v) / height) > 0.99 for u, v in places)
        return 0 <= x <= 1 - width and 0 <= y <= 1 - height and all(apart)

    for box in boxes:
        left, top = min(box[0], 1 - width), max(0, box[1] - height)
        near = ((left + across * width, top + down * height) for across, down in steps)
        places.append(next((place for place in near if is_free(*place)), (left, top)))
    return places


def _labels(graph: Graph, image: Image) -> Iterator[str]:
    width, height = (min(1, max(image.size) / _LABELS_A_SIDE / side) for side in image.size)
    places = _label_places(graph.boxes, width, height)
    for number, (owner, (x, y)) in enumerate(zip(_owners(graph), places, strict=True), 1):
        style = f"left:{x:.2%};top:{y:.2%};--side:{100 * width:.2f}cqw"
        yield f'<b class="label" {_linked([owner], style)}>{number}</b>'


def _data_url(image: Image) -> str:
    file = io.BytesIO()
    image.thumbnail((_PHOTO_SIDE, _PHOTO_SIDE))
    image.save(file, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def figure(line: Line) -> str:
    if not line.photo:
        return ""
    image, name = open_photo(line.photo), escape(line.photo.name)
    return (
        f'<figure><div class="photo" style="--shape:{image.width / image.height:.4f}">'
        f'<img alt="{name}" src="{_data_url(image)}"><svg>{_rectangles(line.graph)}</svg>'
        f"{''.join(_labels(line.graph, image))}</div><figcaption>{name}</figcaption></figure>"
    )


def sentence(line: Line) -> str:
    """As typed, with the phrases that have boxes underlined."""
    phrases = [(n, phrase) for n, phrase in enumerate(line.graph.phrases) if phrase.boxes]
    phrases.sort(key=lambda item: item[1].stop - item[1].start)
    cuts = {0, len(line.graph.text), *(cut for _, phrase in phrases for cut in phrase[:2])}
    parts = []
    for start, stop in pairwise(sorted(cuts)):
        text = escape(line.source(start, stop))
        if owners := [n for n, phrase in phrases if phrase.start <= start < phrase.stop]:
            text = f'<span class="phrase" {_linked(owners)} tabindex="0">{text}</span>'
        parts.append(text)
    return f'<p class="sentence" dir="auto">{"".join(parts)}</p>'


def legend(line: Line) -> str:
    """Who drew the boxes, and each one's number, phrase and score."""
    items: list[str] = []
    for n, (start, stop, boxes, scores) in enumerate(line.graph.phrases):
        for score in [f" <i>{score:.2f}</i>" for score in scores] or [""] * len(boxes):
            text = escape(line.source(start, stop))
            items.append(f"<li {_linked([n])}><b>{len(items) + 1}</b> {text}{score}</li>")
    origin = (
        "Boxes found by the detector, each scored as a share of its phrase's best"
        if any(phrase.scores for phrase in line.graph.phrases)
        else "Boxes drawn by the corpus's makers, so without scores"
    )
    note = f'<p class="note">{origin}. Point at a box or a phrase to light up both.</p>'
    return f'{note}<ul class="legend">{"".join(items)}</ul>' if items else ""
