"""CSV, TSV and JSONL files, a row at a time, and the same rows written back with more columns."""

import csv
import gzip
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from gmnmt.errors import InputError
from gmnmt.files import stream_lines
from gmnmt.text.cleaning import tidy

_FORMATS = {".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_LONGEST_LINE = 10_000_000  # A row may hold much besides its sentence.
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_FORMULA = re.compile(r'[\s"]*[-+=@]')
_NUMBER = re.compile(r"\s*[-+][\d.,]*([eE][-+]?\d+)?%?\s*")


def format_of(path: Path | None) -> str | None:
    return _FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix) if path else None


def as_text(cell: str) -> str:
    """With an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def column_key(name: str) -> str:
    return tidy(name).casefold()


class Row(NamedTuple):
    line: int  # the first, as a cell may run over several
    cells: Sequence[str]  # as written; JSONL's one cell is its line
    values: Mapping[str, Any]  # by column; a blank row has none


class Table:
    """`header` names the columns of a file that has no header. No path means standard input."""

    def __init__(self, path: Path | None, kind: str | None, header: Sequence[str] = ()) -> None:
        self.name = str(path or "standard input")
        if not (kind := kind or format_of(path)):
            raise InputError(f"give the format of {self.name}: csv, tsv or jsonl")
        self.is_json, self.has_header = kind == "jsonl", not header and kind != "jsonl"
        if self.is_json and header:
            raise InputError(f"{self.name} is JSONL, which takes no header")
        self._mark, self._ending = _mark_and_ending(path)
        lines, before = stream_lines(path, _LONGEST_LINE), []
        for first in lines:
            if kind == "csv" and re.fullmatch("sep=.", first):  # A note for Excel.
                self._mark, first = self._mark + first + self._ending, ""
            before.append(first)
            if tidy(first).strip(",; "):
                break
        else:
            raise InputError(f"{self.name} is empty")
        # Published TSV files have stray quotes. One that quotes its cells shows it in its header.
        self._quotes = kind == "csv" or (self.has_header and first.startswith('"'))
        self._delimiter = "\t" if kind == "tsv" else _delimiter(first, len(header))
        self._spaced = self.has_header and f"{self._delimiter} " in _QUOTED.sub("", first)
        self.columns = list(header)
        self._rows = self._parse(chain(before, lines))
        if not header:
            row = next((row for row in self._rows if "".join(row.cells).strip()), Row(1, [], {}))
            self.columns = list(row.values if self.is_json else row.cells)
            self._rows = chain([row] * self.is_json, self._rows)

    def __iter__(self) -> Iterator[Row]:
        return self._rows

    def fault(self, line: int, cause: object) -> InputError:
        return InputError(f"{self.name}, line {line}: {cause}")

    def _parse(self, lines: Iterable[str]) -> Iterator[Row]:
        if self.is_json:
            return (Row(n, [line], self._object(line, n)) for n, line in enumerate(lines, 1))
        return (Row(n, cells, self._named(cells, n)) for n, cells in self._split(lines))

    def _object(self, line: str, number: int) -> dict[str, Any]:
        try:
            found = json.loads(line, strict=False) if line.strip() else {}
        except ValueError, RecursionError:
            found = None
        if not isinstance(found, dict):
            raise self.fault(number, "JSONL has one whole JSON object on each line")
        return found

    def _split(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        if not self._quotes:
            yield from enumerate((line.split("\t") for line in lines), 1)
            return
        ended, number = (f"{line}\n" for line in lines), 1
        rows = csv.reader(
            ended, delimiter=self._delimiter, skipinitialspace=self._spaced, strict=True
        )
        try:
            for cells in rows:
                yield number, cells
                number = rows.line_num + 1
        except csv.Error as error:
            raise self.fault(number, f"its quotes are not as CSV has them ({error})") from None

    def _named(self, cells: list[str], number: int) -> dict[str, str]:
        if not self.columns or not "".join(cells).strip():
            return {}
        if len(cells) != len(self.columns):
            counts = f"it has {len(cells)} cells, but the table has {len(self.columns)} columns"
            advice = "" if self._quotes else " (for quoted tabs or line breaks, the format is csv)"
            raise self.fault(number, counts + advice)
        return dict(
            zip(self.columns, cells if self._quotes else map(_unquoted, cells), strict=True)
        )

    def heading(self, added: Sequence[str]) -> str:
        """What comes before the rows. Excel needs its byte-order mark back to read UTF-8."""
        return self._mark + self._joined([*self.columns, *added]) * self.has_header

    def written(self, row: Row, added: Mapping[str, Any]) -> str:
        if not self.is_json:
            more = ["" if value is None else str(value) for value in added.values()]
            return self._joined([*row.cells, *more] if row.values else row.cells)
        [line] = row.cells
        if row.values:  # Not dumped again, which would respell its numbers and escapes.
            line = f"{line.rstrip()[:-1]}, {json.dumps(added, ensure_ascii=False)[1:]}"
        return line + self._ending

    def _joined(self, cells: Sequence[str]) -> str:
        if not self._quotes:
            return "\t".join(map(as_text, cells)) + self._ending
        csv.writer(text := io.StringIO(), delimiter=self._delimiter).writerow(map(as_text, cells))
        return text.getvalue().removesuffix("\r\n") + self._ending


def _delimiter(first: str, columns: int) -> str:
    """Spreadsheets save CSV with the list separator of their country."""
    outside = _QUOTED.sub("", first)
    return max(",;\t|", key=lambda mark: (outside.count(mark) + 1 == columns, outside.count(mark)))


def _unquoted(cell: str) -> str:
    """Only doubled quotes show that a program added the outer ones."""
    match = _QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match and '""' in cell else cell


def _mark_and_ending(path: Path | None) -> tuple[str, str]:
    first = b""
    if path and path.is_file():  # A pipe cannot be read twice.
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            first = file.readline()
    return "\ufeff" * first.startswith(b"\xef\xbb\xbf"), "\r\n" if b"\r\n" in first else "\n"
