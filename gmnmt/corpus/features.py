"""Filling the feature store with what a corpus needs and it lacks."""

from collections import defaultdict
from pathlib import Path

from gmnmt.config import Config, View
from gmnmt.corpus.prepared import Example, Prepared
from gmnmt.files import digest
from gmnmt.hardware import choose_device
from gmnmt.progress import progress_bar
from gmnmt.vision.extractor import Extractor, made_by
from gmnmt.vision.photos import open_photo
from gmnmt.vision.phrases import all_boxes
from gmnmt.vision.store import FeatureStore

_PHOTOS_A_BATCH = 8


def extract_features(
    prepared: Prepared, paths: dict[str, Path], view: View, config: Config, data_folder: Path
) -> FeatureStore:
    vision, maker = config.vision, made_by(config.vision)
    store = FeatureStore(data_folder / "features" / digest(maker))
    views: tuple[View, ...] = ("photo", view)
    with store.writing():
        missing: dict[Path, dict[str, tuple[View, Example]]] = defaultdict(dict)
        for split in prepared.coverage:
            for example in prepared.examples(split):
                for wanted in views:
                    if (key := example.key(wanted, vision.grid)) and key not in store:
                        missing[paths[example.photo]][key] = (wanted, example)
        if not missing:
            return store
        extractor, photos = Extractor(vision, choose_device(config.train.device)), list(missing)
        with progress_bar("Features", "photos", len(photos)) as bar:
            for start in range(0, len(photos), _PHOTOS_A_BATCH):
                batch = photos[start : start + _PHOTOS_A_BATCH]
                seen = extractor([open_photo(path) for path in batch])
                entries = {
                    key: features.nodes(wanted, all_boxes(example.phrases), vision.grid)
                    for path, features in zip(batch, seen, strict=True)
                    for key, (wanted, example) in missing[path].items()
                }
                store.add(entries, maker, revision=extractor.revision)
                bar.update(len(batch))
    return store
