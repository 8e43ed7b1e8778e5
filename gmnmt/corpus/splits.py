"""A part of a corpus as it was read, before any tokenising."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from gmnmt.files import read_aligned
from gmnmt.graph import Example
from gmnmt.vision.photos import photo_name


@dataclass(frozen=True)
class Split:
    origin: str  # what to call it in a message
    examples: list[Example]
    tokenized: bool = False
    cased: Sequence[str] = ()  # for tokenised text, the target's as people write it, if known
    references: Sequence[str] = ()  # tokenised, if the corpus's protocol says to score so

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
    return Split(str(source or targets[0]), [*map(Example, *columns)], tokenized)
