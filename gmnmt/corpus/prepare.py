"""From a config to prepared data. Results are filed under a hash of their inputs: never stale."""

import logging
from dataclasses import replace
from pathlib import Path

from gmnmt.config import Config, DataConfig, View
from gmnmt.corpus import examples
from gmnmt.corpus.captions import read_captions
from gmnmt.corpus.features import extract_features
from gmnmt.corpus.grounding import ground
from gmnmt.corpus.multi30k import Multi30k
from gmnmt.corpus.prepared import FORMAT, Prepared, feature_key, write_prepared
from gmnmt.corpus.splits import Split, read_parallel
from gmnmt.errors import InputError
from gmnmt.files import digest, file_digest, locked, new_folder
from gmnmt.graph.entities import Entities
from gmnmt.graph.photos import PhotoFolders
from gmnmt.graph.pretrained import identity
from gmnmt.graph.store import FeatureStore
from gmnmt.hardware import choose_device
from gmnmt.models.encoders import view_of
from gmnmt.text.codec import TextCodec

DATA_FOLDER = Path("data")

log = logging.getLogger(__name__)


def _read_splits(config: Config, data_folder: Path) -> dict[str, Split]:
    data, captioning = config.data, config.model.task == "captioning"
    if (data.files and captioning) or (data.captions and not captioning):
        raise InputError("data.files is for translation, and data.captions for captioning")
    if data.captions:
        return read_captions(data.captions)
    if data.files:
        return {
            name: read_parallel(files.source, [files.target], files.photos, data.tokenized)
            for name, files in data.files.items()
        }
    multi30k = Multi30k(data.multi30k or data_folder / "multi30k", download=not data.multi30k)
    if captioning:
        return multi30k.captions(data.target)
    return multi30k.translations(data.source, data.target)


def _find_photos(
    splits: dict[str, Split], data: DataConfig
) -> tuple[dict[str, Path], dict[str, str]]:
    """The path and the id of each photo that is present, by its name."""
    names = sorted({name for split in splits.values() for name in split.photos if name})
    folders = PhotoFolders(data.images)
    paths = {name: path for name in names if (path := folders.find(name))}
    ids = {name: file_digest(path)[:20] for name, path in paths.items()}
    if data.features:
        store = FeatureStore(data.features)
        ids = {name: name for name in names if feature_key(name, "photo") in store}
    if (data.images or data.features) and not any(name in ids for name in splits["train"].photos):
        place = data.features or ", ".join(map(str, data.images))
        first = next(filter(None, splits["train"].photos), None)
        cause = f"it starts with {first}" if first else "there is no such list"
        raise InputError(f"no photo of the training photo list is in {place}: {cause}")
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
    languages = (config.data.source, config.data.target)
    if prepared.codec.languages != languages or prepared.manifest["text"] != dict(config.text):
        raise InputError(f"{folder} was imported with other languages or text settings than these")
    return prepared if prepared.store and prepared.store.width else replace(prepared, store=None)


def prepare(
    config: Config, data_folder: Path = DATA_FOLDER, codec: TextCodec | None = None
) -> Prepared:
    """Make whatever is missing. With `codec`, use its subwords instead of learning new ones."""
    view = view_of(config.model)
    if config.data.imported:
        prepared = _open_imported(config.data.imported, view, config)
    else:
        prepared = _prepare_files(config, view, data_folder, codec)
    for split in prepared.coverage:
        log.info("%s", prepared.describe(split))
    return prepared


def _prepare_files(
    config: Config, view: View | None, data_folder: Path, codec: TextCodec | None
) -> Prepared:
    data, vision, device = config.data, config.vision, choose_device(config.train.device)
    if data.features and view == "boxes":
        raise InputError("imported .npy features have no boxes: choose another model.encoder")
    splits = _read_splits(config, data_folder)
    paths, ids = _find_photos(splits, data)
    if data.only_with_photos or config.model.task == "captioning":
        splits = _with_photos(splits, ids)
    for name in ("train", "val"):
        if not splits[name].sources:
            raise InputError(f"{splits[name].origin} has no sentences that can be used")
    splits = {name: split for name, split in splits.items() if split.sources}

    needs_boxes = view == "boxes" and bool(paths)
    entities = Entities(data.entities) if needs_boxes and data.entities else None
    detection = (identity(vision.detector), vision.boxes_per_phrase, vision.box_threshold)
    folder = (data_folder / "prepared") / digest(
        (FORMAT, data.source, data.target, config.model.task, dict(config.text), ids),
        {name: (s.sources, s.targets, s.photos, s.tokenized, s.cased) for name, s in splits.items()},
        needs_boxes and (entities and entities.digest(), detection),
        codec and (codec.codes, codec.source_tokens, codec.target_tokens),
    )
    with locked(folder.with_suffix(".lock"), wait=True):
        if not folder.exists():
            log.info("Preparing %s", folder)
            sentences = {n: examples.tokenize_split(s, ids, config) for n, s in splits.items()}
            origins = {}
            if needs_boxes:
                everything = [sentence for split in sentences.values() for sentence in split]
                origins = ground(everything, paths, entities, config, data_folder, device)
            training = sentences.pop("train")
            codec = codec or examples.learn_codec(training, splits["train"].cased, config)
            made = {
                "train": examples.fit_for_training(examples.training_examples(training, codec), config)
            }
            for name, split in sentences.items():
                scoring = examples.scoring_examples(split, codec)
                made[name] = examples.fit_for_scoring(scoring, splits[name].origin)
            with new_folder(folder) as scratch:
                write_prepared(scratch, codec, made, boxes_from=origins)

    prepared = Prepared.open(folder, data.features if view else None)
    if view and paths:
        store = extract_features(prepared, paths, view, vision, data_folder, device)
        prepared = replace(prepared, store=store)
    return prepared
