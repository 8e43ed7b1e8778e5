"""One table as Markdown, LaTeX and CSV. Text in a cell stays text in each."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from gmnmt.corpus.tables import as_text

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    # At the start of a row, these would be options of the line break before it.
    **{character: f"{{{character}}}" for character in "[]*"},
    **{character: f"\\{character}" for character in "&%$#_{}"},
}
_DOCUMENT = r"""\documentclass{article}
\usepackage[a4paper, landscape, margin=2cm]{geometry}
\usepackage{booktabs, graphicx}
\begin{document}
\input{%s}
\end{document}"""


class Score(NamedTuple):
    mean: float
    deviation: float | None = None
    difference: float | None = None  # from the baseline
    low: float | None = None  # of the difference's 95% interval
    high: float | None = None
    p: float | None = None  # only in CSV: the interval says more
    mean_low: float | None = None  # of the mean's own interval, shown if there is no difference
    mean_high: float | None = None
    best: bool | None = None

    @classmethod
    def within(cls, mean: float, low: float | None, high: float | None) -> Self:
        return cls(mean, mean_low=low, mean_high=high)

    @property
    def shown_mean(self) -> str:
        return f"{self.mean:z.2f}"

    @property
    def spread(self) -> str:
        return "" if self.deviation is None else f" ± {self.deviation:.2f}"

    @property
    def bracket(self) -> str:
        if self.difference is not None:
            return f"({self.difference:+z.2f}, {self.low:+z.2f} to {self.high:+z.2f})"
        return "" if self.mean_low is None else f"[{self.mean_low:z.2f} to {self.mean_high:z.2f}]"

    def __str__(self) -> str:
        mean = f"**{self.shown_mean}**" if self.best else self.shown_mean
        return f"{mean}{self.spread} {self.bracket}".rstrip()


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""
    title: str = ""


def _text(cell: object) -> str:
    shown = "" if cell is None else f"{cell:,}" if isinstance(cell, int) else str(cell)
    return " ".join(shown.split())


def markdown_text(cell: object) -> str:
    # An underscore inside a word means nothing to Markdown.
    special = r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])"
    return str(cell) if isinstance(cell, Score) else re.sub(special, r"\\\g<0>", _text(cell))


def as_markdown(table: Table) -> str:
    header, *rows = ([*map(markdown_text, row)] for row in (table.header, *table.rows))
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    title = f"## {markdown_text(table.title)}" * bool(table.title)
    return "\n".join([title, "", *lines, "", markdown_text(table.note)]).strip()


def _latex_text(cell: object) -> str:
    return "".join(_LATEX.get(character, character) for character in _text(cell))


def _latex_lines(row: Sequence[object]) -> Iterator[str]:
    """Intervals go under their scores, to keep the table narrow."""

    def signed(numbers: str) -> str:
        return _latex_text(numbers).replace("-", "$-$")

    def above(cell: object) -> str:
        if not isinstance(cell, Score):
            return _latex_text(cell)
        mean = signed(cell.shown_mean)
        return (rf"\textbf{{{mean}}}" if cell.best else mean) + f" {signed(cell.spread)}".rstrip()

    yield " & ".join(map(above, row)) + r" \\"
    below = [signed(cell.bracket) if isinstance(cell, Score) else "" for cell in row]
    if any(below):
        yield " & ".join(text and rf"{{\scriptsize {text}}}" for text in below) + r" \\"


def as_latex(table: Table) -> str:
    """It needs booktabs and graphicx."""
    caption = table.note if table.note.startswith(table.title) else f"{table.title}. {table.note}"
    return "\n".join(
        [
            r"\begin{table*}[htp]",
            r"\centering\small",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            *(r"\toprule", *_latex_lines(table.header), r"\midrule"),
            *(line for row in table.rows for line in _latex_lines(row)),
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\caption{{{_latex_text(caption)}}}",
            r"\end{table*}",
        ]
    )


def latex_document(tables: str) -> str:
    """Around the file of this name."""
    return _DOCUMENT % tables


def side_by_side(tables: Sequence[Table]) -> Table:
    """Tables of the same rows as one. The columns of all but the first take their table's title."""
    first, *others = tables
    header = [*first.header, *(f"{t.title}, {name}" for t in others for name in t.header[1:])]
    rows = [
        [*row, *(cell for table in others for cell in table.rows[n][1:])]
        for n, row in enumerate(first.rows)
    ]
    return first._replace(header=header, rows=rows)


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
