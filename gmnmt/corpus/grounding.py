"""Phrases and boxes for a corpus: Entities' where it has the photo, otherwise the detector's."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from gmnmt.config import Config
from gmnmt.corpus.examples import Sentence
from gmnmt.errors import InputError
from gmnmt.files import digest
from gmnmt.hardware import choose_device
from gmnmt.progress import progress_bar
from gmnmt.vision import detector
from gmnmt.vision.entities import Entities
from gmnmt.vision.photos import open_photo
from gmnmt.vision.phrases import noun_phrases
from gmnmt.vision.store import FeatureStore


def ground(
    sentences: Iterable[Sentence],
    paths: dict[str, Path],
    entities: Entities | None,
    config: Config,
    data_folder: Path,
) -> None:
    """Set the phrases of each sentence that has a photo."""
    if config.data.source != "en":
        raise InputError(
            "boxes can be found only for an English source: train without photos, or with "
            "model.encoder=gated-fusion"
        )
    photographed = [sentence for sentence in sentences if sentence.photo]
    rest = []
    for sentence in photographed:
        if entities and sentence.photo in entities:
            sentence.phrases = [
                phrase._replace(boxes=phrase.boxes[: config.vision.boxes_per_phrase])
                for phrase in entities.phrases(sentence.photo, sentence.source)
            ]
        else:
            sentence.phrases = noun_phrases(sentence.source)
            rest.append(sentence)
    if rest:
        _detect(rest, paths, config, data_folder)


def _detect(
    sentences: list[Sentence],
    paths: dict[str, Path],
    config: Config,
    data_folder: Path,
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
            model = detector.Detector(config.vision, choose_device(config.train.device))
            with progress_bar("Detecting", "photos", len(missing)) as bar:
                for photo, queries in missing.items():
                    found = model.find(model.see(open_photo(paths[photo])), list(queries.values()))
                    store.add(dict(zip(queries, found, strict=True)), maker)
                    bar.update()
    for sentence in sentences:
        asked = detector.queries(sentence.source, sentence.phrases)
        found = [store[f"{sentence.photo_id} {query}"] for query in asked]
        sentence.phrases = detector.with_boxes(sentence.phrases, found, config.vision)
