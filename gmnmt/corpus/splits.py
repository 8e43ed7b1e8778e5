"""A part of a corpus as it was read, before any tokenising."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from gmnmt.config.data import TableConfig
from gmnmt.corpus.columns import boxes_of, entries
from gmnmt.corpus.tables import Table
from gmnmt.errors import InputError
from gmnmt.files import read_aligned
from gmnmt.graph import Example, Phrase
from gmnmt.text.cleaning import tidy
from gmnmt.vision.photos import PhotoFolders, photo_name
from gmnmt.vision.phrases import given_phrases

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Split:
    origin: str  # what to call it in a message
    examples: list[Example]
    tokenized: bool = False
    cased: Sequence[str] = ()  # for tokenised text, the target's as people write it, if known
    references: Sequence[str] = ()  # tokenised, if the corpus's protocol says to score so
    language: str | None = None  # the target's, if it is not the model's own

    @property
    def sources(self) -> list[str]:
        return [example.source for example in self.examples]

    @property
    def targets(self) -> list[str]:
        return [target for example in self.examples for target in example.targets]

    def select(self, rows: Sequence[int]) -> Self:
        references = self.references and [self.references[row] for row in rows]
        return replace(self, examples=[self.examples[row] for row in rows], references=references)


def read_parallel(
    source: Path | None, targets: Sequence[Path], photos: Path | None, tokenized: bool
) -> Split:
    files = read_aligned(filter(None, (source, *targets, photos)))
    blank = [""] * len(files[targets[0]])
    columns = (
        files[source] if source else blank,
        zip(*(files[path] for path in targets), strict=True),
        map(photo_name, files[photos]) if photos else blank,
    )
    return Split(str(source or targets[0]), [*map(Example, *columns, strict=True)], tokenized)


def read_table(
    path: Path, layout: TableConfig, photos: PhotoFolders | None, tokenized: bool
) -> Split:
    """Boxes are read only for the `photos` that are given, since pixels need their sizes."""
    table, examples, faults = Table(path, layout.format, layout.header), [], []
    texts = layout.source, layout.target
    for entry in entries(table, texts, layout, photos=True, boxes=bool(photos)):
        if not entry.texts:
            continue
        source, target = map(tidy, entry.texts)
        phrases: list[Phrase] | None = None
        if photos and layout.box_format and entry.photo and (photo := photos.find(entry.photo)):
            try:
                phrases = given_phrases(boxes_of(entry, layout, photo), source, "its source")
            except InputError as error:
                faults.append(table.fault(entry.row.line, error))
                phrases = []
        examples.append(Example(source, [target], entry.photo, phrases))
    if not examples:
        raise InputError(f"{path} has no rows")
    if len(faults) > layout.bad_boxes * len(examples):
        more = f" (the first of {len(faults):,} such rows; see data.table.bad_boxes)"
        raise InputError(f"{faults[0]}{more * (len(faults) > 1)}")
    if faults:
        log.info("Rows left without their boxes: %d, first %s", len(faults), faults[0])
    return Split(f"{path} (counting rows as lines)", examples, tokenized)
