"""One table as Markdown, LaTeX and CSV. Text in a cell stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gmnmt.corpus.tables import as_text

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    **{character: f"\\{character}" for character in "&%$#_{}"},
}


class Score(NamedTuple):
    mean: float
    deviation: float | None = None
    difference: float | None = None  # from the baseline
    low: float | None = None  # of the difference's 95% interval
    high: float | None = None
    p: float | None = None  # only in CSV: the interval says more

    def __str__(self) -> str:
        text = f"{self.mean:.2f}" + ("" if self.deviation is None else f" ± {self.deviation:.2f}")
        if self.difference is None:
            return text
        return f"{text} ({self.difference:+z.2f}, {self.low:+z.2f} to {self.high:+z.2f})"


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""


def _cells(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    def show(cell: object) -> str:
        return "" if cell is None else f"{cell:,}" if isinstance(cell, int) else str(cell)

    return [[escape(" ".join(show(c).split())) for c in row] for row in (table.header, *table.rows)]


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        # An underscore inside a word means nothing to Markdown.
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    header, *rows = _cells(table, escape)
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([*lines, "", escape(table.note)]).rstrip()


def as_latex(table: Table) -> str:
    def escape(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in text)

    header, *rows = (" & ".join(row) + r" \\" for row in _cells(table, escape))
    return "\n".join(
        [
            r"\begin{table*}",
            r"\centering\small",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            *(r"\hline", header, r"\hline", *rows, r"\hline"),
            r"\end{tabular}",
            rf"\caption{{{escape(table.note)}}}",
            r"\end{table*}",
        ]
    )


def as_csv(table: Table) -> str:
    """A score takes several columns, so that each holds one number."""
    scored = [
        any(isinstance(cell, Score) for cell in column) for column in zip(*table.rows, strict=True)
    ]

    def plain(cell: object) -> object:
        if isinstance(cell, str):
            return as_text(cell)
        return round(cell, 4) if isinstance(cell, float) else cell

    header = [
        [f"{name} {field}" for field in Score._fields] if is_score else name
        for name, is_score in zip(table.header, scored, strict=True)
    ]
    file = io.StringIO()
    for row in (header, *table.rows):
        cells: list[object] = []
        for cell, is_score in zip(row, scored, strict=True):
            cells += (cell or [None] * len(Score._fields)) if is_score else [cell]  # type: ignore[arg-type]
        if table.note:  # On every row, since rows get copied out alone.
            cells.append("note" if row is header else table.note)
        csv.writer(file, lineterminator="\n").writerow(map(plain, cells))
    return file.getvalue().removesuffix("\n")
