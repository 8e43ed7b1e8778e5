"""What adding a position does to the similarity of two words."""

import os
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gmnmt.analysis.plots import plot_positions
from gmnmt.errors import InputError, import_extra
from gmnmt.files import read_text
from gmnmt.models.layers import add_positions, sinusoids
from gmnmt.runs.built_in import find_model
from gmnmt.runs.model import Model
from gmnmt.text.cleaning import clean

_SIZE, _WINDOW = 512, 5
_PLOTTED_POSITIONS = 100
_WORD = re.compile(r"\w+(?:['-]\w+)*")


class Placed(NamedTuple):
    word: str
    position: int

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := re.fullmatch(r"(.+)@([0-9]{1,6})", clean(text).lower())):
            raise InputError(f"'{text}' is not WORD@POSITION, such as black@2 (at most 999999)")
        return cls(match[1], int(match[2]))


def sentences_of(file_or_text: str) -> list[list[str]]:
    """Lowercased words, a list for each sentence. An argument without a space names a file."""
    # Path.is_file would raise on a text that is too long to be a file's name.
    is_file = " " not in file_or_text or os.path.isfile(file_or_text)  # noqa: PTH113
    text = read_text(Path(file_or_text)) if is_file else file_or_text
    parts = re.split(r"[.!?]+(?:\s|$)|\n", text)
    return [words for part in parts if (words := _WORD.findall(clean(part).lower()))]


def skip_gram_vectors(sentences: list[list[str]], words: Sequence[str], seed: int) -> Tensor:
    for word in words:
        if not any(word in sentence for sentence in sentences):
            raise InputError(f"the word '{word}' is not in the text")
    # One worker and a fixed hash, since gensim repeats its result only then.
    trained = import_extra("gensim.models", "positions").Word2Vec(
        sentences,
        vector_size=_SIZE,
        window=_WINDOW,
        min_count=1,
        sg=1,
        seed=seed % 2**32,
        workers=1,
        hashfxn=lambda text: zlib.crc32(text.encode()),
    )
    return torch.from_numpy(np.stack([trained.wv[word] for word in words]))


def model_vectors(folder: Path, words: Sequence[str]) -> Tensor:
    """A translator's source embeddings; for a word of several subwords, their mean."""
    model, vectors = Model.load(find_model(folder)), []
    if model.spec.model.task != "translation":
        raise InputError(f"{folder} is a captioner, which has no positional encoding")
    if model.spec.model.pretrained:
        raise InputError(f"{folder} is a pretrained model, which encodes positions in its own way")
    for word in words:
        ids = [token.id for token in model.tokenizer.encode(word)]
        if not ids or any(map(model.tokenizer.is_stand_in, ids)):
            raise InputError(f"the word '{word}' has characters that the model has no subword for")
        vectors.append(model.network.source_embedding[ids].mean(0))
    return torch.stack(vectors)


@dataclass(frozen=True)
class Study:
    vectors: Tensor  # [2, size]
    tutorial: bool = False  # The popular tutorial's exponent is twice the Transformer's.

    def _waves(self, positions: Sequence[int]) -> Tensor:
        return sinusoids(torch.tensor(positions), self.vectors.shape[1], 2 if self.tutorial else 1)

    def similarities(self, first: int, second: int) -> dict[str, float]:
        words, waves = self.vectors.double(), self._waves([first, second]).double()
        pairs = {"word": words, "position": waves, "encoded": add_positions(words, waves)}
        return {
            name: round(F.cosine_similarity(pair[0], pair[1], dim=0).item(), 7)
            for name, pair in pairs.items()
        }

    def plot(self, first: Placed, second: Placed, path: Path) -> None:
        distances = range(_PLOTTED_POSITIONS)
        rows = [self.similarities(first.position, first.position + step) for step in distances]
        curves = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        title = f"{first.word} at {first.position}, and {second.word} further on"
        plot_positions(self._waves(distances).numpy(), curves, title, path)
