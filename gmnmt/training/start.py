"""The model that a run starts with: a new one, or a trained one to fine-tune."""

from pathlib import Path

import torch

from gmnmt.checkpoint import SHIPPED, Model, ModelSpec, build_network, set_weights, weights_of
from gmnmt.config import Config
from gmnmt.corpus.dataset import features_from
from gmnmt.corpus.prepare import prepare
from gmnmt.corpus.prepared import Prepared
from gmnmt.errors import InputError
from gmnmt.hardware import tune_process


def start_folder(config: Config) -> Path | None:
    return SHIPPED if config.train.start_from == Path("shipped") else config.train.start_from


def starting_point(config: Config) -> tuple[Config, Model | None]:
    """A run that starts from a trained model takes its shape and its extractor."""
    if not (folder := start_folder(config)):
        return config, None
    start = Model.load(folder)
    if (config.data.source, config.data.target) != start.codec.languages:
        source, target = start.codec.languages
        raise InputError(
            f"{config.train.start_from} needs data.source={source} data.target={target}"
        )
    dropouts = {key: getattr(config.model, key) for key in ("dropout", "attention_dropout")}
    shape = start.spec.model.replace(**dropouts)
    vision = start.spec.vision if start.spec.feature_size else config.vision
    return config.replace(model=shape, vision=vision), start


def new_model(config: Config, prepared: Prepared, start: Model | None = None) -> Model:
    store = prepared.store
    spec = ModelSpec(
        model=config.model,
        search=config.search,
        vision=config.vision,
        feature_size=store.width if store else None,
        features_from=features_from(store, config) if store else {},
    )
    if start:
        if start.codec != prepared.codec:
            raise InputError("the imported data has other subwords than train.start_from")
        if store:
            start.require_features(spec.features_from, store.width)
        spec = start.spec.replace(model=config.model, search=config.search)
    torch.manual_seed(config.seed)
    model = Model(spec, prepared.codec, build_network(spec, prepared.codec))
    if start:
        set_weights(model.network, weights_of(start.network), config.train.start_from)
    return model


def prepare_run(config: Config, data_folder: Path) -> Prepared:
    """The data that `train` will find ready."""
    tune_process()
    config, start = starting_point(config)
    return prepare(config, data_folder, start.codec if start else None)
