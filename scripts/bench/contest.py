"""Systems take turns at the same work, so that a machine's moods affect them alike."""

import sys
from collections.abc import Callable, Collection, Mapping
from statistics import median
from typing import NamedTuple

from gmnmt.analysis.rendering import Table
from scripts.bench.process import Figures


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


class Contest(NamedTuple):
    title: str
    entrants: Mapping[str, Callable[[], Figures]]  # each of the others is compared with the first
    compared: tuple[str, ...]  # the columns that get a ratio
    once: Collection[str] = ()  # entrants that are there for context, and get none

    def run(self, rounds: int) -> Table:
        """Medians. A ratio is taken within each round, and has its range."""
        results: dict[str, list[Figures]] = {name: [] for name in self.entrants}
        for number in range(rounds):
            for name in (name for name in self.entrants if not (number and name in self.once)):
                results[name].append(self.entrants[name]())
                print(self.title, name, results[name][-1], sep="; ", file=sys.stderr, flush=True)
        peer = next(iter(results.values()))
        columns = [*dict.fromkeys(column for own in results.values() for column in own[0])]

        def cell(own: list[Figures], column: str) -> str:
            if column not in own[0]:
                return ""
            text = _short(median(figures[column] for figures in own))
            if own is peer or len(own) < rounds or column not in self.compared:
                return text
            ratios = [a[column] / b[column] for a, b in zip(own, peer, strict=True)]
            return f"{text}: {median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"

        rows = [[name, *(cell(own, column) for column in columns)] for name, own in results.items()]
        return Table([self.title, *columns], rows)
