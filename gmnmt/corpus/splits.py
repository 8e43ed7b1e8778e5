"""A corpus as it was read, before any tokenising."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from gmnmt.files import read_aligned
from gmnmt.vision.photos import photo_name


@dataclass(frozen=True)
class Split:
    origin: str  # what to call it in a message
    sources: list[str]  # blank when captioning
    targets: list[list[str]]  # for each sentence its references
    photos: list[str]  # blank where there is none
    tokenized: bool
    cased: list[str]  # target text as people write it

    def select(self, rows: Sequence[int]) -> Self:
        return replace(
            self,
            sources=[self.sources[row] for row in rows],
            targets=[self.targets[row] for row in rows],
            photos=[self.photos[row] for row in rows],
        )


def read_parallel(
    source: Path | None, targets: Sequence[Path], photos: Path | None, tokenized: bool
) -> Split:
    files = read_aligned(filter(None, (source, *targets, photos)))
    blank = [""] * len(files[targets[0]])
    return Split(
        origin=str(source or targets[0]),
        sources=files[source] if source else blank,
        targets=[list(row) for row in zip(*(files[path] for path in targets), strict=True)],
        photos=[photo_name(line) for line in files[photos]] if photos else blank,
        tokenized=tokenized,
        cased=[line for path in targets for line in files[path]],
    )
