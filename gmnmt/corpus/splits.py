"""A part of a corpus as it was read, before any tokenising."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Self

from gmnmt.config.data import TableConfig
from gmnmt.corpus.columns import Entry, boxes_of, entries
from gmnmt.corpus.spool import spooled
from gmnmt.corpus.tables import Table
from gmnmt.errors import InputError
from gmnmt.files import aligned, digest, stream_lines
from gmnmt.graph import Example, Phrase
from gmnmt.text.cleaning import tidy
from gmnmt.vision.photos import PhotoFolders, photo_name
from gmnmt.vision.phrases import given_phrases

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Split:
    origin: str  # what to call it in a message
    examples: Sequence[Example]
    tokenized: bool = False
    cased: Sequence[str] = ()  # for tokenised text, the target's as people write it, if known
    references: Sequence[str] = ()  # tokenised, if the corpus's protocol says to score so
    language: str | None = None  # the target's, if it is not the model's own

    @property
    def sources(self) -> Sequence[str]:
        return spooled(example.source for example in self.examples)

    @property
    def targets(self) -> Sequence[str]:
        return spooled(target for example in self.examples for target in example.targets)

    def changed(self, change: Callable[[Example], Example]) -> Self:
        return replace(self, examples=spooled(map(change, self.examples)))

    def digest(self) -> str:
        found = hashlib.sha256()
        for item in chain(self.examples, self.cased, self.references):
            found.update(json.dumps(item, default=str).encode())
        return digest(found.hexdigest(), self.tokenized, self.language)

    def select(self, rows: Sequence[int]) -> Self:
        references = self.references and [self.references[row] for row in rows]
        examples = spooled(self.examples[row] for row in rows)
        return replace(self, examples=examples, references=references)


def read_parallel(
    source: Path | None, targets: Sequence[Path], photos: Path | None, tokenized: bool
) -> Split:
    paths = filter(None, (source, *targets, photos))
    files = aligned({path: spooled(stream_lines(path)) for path in paths})
    blank = [""] * len(files[targets[0]])
    columns = (
        files[source] if source else blank,
        zip(*(files[path] for path in targets), strict=True),
        map(photo_name, files[photos]) if photos else blank,
    )
    examples = spooled(map(Example, *columns, strict=True))
    return Split(str(source or targets[0]), examples, tokenized)


def read_table(
    path: Path, layout: TableConfig, photos: PhotoFolders | None, tokenized: bool
) -> Split:
    """Boxes are read only for the `photos` that are given, since pixels need their sizes."""
    table, faults = Table(path, layout.format, layout.header), []

    def example(entry: Entry) -> Example:
        source, target = map(tidy, entry.texts)
        phrases: list[Phrase] | None = None
        if photos and layout.box_format and entry.photo and (photo := photos.find(entry.photo)):
            try:
                phrases = given_phrases(boxes_of(entry, layout, photo), source, "its source")
            except InputError as error:
                faults.append(table.fault(entry.row.line, error))
                phrases = []
        return Example(source, [target], entry.photo, phrases)

    rows = entries(table, (layout.source, layout.target), layout, photos=True, boxes=bool(photos))
    examples = spooled(example(entry) for entry in rows if entry.texts)
    if not examples:
        raise InputError(f"{path} has no rows")
    if len(faults) > layout.bad_boxes * len(examples):
        more = f" (the first of {len(faults):,} such rows; see data.table.bad_boxes)"
        raise InputError(f"{faults[0]}{more * (len(faults) > 1)}")
    if faults:
        log.info("Rows left without their boxes: %d, first %s", len(faults), faults[0])
    return Split(f"{path} (counting rows as lines)", examples, tokenized)
