"""Ordinary text and photos in, translations out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from gmnmt.config import Precision
from gmnmt.errors import InputError
from gmnmt.inference.engine import Engine
from gmnmt.inference.sentences import GivenBoxes, Sentence, add_photos, read_line
from gmnmt.inference.viewer import Viewer
from gmnmt.search import Hypothesis
from gmnmt.vision.photos import Photo

Photos = Sequence["Photo | None"] | None
Phrases = Sequence[GivenBoxes | None] | None


class Candidate(NamedTuple):
    text: str
    score: float


@dataclass(frozen=True)
class Translation:
    nbest: list[Candidate]
    sentences: list[Sentence]  # what the model saw: words, phrases with boxes, and graphs

    @property
    def text(self) -> str:
        return self.nbest[0].text


def _require_one_each(count: int, **lists: object) -> None:
    for name, items in lists.items():
        if items is not None and (isinstance(items, str) or not isinstance(items, Sequence)):
            raise InputError(f"{name} must be a list, with an item for each sentence")
        if isinstance(items, Sequence) and len(items) != count:
            raise InputError(f"there are {count:,} sentences, but {len(items):,} {name}")


class Translator:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.codec, self.viewer = engine, engine.model.codec, Viewer(engine)

    @classmethod
    def load(
        cls,
        *folders: str | Path,
        device: str = "auto",
        precision: Precision = "fp32",
        batch_size: int | None = None,
    ) -> Self:
        """Load a model folder, several as an ensemble, or with none the shipped model."""
        return cls(Engine.load(folders, "translation", device, precision, batch_size))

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
        lines = self._read(sentences, images, phrases, tokenized, first_line, split=True)
        found = iter(self.engine.search([s.graph for line in lines for s in line], rules))
        return [
            Translation(self._join([next(found) for _ in line], nbest, tokenized), line)
            for line in lines
        ]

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
        lines = self._read(sentences, images, None, tokenized, first_line=1, split=False)
        targets = [
            read_line(text, number, self.codec.target, tokenized, split=False)[0].graph.tokens[:-1]
            for number, text in enumerate(translations, 1)
        ]
        log_probs = self.engine.log_probs([line[0].graph for line in lines], targets)
        return [float(row.mean()) for row in log_probs]

    def _read(
        self,
        sentences: Sequence[str],
        images: Photos,
        phrases: Phrases,
        tokenized: bool,
        first_line: int,
        split: bool,
    ) -> list[list[Sentence]]:
        if isinstance(sentences, str):
            raise InputError("sentences must be a list of strings, not one string")
        side = self.codec.source
        lines = [
            read_line(s, n, side, tokenized, split) for n, s in enumerate(sentences, first_line)
        ]
        _require_one_each(len(lines), images=images, phrases=phrases)
        none = [None] * len(lines)
        add_photos(lines, images or none, phrases or none, self.viewer, side.language, first_line)
        return lines

    def _join(self, parts: list[list[Hypothesis]], nbest: int, tokenized: bool) -> list[Candidate]:
        """The best ways to translate a line, given those of each of its sentences."""
        write = " ".join if tokenized else self.codec.ordinary_text
        best = [Candidate("", 0.0)]
        for hypotheses in parts:
            texts = [(write(self.codec.target.decode(h.tokens)), h.score) for h in hypotheses]
            joined = [
                Candidate(f"{before.text} {text}".strip(), before.score + score)
                for before in best
                for text, score in texts
            ]
            best = sorted(joined, key=lambda candidate: -candidate.score)[:nbest]
        return best
