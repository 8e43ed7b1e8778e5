"""Phrases and boxes for a corpus: its own, or else Entities', or else the detector's."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gmnmt.config import Config
from gmnmt.corpus.caches import current_store
from gmnmt.corpus.reading import Corpus
from gmnmt.errors import InputError
from gmnmt.files import digest
from gmnmt.graph import Example, Phrase
from gmnmt.hardware import choose_device
from gmnmt.progress import progress_bar
from gmnmt.vision import detector
from gmnmt.vision.entities import Entities
from gmnmt.vision.photos import open_photo
from gmnmt.vision.phrases import noun_phrases

if TYPE_CHECKING:
    from PIL.Image import Image


def ground(corpus: Corpus, entities: Entities | None, config: Config, data_folder: Path) -> None:
    """Give phrases to each example that has a photo and none as yet."""
    most, undetected = config.vision.boxes_per_phrase, []
    for examples in (split.examples for split in corpus.parts):
        for row, example in enumerate(examples):
            if not example.photo or example.phrases is not None:
                continue
            if entities and example.photo in entities:
                phrases = entities.phrases(example.photo, example.source)
                phrases = [phrase._replace(boxes=phrase.boxes[:most]) for phrase in phrases]
            elif config.data.source == "en":
                phrases = noun_phrases(example.source)
                undetected.append((examples, row))
            else:
                raise InputError(
                    "boxes can be found only for an English source: give them in a table, or "
                    "train with model.encoder=gated-fusion or without photos"
                )
            examples[row] = example._replace(phrases=phrases)
    if not undetected:
        return
    found = _detect([examples[row] for examples, row in undetected], corpus, config, data_folder)
    for (examples, row), phrases in zip(undetected, found, strict=True):
        examples[row] = examples[row]._replace(phrases=phrases)


def _detect(
    examples: list[Example], corpus: Corpus, config: Config, data_folder: Path
) -> Iterator[list[Phrase]]:
    """Each example's phrases with the detector's boxes. Each photo is encoded at most once."""

    def queries(example: Example) -> list[tuple[str, str]]:
        asked = detector.queries(example.source, example.phrases or ())
        return [(f"{corpus.photo_ids[example.photo]} {query}", query) for query in asked]

    maker = detector.made_by(config.vision)
    model = cache(lambda: detector.Detector(config.vision, choose_device(config.train.device)))

    def detect(photo: Image, texts: list[str]) -> list[np.ndarray]:
        return model().find(model().see(photo), texts)

    def sample(photo: Image) -> np.ndarray:
        return detect(photo, ["a red ball"])[0][0]

    with current_store(data_folder / "detections" / digest(maker), sample) as store:
        missing: dict[str, dict[str, str]] = defaultdict(dict)
        for example in examples:
            for key, query in queries(example):
                if key not in store:
                    missing[example.photo][key] = query
        if missing:
            with progress_bar("Detecting", "photos", len(missing)) as bar:
                for photo, asked in missing.items():
                    found = detect(open_photo(corpus.paths[photo]), [*asked.values()])
                    store.add(dict(zip(asked, found, strict=True)), maker)
                    bar.update()
    for example in examples:
        found = [store[key] for key, _ in queries(example)]
        yield detector.with_boxes(example.phrases or (), found, config.vision)
