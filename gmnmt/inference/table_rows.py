"""Translating a table's column, and giving the table back with the translations beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

from gmnmt.config import SearchConfig
from gmnmt.config.data import TableConfig
from gmnmt.corpus.columns import Entry, boxes_of, entries
from gmnmt.corpus.tables import Table, column_key
from gmnmt.errors import InputError
from gmnmt.inference.streaming import Line, translate_lines
from gmnmt.inference.translation import Translation
from gmnmt.inference.translator import Translator
from gmnmt.vision.photos import PhotoFolders


@dataclass(frozen=True)
class RowPhotos:
    """One photo for all rows, or each row's own: in `folders`, or else by a path from `beside`."""

    for_all: Path | None
    folders: PhotoFolders
    beside: Path

    def find(self, name: str) -> Path | None:
        if not name:
            return self.for_all
        path = self.folders.find(name) if self.folders.folders else self.beside / name
        if not (path and path.is_file()):
            place = ", ".join(map(str, self.folders.folders or [self.beside.resolve()]))
            raise InputError(f"there is no photo {name} in {place} (see --image-dir)")
        return path


def _new_columns(taken: Sequence[str], nbest: int | None) -> list[str]:
    ranks = range(1, (nbest or 0) + 1)
    names = [f"{name}_{n}" for n in ranks for name in ("translation", "score")] or ["translation"]
    names.append("warning")
    while not set(map(column_key, taken)).isdisjoint(names):
        names = [f"new_{name}" for name in names]
    return names


def _new_cells(names: Sequence[str], translation: Translation) -> dict[str, object]:
    cells = (cell for text, score in translation.nbest for cell in (text, round(score, 4)))
    return {name: next(cells, None) for name in names[:-1]} | {names[-1]: translation.warning}


def translate_table(
    translator: Translator,
    table: Table,
    layout: TableConfig,
    photos: RowPhotos,
    rules: SearchConfig,
    tokenized: bool,
    nbest: int | None,
) -> Iterator[str]:
    """The text of the new table, some rows at a time."""
    takes_boxes = translator.viewer.view == "boxes" and bool(layout.photo or photos.for_all)
    if layout.box_format and not takes_boxes:
        raise InputError("boxes need --image-column or --image, and a model that takes boxes")
    found = entries(table, [layout.source], layout, bool(layout.photo), takes_boxes)
    names = _new_columns(table.columns, nbest)

    def line_of(entry: Entry) -> Line:
        if taken := entry.row.values.keys() & names:
            raise InputError(f"it already has a {min(taken)}, which the first row has not")
        if not (photo := photos.find(entry.photo) if entry.texts else None) and entry.boxes:
            raise InputError("it has boxes but no photo")
        return Line(
            "".join(entry.texts), photo, photo and boxes_of(entry, layout, photo), entry.row
        )

    def lines() -> Iterator[Line]:
        """One for each line of the file, so that messages count as an editor does."""
        last = 0
        for entry in found:
            yield from repeat(Line(""), entry.row.line - last - 1)
            last = entry.row.line
            try:
                yield line_of(entry)
            except InputError as error:
                raise table.fault(last, error) from None

    yield table.heading(names)
    for window in translate_lines(translator, lines(), table.name, rules, tokenized):
        yield "".join(
            table.written(line.row, _new_cells(names, translation))
            for line, translation in window
            if line.row
        )
