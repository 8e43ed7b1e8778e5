"""The model that a run starts with: a new one, or a trained one to fine-tune."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from gmnmt import hub
from gmnmt.config import Config, ModelConfig, VisionConfig
from gmnmt.config_files import Request
from gmnmt.corpus.dataset import Dataset, features_from
from gmnmt.corpus.prepare import prepare
from gmnmt.corpus.prepared import Prepared
from gmnmt.errors import InputError
from gmnmt.hardware import tune_process
from gmnmt.models.encoders import options_of, view_of
from gmnmt.models.graph_encoder import GraphEncoder
from gmnmt.models.layers import Standardise
from gmnmt.runs.built_in import find_model
from gmnmt.runs.model import Model, ModelSpec, build_network
from gmnmt.search import fit_bounds
from gmnmt.text.kinds import name_of
from gmnmt.text.pretrained import PretrainedTokenizer

# The rest of a model's settings decide which weights it has, or what they mean.
_FREE = {"dropout", "attention_dropout", "encoder", "options"}
_VISUAL = ("exchange", "share_modalities", "decoder_reads", "message_size", "message_layers")
_FREE_VISION = ("grid", "detector", "boxes_per_phrase", "box_threshold")
_PHOTOS_TO_FIT = 256

log = logging.getLogger(__name__)


def start_folder(config: Config) -> Path | None:
    return find_model(config.train.start_from) if config.train.start_from else None


def _with_options(model: ModelConfig) -> ModelConfig:
    return model.replace(options=options_of(model))


def _with_base(config: Config) -> Config:
    """With a pretrained model under a name that will mean the same later, and elsewhere."""
    if name := config.model.pretrained:
        name = str(Path(name).resolve()) if Path(name).is_dir() else hub.pinned(name)
    model, text = config.model.replace(pretrained=name), config.text.replace(pretrained=name)
    return config.replace(model=model, text=text)


def starting_point(request: Request, resuming: bool = False) -> tuple[Config, Model | None]:
    """A run that starts from a trained model takes its shape, subwords and extractor."""
    config = request.config
    if not (folder := start_folder(config)):
        return _with_base(config.replace(model=_with_options(config.model))), None
    start = Model.load(folder, trusted=config.plugins)
    if isinstance(start.tokenizer, PretrainedTokenizer):
        spec = start.spec.replace(
            other_targets=[*start.spec.other_targets, start.tokenizer.languages[1]]
        )
        start = replace(start, spec=spec, tokenizer=start.tokenizer.to(config.data.target))
    elif config.model.pretrained:
        raise InputError(f"{config.train.start_from} has no pretrained base: use another config")
    if (config.data.source, config.data.target) != start.tokenizer.languages:
        source, target = start.tokenizer.languages
        raise InputError(
            f"{config.train.start_from} needs data.source={source} data.target={target}"
        )
    own, theirs = config.model, start.spec.model
    model = theirs.replace(**{key: getattr(own, key) for key in _FREE})
    gains_photos = theirs.encoder == "text" and (config.data.images or config.data.features)
    if own.encoder == theirs.encoder or not (request.names_encoder or gains_photos):
        model = model.replace(encoder=theirs.encoder, options=theirs.options | own.options)
    if not start.spec.feature_size:  # The visual side is new, and so its settings are free.
        model = model.replace(**{key: getattr(own, key) for key in _VISUAL})
    vision = config.vision
    if start.spec.feature_size:
        given = [key for key in _FREE_VISION if f"vision.{key}" in request.given]
        vision = start.spec.vision.replace(**{key: getattr(vision, key) for key in given})
    text = config.text.replace(tokenizer=name_of(start.tokenizer), pretrained=model.pretrained)
    taken = config.replace(model=_with_options(model), vision=vision, text=text)
    if not resuming:
        _require_kept(request, taken)
    return taken, start


def _require_kept(request: Request, taken: Config) -> None:
    asked, got = request.config.flat(), taken.flat()
    for key in request.given.keys() & asked.keys() - {"model.options"}:
        # A hub model is the same with its revision named.
        if asked[key] not in (got[key], "auto", str(got[key]).partition("@")[0]):
            raise InputError(
                f"{key} is {asked[key]}, but train.start_from has {got[key]}: leave it out"
            )


def prepare_for(config: Config, start: Model | None, data_folder: Path) -> Prepared:
    """In the subwords of the model that a run starts from, if it has one."""
    return prepare(config, data_folder, start.tokenizer if start else None, extend=True)


def prepare_run(request: Request, data_folder: Path) -> Prepared:
    """The data that a new run would find ready."""
    tune_process()
    config, start = starting_point(request)
    return prepare_for(config, start, data_folder)


def _pinned(config: Config) -> VisionConfig:
    """With the revisions of the vision models, which the hub may replace under the same names."""
    vision = config.vision
    detector = hub.pinned(vision.detector) if view_of(config.model) == "boxes" else vision.detector
    return vision.replace(extractor=hub.pinned(vision.extractor), detector=detector)


def _other_targets(config: Config, start: Model | None) -> list[str]:
    languages = {files.language for files in config.data.extra if files.language}
    return sorted(languages.union(start.spec.other_targets if start else ()) - {config.data.target})


def _fit_to_features(network: nn.Module, dataset: Dataset) -> None:
    if parts := [part for part in network.modules() if isinstance(part, Standardise)]:
        rows = np.flatnonzero([*map(bool, dataset.photo_ids)])
        sample = np.random.default_rng(0).permutation(rows)[:_PHOTOS_TO_FIT].tolist()
        for part in parts if sample else ():
            part.fit(torch.cat([torch.from_numpy(dataset[row].nodes) for row in sample]).float())


def new_model(
    config: Config, prepared: Prepared, start: Model | None = None, resuming: bool = False
) -> Model:
    store, dataset = prepared.store, Dataset(prepared, "train", config)
    spec = ModelSpec(
        model=config.model,
        search=fit_bounds(config.search, dataset.lengths, start.spec.search if start else None),
        vision=_pinned(config) if store and config.data.images else config.vision,
        feature_size=store.width if store else None,
        features_from=features_from(store, config) if store else {},
    )
    if start and config.data.imported and start.tokenizer != prepared.tokenizer:
        raise InputError("the imported data has other subwords than train.start_from")
    if start and start.spec.feature_size and config.model.encoder == start.spec.model.encoder:
        if store:
            start.require_features(spec.features_from, store.width)
        spec = start.spec.replace(model=spec.model, search=spec.search, vision=config.vision)
    spec = spec.replace(other_targets=_other_targets(config, start))
    torch.manual_seed(config.seed)
    model = Model(spec, prepared.tokenizer, build_network(spec, prepared.tokenizer))
    if not resuming:  # A checkpoint has its own statistics, or in version 1 none.
        _fit_to_features(model.network, dataset)
    if start and spec.model.pretrained:
        _take_adapters(model, start)
    elif start:
        _take_weights(model, start)
    return model


@torch.no_grad()
def _take_adapters(model: Model, start: Model) -> None:
    """A visual side that is new keeps its first values. `start` is left without weights."""
    ours, theirs = model.network.stored(), start.network.stored()
    for name in ours.keys() & theirs.keys():
        ours[name].copy_(theirs[name])
    start.network.to("meta")  # Or its copy of the base would stay in memory throughout.


def _text_layers(network: nn.Module) -> str:
    """Where an encoder keeps its Transformer."""
    found = (name for name, part in network.named_modules() if isinstance(part, GraphEncoder))
    return f"{next(found, '-')}."


@torch.no_grad()
def _take_weights(model: Model, start: Model) -> None:
    """All that both have. A visual side that is new, and new subwords, keep their first values."""
    ours, theirs = model.network.stored(), start.network.stored()
    here, there = _text_layers(model.network), _text_layers(start.network)
    same_encoder = model.spec.model.encoder == start.spec.model.encoder
    new = 0
    for name, weight in ours.items():
        old = theirs.get(name) if same_encoder or not name.startswith("encoder.") else None
        if name.startswith(here):
            old = theirs.get(there + name.removeprefix(here))
        if old is not None and not name.startswith(
            ("encoder.", "decoder.", "lstm.", "embed_photo")
        ):
            side = "source_tokens" if name == "source_embedding" else "target_tokens"
            rows = {token: row for row, token in enumerate(getattr(model.tokenizer, side))}
            weight[[rows[token] for token in getattr(start.tokenizer, side)]] = old
            new += weight.numel() - old.numel()
        elif old is not None and old.shape == weight.shape:
            weight.copy_(old)
        else:
            new += weight.numel()
    if new:
        log.info("%s weights are new; the rest are train.start_from's", f"{new:,}")
