"""Stores of what the vision models computed, which takes too long to redo for every edit."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gmnmt.files import code_digest, read_json, write_json
from gmnmt.vision.photos import open_photo
from gmnmt.vision.store import FeatureStore

if TYPE_CHECKING:
    from PIL.Image import Image

# Machines with and without bfloat16 differ by less than this share.
_TOLERANCE = 0.04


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


@contextmanager
def current_store(folder: Path, compute: Callable[[Image], np.ndarray]) -> Iterator[FeatureStore]:
    """A store to write to. After an edit that changes what one picture gives, it is another."""
    for number in count(1):
        store = FeatureStore(folder.with_name(f"{folder.name}-{number}") if number > 1 else folder)
        with store.writing():
            if _still_holds(store.folder, compute):
                yield store
                return
