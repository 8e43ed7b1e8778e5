"""Filling the feature store with what a corpus needs and it lacks."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from gmnmt import hub
from gmnmt.config import Config, View
from gmnmt.corpus.prepared import Example, Prepared
from gmnmt.files import digest
from gmnmt.hardware import choose_device
from gmnmt.progress import progress_bar
from gmnmt.vision.extractor import Extractor, made_by, same_features
from gmnmt.vision.photos import open_photo
from gmnmt.vision.phrases import all_boxes
from gmnmt.vision.store import FeatureStore

_PHOTOS_A_BATCH = 8


def _open_store(root: Path, maker: dict[str, Any], revision: str | None) -> FeatureStore:
    """Each revision has a store of its own. Version 0.1 had one a name, of whichever came first."""
    unpinned = {**maker, "extractor": maker["extractor"].partition("@")[0]}
    store = FeatureStore(root / digest(unpinned))
    if store.revision == revision and same_features(unpinned, maker):
        return store
    return FeatureStore(root / digest(maker, revision))


def extract_features(
    prepared: Prepared, paths: dict[str, Path], view: View, config: Config, data_folder: Path
) -> FeatureStore:
    vision = config.vision
    maker, revision = made_by(vision), hub.commit_of(vision.extractor)
    store = _open_store(data_folder / "features", maker, revision)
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
                store.add(entries, store.made_by or maker, revision)
                bar.update(len(batch))
    return store
