"""Phrases and boxes for a corpus: Entities' where it has the photo, otherwise the detector's."""

from collections import defaultdict
from pathlib import Path

import torch

from gmnmt.config import Config
from gmnmt.corpus.examples import Sentence
from gmnmt.errors import InputError
from gmnmt.files import digest
from gmnmt.graph import detector
from gmnmt.graph.entities import Entities
from gmnmt.graph.photos import open_photo
from gmnmt.graph.phrases import noun_phrases
from gmnmt.graph.store import FeatureStore
from gmnmt.progress import progress_bar


def ground(
    sentences: list[Sentence],
    paths: dict[str, Path],
    entities: Entities | None,
    config: Config,
    data_folder: Path,
    device: torch.device,
) -> dict[str, int]:
    """Set the phrases of each sentence that has a photo, and count them by their origin."""
    if config.data.source != "en":
        raise InputError(
            "boxes can be found only for an English source: train without photos, or with "
            "model.encoder=gated-fusion"
        )
    photographed = [sentence for sentence in sentences if sentence.photo]
    rest = []
    for sentence in photographed:
        if entities and sentence.photo in entities:
            sentence.phrases = entities.phrases(sentence.photo, sentence.source)
        else:
            sentence.phrases = noun_phrases(sentence.source)
            rest.append(sentence)
    if rest:
        detect(rest, paths, config, data_folder, device)
    return {"entities": len(photographed) - len(rest), "detector": len(rest)}


def detect(
    sentences: list[Sentence],
    paths: dict[str, Path],
    config: Config,
    data_folder: Path,
    device: torch.device,
) -> None:
    """Give the sentences' phrases the detector's boxes. Each photo is encoded at most once."""
    maker = detector.made_by(config.vision)
    store = FeatureStore(data_folder / "detections" / digest(maker))
    with store.writing():
        missing: dict[str, dict[str, str]] = defaultdict(dict)
        for sentence in sentences:
            for query in detector.queries(sentence.source, sentence.phrases):
                if (key := f"{sentence.photo_id} {query}") not in store:
                    missing[sentence.photo][key] = query
        if missing:
            model = detector.Detector(config.vision, device)
            with progress_bar("Detecting", "photos", len(missing)) as bar:
                for photo, queries in missing.items():
                    found = model.find(model.see(open_photo(paths[photo])), list(queries.values()))
                    store.add(dict(zip(queries, found, strict=True)), maker)
                    bar.update()
    for sentence in sentences:
        asked = detector.queries(sentence.source, sentence.phrases)
        found = [store[f"{sentence.photo_id} {query}"] for query in asked]
        sentence.phrases = detector.with_boxes(sentence.phrases, found, config.vision)
