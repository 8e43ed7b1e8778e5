"""Phrases and boxes for a corpus: its own, or else Entities', or else the detector's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gmnmt.config import Config
from gmnmt.corpus.caches import current_store, fill
from gmnmt.corpus.reading import Corpus
from gmnmt.errors import InputError
from gmnmt.files import digest
from gmnmt.graph import Example, Phrase
from gmnmt.hardware import choose_device
from gmnmt.vision import detector
from gmnmt.vision.entities import Entities
from gmnmt.vision.photos import open_photo
from gmnmt.vision.phrases import noun_phrases

if TYPE_CHECKING:
    from PIL.Image import Image


def ground(corpus: Corpus, entities: Entities | None, config: Config, data_folder: Path) -> Corpus:
    """Give phrases to each example that has a photo and none as yet."""
    examples = (example for split in corpus.parts for example in split.examples)
    wanted = dict.fromkeys((e.source, e.photo) for e in examples if e.photo and e.phrases is None)
    most, found, undetected = config.vision.boxes_per_phrase, {}, []
    for source, photo in wanted:
        if entities and photo in entities:
            phrases = entities.phrases(photo, source)
            found[source, photo] = [p._replace(boxes=p.boxes[:most]) for p in phrases]
        elif config.data.source == "en":
            undetected.append(Example(source, (), photo, noun_phrases(source)))
        else:
            raise InputError(
                "boxes can be found only for an English source: give them in a table, or "
                "train with model.encoder=gated-fusion or without photos"
            )
    if undetected:
        keys = [(example.source, example.photo) for example in undetected]
        found.update(zip(keys, _detect(undetected, corpus, config, data_folder), strict=True))
    return corpus.changed(
        lambda e: e._replace(phrases=found.get((e.source, e.photo))) if e.phrases is None else e
    )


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

    store = current_store(data_folder / "detections" / digest(maker), sample)
    missing: dict[str, dict[str, str]] = defaultdict(dict)
    for example in examples:
        for key, query in queries(example):
            if key not in store:
                missing[example.photo][key] = query

    def detect_all(photos: Sequence[str]) -> Iterator[np.ndarray]:
        for photo in photos:
            yield from detect(open_photo(corpus.paths[photo]), [*missing[photo].values()])

    fill(store, missing, detect_all, "Detecting", maker)
    for example in examples:
        found = [store[key] for key, _ in queries(example)]
        yield detector.with_boxes(example.phrases or (), found, config.vision)
