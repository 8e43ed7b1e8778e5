"""A pretrained model's 8-bit form, made at its first use and kept beside the hub's downloads."""

import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

from gmnmt import hub
from gmnmt.fast.frozen import merge_adapters
from gmnmt.fast.int8 import Int8Model, write_int8
from gmnmt.fast.lowering import WEIGHT_LEVELS
from gmnmt.files import code_digest, digest, file_digest, locked, new_folder
from gmnmt.hardware import release_free_memory
from gmnmt.runs.model import MODEL_FILES, Model, read_parts

_MODELS_KEPT = 4

log = logging.getLogger(__name__)


def _make(folder: Path, cache: Path) -> None:
    model = Model.load(folder)
    log.info("Making the model's 8-bit form, once, in %s", cache)
    merge_adapters(model.network)
    shutil.rmtree(cache, ignore_errors=True)  # A cleaner may have left part of it.
    kept = sorted(filter(Path.is_dir, cache.parent.iterdir()), key=lambda p: -p.stat().st_mtime)
    for old in kept[_MODELS_KEPT - 1 :]:
        shutil.rmtree(old)
    with new_folder(cache) as scratch:
        write_int8(model.network, model.spec.feature_size or 0, scratch)


def load_quantised(folder: Path) -> Model:
    spec, tokenizer = read_parts(folder)
    cache = hub.cache_folder("int8") / digest(
        [file_digest(folder / name) for name in MODEL_FILES],
        hub.identity(str(spec.model.pretrained)),
        code_digest("models", "fast"),
        WEIGHT_LEVELS,
    )

    def read() -> Model:
        lead, size = vars(tokenizer)["lead"], spec.feature_size or 0
        model = Model(spec, tokenizer, Int8Model(cache, spec.model, lead, size))
        with suppress(OSError):  # The cache may be someone else's.
            os.utime(cache)
        return model

    with suppress(FileNotFoundError):
        return read()
    with locked(cache.parent / "lock", wait=True):
        with suppress(FileNotFoundError):  # Another process may have made it meanwhile.
            return read()
        _make(folder, cache)
        release_free_memory()
        return read()
