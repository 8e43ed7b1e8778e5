"""Raw lines and photos become graphs."""

import logging
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from gmnmt.constants import MAX_LINE_CHARACTERS
from gmnmt.errors import InputError
from gmnmt.files import NOT_UTF8
from gmnmt.graph import Example, Graph, graph_of
from gmnmt.inference.viewer import Sight, Viewer
from gmnmt.text.cleaning import tidy
from gmnmt.text.tokenizer import Tokenizer
from gmnmt.vision.photos import Photo, photo_key
from gmnmt.vision.phrases import GivenBoxes, given_phrases, noun_phrases

log = logging.getLogger(__name__)


@contextmanager
def on_line(number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"line {number}: {error}") from error


def checked(line: str, number: int) -> str:
    if not isinstance(line, str):
        raise InputError(f"line {number} is a {type(line).__name__}, not a string")
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(f"line {number} is over the limit of {MAX_LINE_CHARACTERS:,} characters")
    if NOT_UTF8.search(line):
        raise InputError(f"line {number} was not decoded from UTF-8 text")
    return tidy(line)


def report_unknown(graph: Graph, tokenizer: Tokenizer, number: int) -> None:
    spans = graph.spans[[*map(tokenizer.is_stand_in, graph.tokens.tolist())]].tolist()
    if listed := " ".join(dict.fromkeys(graph.text[start:stop] for start, stop in spans)):
        log.warning("Line %d has characters that the model has no subword for: %s", number, listed)


def _within_limits(graph: Graph, number: int) -> Graph:
    if fault := graph.over_limit():
        raise InputError(f"line {number} {fault}")
    return graph


def _with_photo(
    graph: Graph, sight: Sight, given: GivenBoxes | None, language: str, number: int
) -> Graph:
    if sight.viewer.view != "boxes":
        if given:
            raise InputError(f"line {number} has boxes, but this model takes none")
    elif given is not None:
        graph = graph.joined_to(given_phrases(given, graph.text, f"line {number}"))
    elif language == "en":
        graph = graph.joined_to(sight.ground(graph.text, noun_phrases(graph.text)))
    else:
        raise InputError("phrases are found only in English: give phrases and boxes")
    return replace(_within_limits(graph, number), nodes=sight.nodes(graph.boxes))


def read_graphs(
    lines: Sequence[str],
    photos: Sequence[Photo | None],
    given: Sequence[GivenBoxes | None],
    tokenizer: Tokenizer,
    viewer: Viewer,
    first_line: int = 1,
) -> tuple[list[Graph], InputError | None]:
    """A graph for each line up to the first that is at fault, and that fault."""
    graphs: list[Graph] = []
    rows_of: dict[Hashable, tuple[Photo, list[int]]] = {}
    fault = None
    try:
        for row, (line, photo) in enumerate(zip(lines, photos, strict=True)):
            number = first_line + row
            graph = _within_limits(graph_of(Example(checked(line, number)), tokenizer), number)
            report_unknown(graph, tokenizer, number)
            if photo is None and given[row]:
                raise InputError(f"line {number} has boxes but no photo")
            if photo is not None and graph.text:
                with on_line(number):
                    rows_of.setdefault(photo_key(photo), (photo, []))[1].append(row)
            graphs.append(graph)
    except InputError as error:
        fault = error
    # Photo by photo, so that each is encoded once.
    for photo, rows in rows_of.values():
        sight = None
        for row in (row for row in rows if row < len(graphs)):
            try:
                with on_line(first_line + row):
                    sight = sight or viewer.look_at(photo)
                language = tokenizer.languages[0]
                graphs[row] = _with_photo(
                    graphs[row], sight, given[row], language, first_line + row
                )
            except InputError as error:
                graphs, fault = graphs[:row], error
    return graphs, fault
