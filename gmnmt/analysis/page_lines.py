"""The lines that a page shows: one that was typed, or a sample of a split."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gmnmt.corpus.dataset import Dataset
from gmnmt.errors import InputError
from gmnmt.graph import Graph
from gmnmt.inference.translator import Translator
from gmnmt.text.moses import unescape

MOST_SAMPLES = 200


class Line(NamedTuple):
    graph: Graph
    photo: Path | None
    number: int = 0  # in its split, from 1
    references: Sequence[str] = ()
    tokenized: bool = False

    def readable(self, text: str) -> str:
        """Only in a tokenised corpus does "&apos;" stand for something else."""
        return unescape(text) if self.tokenized else text

    def source(self, start: int, stop: int) -> str:
        return self.readable(self.graph.text[start:stop])


def typed_line(translator: Translator, text: str, photo: Path | None) -> Line:
    [translation] = translator.details([text], [photo])
    if not translation.sentences:
        raise InputError("the sentence is blank")
    return Line(translation.graph, photo)


def sampled_lines(dataset: Dataset, count: int, seed: int) -> list[Line]:
    """A seeded sample, of the lines that have photos if any do."""

    def line(row: int) -> Line:
        has_file = dataset.config.data.images and dataset.rows[row].photo_id
        photo = dataset.photo_path(row) if has_file else None
        return Line(dataset[row], photo, row + 1, dataset.rows[row].references, dataset.tokenized)

    if not 1 <= count <= MOST_SAMPLES:
        raise InputError(f"a page takes from 1 to {MOST_SAMPLES} samples")
    rows = [row for row, photo in enumerate(dataset.photo_ids) if photo] or range(len(dataset))
    chosen = np.random.default_rng(seed % 2**32).permutation(rows)[:count]
    return [line(row) for row in sorted(chosen.tolist())]
