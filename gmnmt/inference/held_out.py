"""A held-out split for a trained model, and what `--set` may change about using it."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gmnmt import plugins
from gmnmt.config import Config
from gmnmt.config.data import DataConfig
from gmnmt.config_files import read_request
from gmnmt.corpus.dataset import Dataset, features_from
from gmnmt.corpus.prepare import prepare
from gmnmt.corpus.reading import DATA_FOLDER
from gmnmt.errors import InputError
from gmnmt.inference.engine import Engine
from gmnmt.runs.folder import RunFolder
from gmnmt.runs.model import Model
from gmnmt.runs.unused_settings import refuse_unused
from gmnmt.text.kinds import name_of

_FOR_TRAINING = ("data.extra", "data.source", "data.target")

log = logging.getLogger(__name__)


def apply_changes(
    engine: Engine, changes: Mapping[str, Any], has_split: bool
) -> tuple[Engine, dict[str, Any]]:
    """An engine with the `search.` settings among these, and the rest, which name other data."""
    search = {k.removeprefix("search."): v for k, v in changes.items() if k.startswith("search.")}
    rest = {key: value for key, value in changes.items() if not key.startswith("search.")}
    for key in rest:
        if not key.startswith(("data.", "vision.")) or key in _FOR_TRAINING:
            raise InputError(
                f"{key} has no effect on a trained model: set search., data. or vision."
            )
        if not has_split:
            raise InputError(f"{key} has no effect without --split")
    if search.keys() & {"nbest", "temperature"}:
        raise InputError("n-best lists and sampling are asked for by --nbest and --temperature")
    rules = (engine := engine.searching(**search)).model.spec.search
    if rules.min_ratio is None or rules.max_ratio is None:
        raise InputError("search.min_ratio and search.max_ratio are learnt only in training")
    return engine, rest


def open_split(
    model: Model,
    folder: Path | None,
    split: str,
    changes: Mapping[str, Any] | None = None,
    data_folder: Path = DATA_FOLDER,
) -> Dataset:
    """From the data that the run in `folder` trained with, or from what `changes` name."""
    spec, (source, target) = model.spec, model.tokenizer.languages
    record = run.record() if folder and (run := RunFolder(folder)).has_record else None
    data = DataConfig(source=source, target=target)
    config = record.config if record else Config(data=data)
    # The model's own, which the user has allowed. A record may name anything.
    own = spec.model if spec.feature_size else spec.model.replace(encoder="text", options={})
    config = config.replace(model=own, vision=spec.vision)
    if record and not changes:
        if not (prepared := record.prepared([name_of(model.tokenizer)])):
            raise InputError(
                f"the run's data in {record.data['prepared']} has gone or changed: repeat its "
                "train command, which restores the data and keeps the model"
            )
        prepared.rows(split)  # Refuses an unknown split, and names the others.
        log.info("%s", prepared.describe(split))
    else:
        request = read_request(config, changes or {})
        refuse_unused([request])
        config = request.config
        plugins.require_allowed(
            config.data.reader, folder, [(changes or {}).get("data.reader", "")]
        )
        prepared = prepare(config, data_folder, model.tokenizer, only=split)
    if prepared.tokenizer != model.tokenizer:
        raise InputError(f"{prepared.folder} has other subwords than the model")
    if prepared.store:
        model.require_features(features_from(prepared.store, config), prepared.store.width)
    return Dataset(prepared, split, config)
