"""Scoring given translations, as contrastive sets such as CoMMuTE ask."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gmnmt.errors import InputError
from gmnmt.files import read_aligned
from gmnmt.inference.streaming import Inputs
from gmnmt.inference.translator import Translator


def contrast(
    translator: Translator, inputs: Inputs, translations: Sequence[Path], tokenized: bool
) -> dict[str, Any]:
    """Each translation's perplexity; and with rivals, how often the first file's is the lowest."""
    files = read_aligned([inputs.text, *translations])
    lines, photos, _ = inputs.read()
    sentences = list(lines)[: len(files[inputs.text])]
    if not sentences:
        raise InputError(f"{inputs.text} is empty")
    scores = np.array(
        [
            translator.score(sentences, files[path], photos or None, tokenized=tokenized)
            for path in translations
        ]
    )
    report: dict[str, Any] = {
        "perplexities": [[round(math.exp(-score), 3) for score in row] for row in scores.T]
    }
    if len(scores) > 1:
        report["accuracy"] = round(100 * float((scores[0] > scores[1:].max(0)).mean()), 1)
    return report
