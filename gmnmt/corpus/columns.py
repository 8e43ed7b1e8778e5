"""What a table's columns mean: a row's sentences, its photo and its boxes."""

import ast
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from gmnmt.config.data import TableConfig
from gmnmt.constants import MAX_LINE_CHARACTERS
from gmnmt.corpus.tables import Row, Table, column_key
from gmnmt.errors import InputError
from gmnmt.files import NOT_UTF8
from gmnmt.graph import Box
from gmnmt.vision.photos import photo_name, photo_size
from gmnmt.vision.phrases import GivenBoxes, parse_boxes

_ROUNDING = 0.02  # how far a share may pass the photo's edge
_size = lru_cache(maxsize=1024)(lambda path, _changed: photo_size(path))


class Entry(NamedTuple):
    row: Row
    texts: Sequence[str] = ()
    photo: str = ""
    boxes: Sequence[Any] = ()  # one cell or four, as written


def entries(
    table: Table, texts: Sequence[str], layout: TableConfig, photos: bool, boxes: bool
) -> Iterator[Entry]:
    """Each row's cells of `texts`, and if they are wanted its photo and boxes."""
    photo, box_columns = layout.photo or "photo", layout.boxes or ["boxes"]
    required = [*texts, *[photo] * bool(photos and layout.photo)]
    required += box_columns * bool(boxes and layout.box_format)

    def entry(row: Row) -> Entry:
        found = [_text(row, name, required=True) for name in texts]
        name = photo_name(_text(row, photo)) if photos else ""
        cells = [_value(row, column) for column in box_columns] if boxes else []
        if all(_is_blank(cell) or cell in ([], {}, "[]", "{}") for cell in cells):
            return Entry(row, found, name)
        if not layout.box_format:
            raise InputError(
                "say how its boxes are written, with data.table.box_format and "
                "data.table.box_units, or to translate with --box-format and --box-units"
            )
        return Entry(row, found, name, cells)

    def read() -> Iterator[Entry]:
        seen: dict[str, None] = {}
        for row in table:
            seen |= dict.fromkeys(row.values)
            try:
                yield entry(row) if row.values else Entry(row)
            except InputError as error:
                raise table.fault(row.line, error) from None
        if table.is_json:  # Any one of its rows may leave a key out.
            _require(table, required, seen)

    _require(table, texts if table.is_json else required, table.columns)
    return read()


def _require(table: Table, wanted: Sequence[str], columns: Collection[str]) -> None:
    for name in wanted:
        if (count := len(_matches(name, columns))) != 1:
            has = f"{count} columns named {name}" if count else f"no column {name}"
            where = "its first line names" if table.has_header else "its columns are"
            raise InputError(f"{table.name} has {has}: {where} {', '.join(columns)[:300]}")


def _matches(name: str, columns: Collection[str]) -> list[str]:
    exact = [column for column in columns if column == name]
    return exact or [column for column in columns if column_key(column) == column_key(name)]


def _value(row: Row, name: str) -> Any:
    return next((row.values[column] for column in _matches(name, row.values)), None)


def _is_blank(value: Any) -> bool:
    # pandas writes NaN for a gap, and only NaN differs from itself.
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def _text(row: Row, name: str, required: bool = False) -> str:
    if required and not _matches(name, row.values):
        raise InputError(f"it has no {name}")
    if _is_blank(value := _value(row, name)):
        return ""
    if type(value) not in (str, int, float) or NOT_UTF8.search(text := str(value)):
        raise InputError(f"its {name} is not text")
    if len(text) > MAX_LINE_CHARACTERS:
        raise InputError(f"its {name} is over the limit of {MAX_LINE_CHARACTERS:,} characters")
    return text


def boxes_of(entry: Entry, layout: TableConfig, photo: Path) -> GivenBoxes | None:
    """As corners in shares. A table that gives boxes gives all: it never asks the detector."""
    if not entry.boxes:
        return [] if layout.box_format else None
    cells = entry.boxes
    if len(cells) == 4 and layout.box_units == "shares":  # In pixels, 1,300 is ambiguous.
        cells = [str(cell).replace(",", ".") for cell in cells]
    given = parse_boxes(_decoded(cells[0]) if len(cells) == 1 else cells)
    if given is None:
        raise InputError(
            f"{str([*cells])[1:-1][:100]} is not a box of four numbers, a list of boxes, "
            'or {"a phrase": [its boxes]}'
        )
    size = _size(photo, photo.stat().st_mtime_ns) if layout.box_units == "pixels" else None
    if isinstance(given, list):
        return [_in_shares(box, layout, size) for box in given]
    return {text: [_in_shares(box, layout, size) for box in own] for text, own in given.items()}


def _decoded(cell: Any) -> Any:
    """A cell holds JSON, or from pandas Python's spelling of it."""
    for parse in (json.loads, ast.literal_eval) if isinstance(cell, str) else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(cell.strip())
    return cell


def _in_shares(box: Box, layout: TableConfig, size: tuple[int, int] | None) -> Box:
    def fault(cause: str) -> InputError:
        return InputError(f"the box [{', '.join(f'{number:g}' for number in box)}] {cause}")

    (left, top, right, bottom), (width, height) = box, size or (1, 1)
    if layout.box_format == "cxcywh":
        left, top = left - right / 2, top - bottom / 2
    if layout.box_format != "xyxy":
        right, bottom = left + right, top + bottom
    if right < left or bottom < top:
        raise fault(f"ends before it begins, if its format is {layout.box_format}")
    if size and max(box) <= 1 and any(number % 1 for number in box):
        raise fault("is in shares, not pixels")
    if not size and (min(left, top) < -_ROUNDING or max(right, bottom) > 1 + _ROUNDING):
        raise fault(f"is not {layout.box_format} in shares of the photo, from 0 to 1")
    if left > width or top > height or right < 0 or bottom < 0:
        raise fault(f"lies outside its photo of {width} by {height}")
    # People draw a little past the edge.
    return (
        max(left / width, 0),
        max(top / height, 0),
        min(right / width, 1),
        min(bottom / height, 1),
    )
