"""A split of a corpus, as a trained model needs it."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gmnmt.checkpoint import Model
from gmnmt.config import Config, DataConfig
from gmnmt.config_files import load_config
from gmnmt.corpus import record
from gmnmt.corpus.dataset import Dataset, features_from
from gmnmt.corpus.prepare import DATA_FOLDER, prepare
from gmnmt.errors import InputError

log = logging.getLogger(__name__)


def open_split(
    model: Model,
    folder: Path | None,
    split: str,
    changes: Mapping[str, Any] | None = None,
    data_folder: Path = DATA_FOLDER,
) -> Dataset:
    """From the data that the run in `folder` trained with, or from what `changes` name."""
    spec, (source, target) = model.spec, model.codec.languages
    run = record.Record.read(folder) if folder and (folder / record.FILE).exists() else None
    if run and not changes:
        config, prepared = run.config, run.prepared()
        prepared.examples(split)  # Refuses an unknown split, and names the others.
        log.info("%s", prepared.describe(split))
    else:
        data = DataConfig(source=source, target=target)
        config = run.config if run else Config(data=data, model=spec.model, vision=spec.vision)
        if not spec.feature_size:
            config = config.replace(model=config.model.replace(encoder="text"))
        config = load_config(config, changes or {})
        prepared = prepare(config, data_folder, model.codec, only=split)
    if prepared.codec != model.codec:
        raise InputError(f"{prepared.folder} has other subwords than the model")
    if prepared.store:
        model.require_features(features_from(prepared.store, config), prepared.store.width)
    return Dataset(prepared, split, config)
