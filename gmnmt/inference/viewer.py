"""Visual nodes from a raw photo, with the vision models that a model was trained on."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gmnmt.errors import InputError
from gmnmt.graph import Box, Phrase
from gmnmt.inference.engine import Engine
from gmnmt.models.encoders import view_of
from gmnmt.vision.detector import Detector, Seen, queries, with_boxes
from gmnmt.vision.extractor import Extractor, PhotoFeatures, made_by
from gmnmt.vision.photos import Photo, open_photo, photo_key

if TYPE_CHECKING:
    from PIL.Image import Image


class Viewer:
    """Loads each vision model when it is first needed."""

    def __init__(self, engine: Engine) -> None:
        self._model, self._device = engine.model, engine.device
        self.config = engine.model.spec.vision
        self.view = view_of(engine.model.spec.model) if engine.model.spec.feature_size else None
        self._loading = threading.Lock()
        self._last: tuple[Hashable, Sight] | None = None

    @cached_property
    def _extractor(self) -> Extractor:
        if not self.view:
            raise InputError("this model was trained on text alone, and cannot take a photo")
        if "extractor" not in self._model.spec.features_from:
            raise InputError("this model was trained on imported features, so cannot take a photo")
        return Extractor(self.config, self._device)

    @cached_property
    def _detector(self) -> Detector:
        return Detector(self.config, self._device)

    @property
    def detector(self) -> Detector:
        with self._loading:
            return self._detector

    @cached_property
    def _made_by(self) -> dict[str, object]:
        return made_by(self.config)

    def look_at_all(self, photos: Sequence[Photo]) -> list[Sight]:
        with self._loading:
            extractor = self._extractor
        images = [open_photo(photo) for photo in photos]
        features = extractor(images)
        self._model.require_features(self._made_by, len(features[0].whole))
        return [Sight(self, *seen) for seen in zip(images, features, strict=True)]

    def look_at(self, photo: Photo) -> Sight:
        """The last file is remembered, so a stream of sentences about it encodes it once."""
        if not isinstance(photo, str | Path):
            return self.look_at_all([photo])[0]
        key, last = photo_key(photo), self._last  # Read once, as another thread may replace it.
        if last is None or last[0] != key:
            self._last = last = key, self.look_at_all([photo])[0]
        return last[1]


@dataclass(frozen=True)
class Sight:
    """One photo, encoded once for any number of sentences."""

    viewer: Viewer
    image: Image
    features: PhotoFeatures

    @cached_property
    def _seen(self) -> Seen:
        return self.viewer.detector.see(self.image)

    def ground(self, text: str, phrases: Sequence[Phrase]) -> list[Phrase]:
        if not phrases:
            return []
        found = self.viewer.detector.find(self._seen, queries(text, phrases))
        return with_boxes(phrases, found, self.viewer.config)

    def nodes(self, boxes: Sequence[Box] = ()) -> np.ndarray:
        view = self.viewer.view or "photo"
        return self.features.nodes(view, boxes, self.viewer.config.grid)
