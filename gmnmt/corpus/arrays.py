"""Importing photo features that come as one `.npy` a split, in the photo list's order."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gmnmt.corpus.prepared import feature_key
from gmnmt.errors import InputError
from gmnmt.files import digest, file_digest, new_folder, read_aligned
from gmnmt.vision.photos import photo_name
from gmnmt.vision.store import FeatureStore

_BYTES_A_WRITE = 2**25


def _open(path: Path) -> np.ndarray:
    """[photos, patches, features], where a pooled feature counts as one patch."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, SyntaxError) as error:
        raise InputError(f"{path} is not a .npy array of numbers: {error}") from error
    if array.dtype.kind not in "iuf" or array.ndim not in (2, 3, 4) or not array.size:
        raise InputError(f"{path} holds {array.dtype} of shape {array.shape}, not photo features")
    if array.ndim == 4 and array.shape[2] == array.shape[3]:
        return array.reshape(*array.shape[:2], -1).transpose(0, 2, 1)
    return array.reshape(len(array), -1, array.shape[-1])


def import_arrays(pairs: Sequence[tuple[Path, Path]], output: Path) -> None:
    """Each pair is a `.npy` file and its photo list."""
    opened = []
    for path, photo_list in pairs:
        array, names = _open(path), read_aligned([photo_list])[photo_list]
        if len(array) != len(names):
            raise InputError(f"{path} has {len(array):,} rows, but {photo_list} has {len(names):,}")
        opened.append((array, [photo_name(name) for name in names]))
    if len({array.shape[1:] for array, _ in opened}) > 1:
        shapes = ", ".join(
            f"{p} {a.shape[1:]}" for (p, _), (a, _) in zip(pairs, opened, strict=True)
        )
        raise InputError(f"the files differ in (patches, features) a photo: {shapes}")
    maker = {"imported": digest([file_digest(path) for pair in pairs for path in pair])}
    with new_folder(output) as scratch:
        store = FeatureStore(scratch)
        for array, names in opened:
            count = max(1, _BYTES_A_WRITE // array[0].nbytes)
            for start in range(0, len(names), count):
                entries = {}
                for name, patches in zip(names[start : start + count], array[start:], strict=False):
                    entries[feature_key(name, "photo")] = patches.mean(0, np.float32, keepdims=True)
                    if len(patches) > 1:
                        entries[feature_key(name, "grid")] = patches
                store.add(entries, maker)
