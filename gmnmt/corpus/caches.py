"""Stores of what the vision models computed, which takes too long to redo for every edit."""

import io
import random
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import batched, chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gmnmt.files import code_digest, read_json, write_json
from gmnmt.progress import progress_bar
from gmnmt.vision.photos import open_photo
from gmnmt.vision.store import FeatureStore

if TYPE_CHECKING:
    from PIL.Image import Image

# Machines with and without bfloat16 differ by less than this share.
_TOLERANCE = 0.04
_PHOTOS_A_BATCH = 8


def _test_picture() -> Image:
    from PIL import Image, ImageDraw

    image, file = Image.radial_gradient("L").resize((320, 200)).convert("RGB"), io.BytesIO()
    ImageDraw.Draw(image).ellipse((30, 60, 130, 160), fill="red")
    image.save(file, "PNG")
    return open_photo(file.getvalue())


def _still_holds(folder: Path, compute: Callable[[Image], np.ndarray]) -> bool:
    path, code = folder / "sample.json", code_digest("vision", "hub.py")
    then = read_json(path) if path.exists() else None
    if then and then["code"] == code:
        return True
    now = compute(_test_picture()).astype(float).ravel()
    old = np.array(then["sample"]) if then else now
    if old.shape != now.shape or np.linalg.norm(old - now) > _TOLERANCE * np.linalg.norm(old):
        return False
    write_json(path, {"code": code, "sample": old.round(4).tolist()}, indent=None)
    return True


def current_store(folder: Path, compute: Callable[[Image], np.ndarray]) -> FeatureStore:
    """After an edit that changes what one picture gives, it is another."""

    def fits(store: FeatureStore) -> bool:
        with store.writing():
            return _still_holds(store.folder, compute)

    others = (folder.with_name(f"{folder.name}-{number}") for number in count(2))
    return next(filter(fits, map(FeatureStore, chain([folder], others))))


def fill[P](
    store: FeatureStore,
    missing: Mapping[P, Collection[str]],
    compute: Callable[[Sequence[P]], Iterable[np.ndarray]],
    description: str,
    maker: dict[str, Any],
    revision: str | None = None,
) -> None:
    """`missing` has each photo's keys, and `compute` gives some photos' arrays in that order.

    Processes share the work: one that finds itself repeating another's goes on in a random order.
    """
    if not (waiting := [*batched(missing, _PHOTOS_A_BATCH, strict=False)][::-1]):
        return
    with progress_bar(description, "photos", len(missing)) as bar:
        while waiting:
            photos = waiting.pop()
            keys = [key for photo in photos for key in missing[photo]]
            if not all(key in store for key in keys):
                found = dict(zip(keys, compute(photos), strict=True))
                with store.writing():
                    if new := {key: rows for key, rows in found.items() if key not in store}:
                        store.add(new, store.made_by or maker, revision)
                    else:
                        random.SystemRandom().shuffle(waiting)
            bar.update(len(photos))
