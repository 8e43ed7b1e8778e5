"""From a config to prepared data, filed under a hash of its inputs and of the code that made it."""

import logging
from collections import Counter
from dataclasses import replace
from importlib.metadata import version
from itertools import chain
from pathlib import Path

from gmnmt.config import Config, View
from gmnmt.corpus import encoding
from gmnmt.corpus.authors import import_settings
from gmnmt.corpus.features import extract_features
from gmnmt.corpus.grounding import ground
from gmnmt.corpus.prepared import Prepared, feature_key, write_prepared
from gmnmt.corpus.reading import DATA_FOLDER, Corpus, read_corpus
from gmnmt.errors import InputError
from gmnmt.files import code_digest, digest, locked, new_folder
from gmnmt.models.encoders import view_of
from gmnmt.text.kinds import describe, name_of
from gmnmt.text.tokenized import for_text
from gmnmt.text.tokenizer import Tokenizer
from gmnmt.vision import detector
from gmnmt.vision.entities import Entities
from gmnmt.vision.store import FeatureStore

TEXT_LIBRARIES = ("sacremoses", "sentencex", "subword-nmt", "tokenizers")
_CODE = ("constants.py", "graph.py", "hints.py", "text", "vision", "corpus")

log = logging.getLogger(__name__)


def prepare(
    config: Config,
    data_folder: Path = DATA_FOLDER,
    tokenizer: Tokenizer | None = None,
    only: str | None = None,
    extend: bool = False,
) -> Prepared:
    """Make whatever is missing.

    A trained model passes its `tokenizer`. It may want `only` one split, or, to be fine-tuned,
    to `extend` its vocabulary by the characters that it lacks.
    """
    view = view_of(config.model)
    if tokenizer:
        config = config.replace(text=config.text.replace(tokenizer=name_of(tokenizer)))
    if config.data.imported:
        prepared = _open_imported(config.data.imported, view, config)
    else:
        corpus = read_corpus(config, data_folder, only)
        if tokenizer and extend:
            tokenizer = _extended(tokenizer, corpus)
        prepared = _prepare_text(corpus, config, data_folder, tokenizer)
        if view and corpus.photo_ids:
            prepared = replace(prepared, store=_store(prepared, corpus, view, config, data_folder))
    for split in prepared.coverage:
        log.info("%s", prepared.describe(split))
    return prepared


def _open_imported(folder: Path, view: View | None, config: Config) -> Prepared:
    prepared = Prepared.open(folder, folder / "features" if view else None)
    if view not in (None, "boxes") or config.data.only_with_photos:
        raise InputError(f"{folder} serves the graph and text encoders, on all its sentences")
    for key, value in import_settings(config).items():
        if (then := prepared.manifest.get("settings", {}).get(key)) != value:
            raise InputError(f"{folder} was imported with {key}={then}, not {value}")
    return prepared if prepared.store and prepared.store.width else replace(prepared, store=None)


def _extended(tokenizer: Tokenizer, corpus: Corpus) -> Tokenizer:
    split = corpus.splits["train"]
    extended = for_text(tokenizer, split.tokenized).extended(split.sources, split.targets)
    return for_text(extended, tokenized=False)


def _store(
    prepared: Prepared, corpus: Corpus, view: View, config: Config, data_folder: Path
) -> FeatureStore:
    if imported := config.data.features:
        store = FeatureStore(imported)
        if feature_key(min(corpus.photo_ids), view) not in store:
            raise InputError(
                f"{imported} has no {view} features, which {config.model.encoder} needs"
            )
        return store
    training = prepared.coverage.get("train")
    if view == "boxes" and training and not training["with_boxes"]:
        raise InputError("no training sentence has a box: is data.entities for these sentences?")
    return extract_features(prepared, corpus.paths, view, config, data_folder)


def _prepare_text(
    corpus: Corpus, config: Config, data_folder: Path, tokenizer: Tokenizer | None
) -> Prepared:
    data, vision = config.data, config.vision
    needs_boxes = view_of(config.model) == "boxes" and bool(corpus.paths)
    entities = Entities(data.entities, corpus.photo_ids) if needs_boxes and data.entities else None
    inputs = digest(corpus.digest(), entities and entities.digest())
    text = config.text.replace(tokenizer=config.tokenizer)
    folder = (data_folder / "prepared") / digest(
        (inputs, data.source, data.target, config.model.task, config.model.hints, dict(text)),
        needs_boxes and (detector.made_by(vision), vision.boxes_per_phrase, vision.box_threshold),
        tokenizer and describe(tokenizer),
        code_digest(*_CODE, plugins=[text.tokenizer]),
        [*map(version, TEXT_LIBRARIES)],
    )
    if not folder.exists():  # Before the lock, so that several processes share the detecting.
        log.info("Preparing %s", folder)
        if needs_boxes:
            corpus = ground(corpus, entities, config, data_folder)
        elif corpus.photo_ids:
            corpus = corpus.changed(lambda example: example._replace(phrases=None))
    with locked(folder.with_suffix(".lock"), wait=True):
        if not folder.exists():
            tokenizer = tokenizer or encoding.learn_tokenizer(corpus.splits["train"], config)
            with new_folder(folder) as scratch:
                _write(scratch, corpus, tokenizer, config, inputs)
    return Prepared.open(folder, trusted=[text.tokenizer])


def _write(folder: Path, corpus: Corpus, tokenizer: Tokenizer, config: Config, inputs: str) -> None:
    left_out: Counter[str] = Counter()
    ids, splits = corpus.photo_ids, {}
    for name, split in corpus.splits.items():
        if name == "train":
            parts, hints = (split, *corpus.extra), config.model.hints
            made = (encoding.training_rows(part, tokenizer, ids, hints) for part in parts)
            unknown = tokenizer.specials.unknown
            splits[name] = encoding.fit_for_training(chain(*made), unknown, config, left_out)
        else:
            rows = encoding.held_out_rows(split, tokenizer, ids)
            splits[name] = encoding.fit_for_scoring(rows, split.origin)
    tokenized = encoding.scores_tokenized(corpus.parts[0], tokenizer)
    write_prepared(folder, tokenizer, splits, tokenized=tokenized, left_out=left_out, inputs=inputs)
