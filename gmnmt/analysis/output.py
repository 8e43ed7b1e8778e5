"""A model's translations of one split, and the tallies that need nothing more than those."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from gmnmt import plugins
from gmnmt.analysis.tally import Tally, bleu_formula
from gmnmt.corpus.dataset import Dataset
from gmnmt.errors import InputError
from gmnmt.files import digest
from gmnmt.scoring.forms import is_tokenized
from gmnmt.scoring.metrics import sentence_counts
from gmnmt.scoring.protocol import Protocol, References
from gmnmt.text.moses import detokenize


@dataclass(frozen=True)
class Output:
    """Of the sentences that have references."""

    lines: Sequence[str]
    sources: Sequence[str]
    references: References
    photos: Sequence[str]  # blank where there is none
    tokenized: bool
    languages: tuple[str, str]

    @classmethod
    def of(cls, lines: Sequence[str], dataset: Dataset, languages: tuple[str, str]) -> Self:
        rows = [
            (line, row.graph.text, row.references, row.photo)
            for line, row in zip(lines, dataset.rows, strict=True)
            if any(row.references)
        ]
        lines, sources, references, photos = zip(*rows, strict=True)
        return cls(lines, sources, references, photos, dataset.tokenized, languages)

    @cached_property
    def protocol(self) -> Protocol:
        return Protocol.choose(self.tokenized, self.languages[1], self.references)

    def tally(self, metric: str) -> Tally:
        """By "bleu", "chrf", "ter", or a user's `module:function`."""
        about = digest(self.references)
        if plugins.is_plugin(metric):
            function = plugins.find(metric)
            tally = Tally.of_values(self._scored_by(function, metric), self.photos, "mean", about)
            return replace(tally, lower_is_better=bool(getattr(function, "lower_is_better", False)))
        counts = sentence_counts(metric, self.lines, self.references, self.protocol)
        formula = bleu_formula(self.protocol) if metric == "bleu" else metric
        return Tally(counts, self.photos, formula, about, lower_is_better=metric == "ter")

    def _scored_by(self, function: Callable[..., Any], name: str) -> list[float]:
        """It gets every model's text in one form, and as near to ordinary text as the split has."""
        source, target = self.languages
        sources, lines = [*self.sources], [*self.lines]
        references = [next(filter(None, own)) for own in self.references]
        if self.tokenized:
            if is_tokenized(sources):
                sources = [detokenize(text.split(), source) for text in sources]
            sources = [text.lower() for text in sources]
            lines, references = (
                [detokenize(t.split(), target) for t in ts] for ts in (lines, references)
            )
        found = function(sources, lines, references)
        try:
            scores = [*map(float, found)]
        except TypeError, ValueError:
            scores = []
        if len(scores) != len(lines) or not np.isfinite(scores).all():
            raise InputError(f"{name} must return a list with a finite number for each sentence")
        return scores

    def rows_by_length(self, edges: Sequence[int]) -> dict[str, list[int]]:
        """By the reference's words, which unlike the source's are the same for every model."""
        texts = self.protocol.spaced(next(filter(None, own)) for own in self.references)
        lengths, groups = [len(text.split()) for text in texts], {}
        for low, high in pairwise([1, *edges, math.inf]):
            name = f"{low} to {high - 1}" if high < math.inf else f"{low} or more"
            groups[name] = [row for row, length in enumerate(lengths) if low <= length < high]
        return {name: rows for name, rows in groups.items() if rows}
