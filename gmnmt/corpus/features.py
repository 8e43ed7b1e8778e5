"""Filling the feature store with what a corpus needs and it lacks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from gmnmt import hub
from gmnmt.config import Config, View
from gmnmt.corpus.caches import current_store, fill
from gmnmt.corpus.prepared import Prepared
from gmnmt.files import digest
from gmnmt.graph import Box
from gmnmt.hardware import choose_device
from gmnmt.vision.extractor import Extractor, made_by, same_features
from gmnmt.vision.photos import open_photo
from gmnmt.vision.store import FeatureStore

if TYPE_CHECKING:
    from PIL.Image import Image


def _folder(root: Path, maker: dict[str, Any], revision: str | None) -> Path:
    """Each revision has a store of its own. Version 0.1 had one a name, of whichever came first."""
    unpinned = {**maker, "extractor": maker["extractor"].partition("@")[0]}
    first = root / digest(unpinned)
    fits = FeatureStore(first).revision == revision and same_features(unpinned, maker)
    return first if fits else root / digest(maker, revision)


def extract_features(
    prepared: Prepared, paths: dict[str, Path], view: View, config: Config, data_folder: Path
) -> FeatureStore:
    vision = config.vision
    maker, revision = made_by(vision), hub.commit_of(vision.extractor)
    extractor = cache(lambda: Extractor(vision, choose_device(config.train.device)))

    def sample(photo: Image) -> np.ndarray:
        [seen] = extractor()([photo])
        return np.concatenate([seen.nodes(v, [(0.1, 0.3, 0.4, 0.8)], 2) for v in get_args(View)])

    store = current_store(_folder(data_folder / "features", maker, revision), sample)
    missing: dict[Path, dict[str, tuple[View, list[Box]]]] = defaultdict(dict)
    views: tuple[View, ...] = ("photo", view)
    for row in (row for split in prepared.coverage for row in prepared.rows(split)):
        for wanted in views:
            if (key := row.key(wanted, vision.grid)) and key not in store:
                missing[paths[row.photo]][key] = (wanted, row.graph.boxes)

    def extract(photos: Sequence[Path]) -> Iterator[np.ndarray]:
        for path, seen in zip(photos, extractor()([*map(open_photo, photos)]), strict=True):
            yield from (seen.nodes(*asked, vision.grid) for asked in missing[path].values())

    fill(store, missing, extract, "Features", maker, revision)
    return store
