"""Photos in, captions out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch

from gmnmt.constants import END
from gmnmt.errors import InputError
from gmnmt.graph import Graph
from gmnmt.inference.engine import Engine
from gmnmt.inference.viewer import Viewer
from gmnmt.vision.photos import Photo, open_photo

_PHOTOS_A_BATCH = 8


@dataclass(frozen=True)
class Caption:
    text: str
    tokens: list[str]  # the end token last
    log_probs: list[float]  # untempered, also when sampling


class Captioner:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.viewer = engine, Viewer(engine)

    @classmethod
    def load(cls, folder: str | Path, *more: str | Path, device: str = "auto") -> Self:
        return cls(Engine.load([folder, *more], "captioning", device))

    def caption(
        self,
        images: Sequence[Photo],
        *,
        beam: int | None = None,
        temperature: float | None = None,
        seed: int = 1,
    ) -> list[str]:
        """A caption for each path or Pillow image. With a temperature, it is sampled."""
        captions = self.details(images, beam=beam, temperature=temperature, seed=seed)
        return [caption.text for caption in captions]

    def details(
        self,
        images: Sequence[Photo],
        *,
        beam: int | None = None,
        temperature: float | None = None,
        seed: int = 1,
    ) -> Iterator[Caption]:
        """As `caption`, with each token's log-probability, and yielded as they are made."""
        if isinstance(images, str | bytes) or not isinstance(images, Sequence):
            raise InputError("images must be a list of paths or Pillow images")
        rules = self.engine.rules(beam=beam, temperature=temperature)
        tokenizer, generator = self.engine.model.tokenizer, torch.Generator()
        generator.manual_seed(seed % 2**63)
        for photos in _readable(images):
            graphs = [
                Graph(np.array([END]), sight.nodes()) for sight in self.viewer.look_at_all(photos)
            ]
            for best, *_ in self.engine.search(graphs, rules, generator):
                tokens = [tokenizer.target_tokens[token] for token in (*best.tokens, END)]
                yield Caption(tokenizer.decode(best.tokens), tokens, best.log_probs)


def _readable(images: Sequence[Photo]) -> Iterator[list[Photo]]:
    """Batches of opened photos. Those before a faulty one come out before its error."""
    for start in range(0, len(images), _PHOTOS_A_BATCH):
        opened: list[Photo] = []
        try:
            opened.extend(map(open_photo, images[start : start + _PHOTOS_A_BATCH]))
        except InputError:
            if opened:
                yield opened
            raise
        yield opened
