"""From a config to prepared data. Results are filed under a hash of their inputs: never stale."""

import logging
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from gmnmt.config import Config, DataConfig, ParallelFiles, View
from gmnmt.corpus import examples
from gmnmt.corpus.authors import import_settings
from gmnmt.corpus.captions import read_captions
from gmnmt.corpus.features import extract_features
from gmnmt.corpus.grounding import ground
from gmnmt.corpus.multi30k import Multi30k
from gmnmt.corpus.prepared import FORMAT, Prepared, feature_key, write_prepared
from gmnmt.corpus.splits import Split, read_parallel
from gmnmt.errors import InputError
from gmnmt.files import digest, file_digest, locked, new_folder
from gmnmt.models.encoders import view_of
from gmnmt.text.codec import TextCodec
from gmnmt.vision import detector
from gmnmt.vision.entities import Entities
from gmnmt.vision.photos import PhotoFolders
from gmnmt.vision.store import FeatureStore

DATA_FOLDER = Path("data")
_EXTRA = "+"  # No split's name can start so.

log = logging.getLogger(__name__)


class _Corpus(NamedTuple):
    splits: dict[str, Split]
    paths: dict[str, Path]  # of the photos that are present, by name
    ids: dict[str, str]  # the same photos' Example.photo_id


def open_multi30k(data: DataConfig, data_folder: Path = DATA_FOLDER) -> Multi30k:
    return Multi30k(data.multi30k or data_folder / "multi30k", download=not data.multi30k)


def _read_files(files: ParallelFiles, data: DataConfig) -> Split:
    return read_parallel(files.source, [files.target], files.photos, data.tokenized)


def _read_splits(config: Config, data_folder: Path) -> dict[str, Split]:
    data, captioning = config.data, config.model.task == "captioning"
    if (data.files and captioning) or (data.captions and not captioning):
        raise InputError("data.files is for translation, and data.captions for captioning")
    if data.captions:
        return read_captions(data.captions)
    if data.files:
        return {name: _read_files(files, data) for name, files in data.files.items()}
    multi30k = open_multi30k(data, data_folder)
    if captioning:
        return multi30k.captions(data.target)
    return multi30k.translations(data.source, data.target)


def _find_photos(
    splits: dict[str, Split], data: DataConfig, required: str
) -> tuple[dict[str, Path], dict[str, str]]:
    names = sorted({name for split in splits.values() for name in split.photos if name})
    folders = PhotoFolders(data.images)
    paths = {name: path for name in names if (path := folders.find(name))}
    ids = {name: file_digest(path)[:20] for name, path in paths.items()}
    if data.features:
        store = FeatureStore(data.features)
        ids = {name: name for name in names if feature_key(name, "photo") in store}
    if (data.images or data.features) and not any(name in ids for name in splits[required].photos):
        place = data.features or ", ".join(map(str, data.images))
        first = next(filter(None, splits[required].photos), None)
        cause = f"it starts with {first}" if first else "there is no such list"
        raise InputError(f"no photo of the {required} split's photo list is in {place}: {cause}")
    return paths, ids


def _with_photos(splits: dict[str, Split], ids: dict[str, str]) -> dict[str, Split]:
    if not ids:
        raise InputError("this needs photos: give IMAGES=DIR to make, or data.images=DIR to gmnmt")
    return {
        name: split.select([row for row, photo in enumerate(split.photos) if photo in ids])
        for name, split in splits.items()
    }


def _open_imported(folder: Path, view: View | None, config: Config) -> Prepared:
    prepared = Prepared.open(folder, folder / "features" if view else None)
    if view not in (None, "boxes") or config.data.only_with_photos:
        raise InputError(f"{folder} serves the graph and text encoders, on all its sentences")
    for key, value in import_settings(config).items():
        if (then := prepared.manifest.get("settings", {}).get(key)) != value:
            raise InputError(f"{folder} was imported with {key}={then}, not {value}")
    return prepared if prepared.store and prepared.store.width else replace(prepared, store=None)


def prepare(
    config: Config,
    data_folder: Path = DATA_FOLDER,
    codec: TextCodec | None = None,
    only: str | None = None,
) -> Prepared:
    """Make whatever is missing. A trained model passes its `codec`, and may want `only` a split."""
    view = view_of(config.model)
    if config.data.imported:
        prepared = _open_imported(config.data.imported, view, config)
    else:
        corpus = _read_corpus(config, data_folder, only)
        prepared = Prepared.open(_prepare_text(corpus, config, data_folder, codec))
        if view and corpus.ids:
            prepared = replace(prepared, store=_store(prepared, corpus, view, config, data_folder))
    for split in prepared.coverage:
        log.info("%s", prepared.describe(split))
    return prepared


def _store(
    prepared: Prepared, corpus: _Corpus, view: View, config: Config, data_folder: Path
) -> FeatureStore:
    if imported := config.data.features:
        store = FeatureStore(imported)
        if feature_key(min(corpus.ids), view) not in store:
            raise InputError(
                f"{imported} has no {view} features, which {config.model.encoder} needs"
            )
        return store
    training = prepared.coverage.get("train")
    if view == "boxes" and training and not training["with_boxes"]:
        raise InputError("no training sentence has a box: is data.entities for these sentences?")
    return extract_features(prepared, corpus.paths, view, config, data_folder)


def _read_corpus(config: Config, data_folder: Path, only: str | None) -> _Corpus:
    splits = _read_splits(config, data_folder)
    if only:
        if only not in splits:
            raise InputError(f"there is no split {only}, only {', '.join(splits)}")
        splits = {only: splits[only]}
    else:
        for number, files in enumerate(config.data.extra):
            splits[f"{_EXTRA}{number}"] = _read_files(files, config.data)
    paths, ids = _find_photos(splits, config.data, only or "train")
    if config.data.only_with_photos or config.model.task == "captioning":
        splits = _with_photos(splits, ids)
    for name in [only] if only else ["train", "val"]:
        if not splits[name].sources:
            raise InputError(f"{splits[name].origin} has no sentences that can be used")
    return _Corpus({name: split for name, split in splits.items() if split.sources}, paths, ids)


def _prepare_text(
    corpus: _Corpus, config: Config, data_folder: Path, codec: TextCodec | None
) -> Path:
    data, vision = config.data, config.vision
    needs_boxes = view_of(config.model) == "boxes" and bool(corpus.paths)
    entities = Entities(data.entities) if needs_boxes and data.entities else None
    detection = (detector.made_by(vision), vision.boxes_per_phrase, vision.box_threshold)
    folder = (data_folder / "prepared") / digest(
        (FORMAT, data.source, data.target, config.model.task, dict(config.text), corpus.ids),
        {name: {**vars(split), "origin": ""} for name, split in corpus.splits.items()},
        needs_boxes and (entities and entities.digest(), detection),
        codec and (codec.codes, codec.source_tokens, codec.target_tokens, vars(codec.casing)),
    )
    with locked(folder.with_suffix(".lock"), wait=True):
        if folder.exists():
            return folder
        log.info("Preparing %s", folder)
        sentences = {
            name: examples.tokenize_split(split, corpus.ids, config)
            for name, split in corpus.splits.items()
        }
        if needs_boxes:
            ground(chain(*sentences.values()), corpus.paths, entities, config, data_folder)
        codec = codec or examples.learn_codec(sentences["train"], corpus.splits["train"], config)
        for name in [name for name in sentences if name.startswith(_EXTRA)]:
            sentences["train"] += sentences.pop(name)
        made = {
            name: examples.training_examples(own, codec, config)
            if name == "train"
            else examples.scoring_examples(own, codec, corpus.splits[name].origin)
            for name, own in sentences.items()
        }
        with new_folder(folder) as scratch:
            write_prepared(scratch, codec, made)
    return folder
