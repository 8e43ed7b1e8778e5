"""Ordinary text and photos in, translations out."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from gmnmt.constants import MAX_SENTENCE_SUBWORDS
from gmnmt.errors import InputError, LineError
from gmnmt.graph import Graph
from gmnmt.inference.engine import Engine
from gmnmt.inference.lines import checked, read_graphs
from gmnmt.inference.loading import SearchPrecision
from gmnmt.inference.translation import Translation, report_warnings
from gmnmt.inference.viewer import Viewer
from gmnmt.text.pretrained import beside
from gmnmt.text.tokenized import for_text
from gmnmt.text.tokenizer import Tokenizer
from gmnmt.vision.photos import Photo
from gmnmt.vision.phrases import GivenBoxes

type Photos = Sequence[Photo | None] | None
type Phrases = Sequence[GivenBoxes | None] | None


def _require_one_each(count: int, **lists: object) -> None:
    for name, items in lists.items():
        if items is not None and (
            isinstance(items, str | bytes) or not isinstance(items, Sequence)
        ):
            raise InputError(f"{name} must be a list, with an item for each sentence")
        if isinstance(items, Sequence) and len(items) != count:
            raise InputError(f"there are {count:,} sentences, but {len(items):,} {name}")


class Translator:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.viewer = engine, Viewer(engine)

    @classmethod
    def load(
        cls,
        *folders: str | Path,
        device: str = "auto",
        precision: SearchPrecision = None,
        batch_size: int | None = None,
        to: str | None = None,
        gender: bool = True,
    ) -> Self:
        """Load a model folder, "small", several as an ensemble, or with none the packaged model.

        Without `gender`, a person's looks are not used to choose between Lehrer and Lehrerin.
        """
        engine = Engine.load(folders, "translation", device, precision, batch_size).into(to)
        return cls(engine if gender else engine.searching(gender=False))

    def translate(
        self,
        sentences: Sequence[str],
        images: Photos = None,
        *,
        phrases: Phrases = None,
        beam: int | None = None,
        tokenized: bool = False,
    ) -> list[str]:
        """A translation for each sentence. An image is a path, a Pillow image or None."""
        found = self.details(sentences, images, phrases=phrases, beam=beam, tokenized=tokenized)
        return [translation.text for translation in found]

    def details(
        self,
        sentences: Sequence[str],
        images: Photos = None,
        *,
        phrases: Phrases = None,
        beam: int | None = None,
        nbest: int = 1,
        tokenized: bool = False,
        first_line: int = 1,
    ) -> list[Translation]:
        """As `translate`, with n-best lists, scores and graphs."""
        rules = self.engine.rules(beam=beam, nbest=nbest)
        graphs, fault = self._read(sentences, images, phrases, tokenized, first_line)
        found = self.engine.translate(graphs, rules, tokenized)
        report_warnings(found, first_line)
        if fault:
            error = LineError(str(fault))
            error.finished = found
            raise error from fault
        return found

    def score(
        self,
        sentences: Sequence[str],
        translations: Sequence[str],
        images: Photos = None,
        *,
        tokenized: bool = False,
    ) -> list[float]:
        """The mean log-probability of the tokens of each given translation."""
        _require_one_each(len(sentences), translations=translations)
        graphs, fault = self._read(sentences, images, None, tokenized)
        if fault:
            raise fault
        targets = []
        for number, (graph, text) in enumerate(zip(graphs, translations, strict=True), 1):
            encode = beside(self._tokenizers[tokenized], graph.text).encode_target
            targets.append(np.array(encode(checked(text, number)), np.int64))
            if max(graph.subwords, len(targets[-1])) > MAX_SENTENCE_SUBWORDS:
                raise InputError(
                    f"line {number}, or its translation, is over the limit of "
                    f"{MAX_SENTENCE_SUBWORDS} subwords"
                )
        totals = [float(row.sum()) for row in self.engine.log_probs(graphs, targets)]
        if (spec := self.engine.model.spec).model.hints:
            mixed = self.engine.hinting(spec.search).mixed
            totals = [*map(mixed, graphs, targets, totals, strict=True)]
        return [float(total / (len(ids) + 1)) for total, ids in zip(totals, targets, strict=True)]

    @cached_property
    def _tokenizers(self) -> dict[bool, Tokenizer]:
        return {form: for_text(self.engine.model.tokenizer, form) for form in (False, True)}

    def _read(
        self,
        sentences: Sequence[str],
        images: Photos,
        phrases: Phrases,
        tokenized: bool,
        first_line: int = 1,
    ) -> tuple[list[Graph], InputError | None]:
        if isinstance(sentences, str):
            raise InputError("sentences must be a list of strings, not one string")
        lines = list(sentences)
        _require_one_each(len(lines), images=images, phrases=phrases)
        none, tokenizer = [None] * len(lines), self._tokenizers[tokenized]
        return read_graphs(
            lines, images or none, phrases or none, tokenizer, self.viewer, first_line
        )
