"""Photos in, captions out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch

from gmnmt.batch import Graph
from gmnmt.constants import END
from gmnmt.errors import InputError
from gmnmt.inference.engine import Engine
from gmnmt.inference.viewer import Viewer
from gmnmt.vision.photos import Photo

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
        if isinstance(images, str) or not isinstance(images, Sequence):
            raise InputError("images must be a list of paths or Pillow images")
        rules = self.engine.rules(beam=beam, temperature=temperature)
        codec = self.engine.model.codec
        generator = torch.Generator().manual_seed(seed % 2**63)
        for start in range(0, len(images), _PHOTOS_A_BATCH):
            sights = self.viewer.look_at_all(images[start : start + _PHOTOS_A_BATCH])
            graphs = [Graph(np.array([END]), sight.nodes()) for sight in sights]
            for best, *_ in self.engine.search(graphs, rules, generator):
                text = codec.ordinary_text(codec.target.decode(best.tokens))
                tokens = codec.target.vocabulary.decode([*best.tokens, END])
                yield Caption(text, tokens, best.log_probs)
