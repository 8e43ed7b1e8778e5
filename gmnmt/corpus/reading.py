"""Reading the corpus that a config names, and finding its photos."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from gmnmt import plugins
from gmnmt.config import Config
from gmnmt.config.data import DataConfig, Files
from gmnmt.corpus.captions import read_captions
from gmnmt.corpus.multi30k import Multi30k
from gmnmt.corpus.prepared import feature_key
from gmnmt.corpus.splits import Split, read_parallel, read_table
from gmnmt.corpus.spool import spooled
from gmnmt.errors import InputError
from gmnmt.files import digest, file_digest
from gmnmt.graph import Example, Phrase, in_shares
from gmnmt.models.encoders import view_of
from gmnmt.text.moses import tokenize, without_punctuation
from gmnmt.vision.photos import PhotoFolders, photo_name
from gmnmt.vision.store import FeatureStore

DATA_FOLDER = Path("data")


@dataclass(frozen=True)
class Corpus:
    splits: dict[str, Split]
    extra: list[Split]  # more training pairs, from which no subwords are learnt
    paths: dict[str, Path]  # of the photos that are present, by name
    photo_ids: dict[str, str]  # a hash of each one's content, or its name if features were imported

    @property
    def parts(self) -> list[Split]:
        return [*self.splits.values(), *self.extra]

    def digest(self) -> str:
        return digest([*self.splits], [split.digest() for split in self.parts], self.photo_ids)

    def changed(self, change: Callable[[Example], Example]) -> Self:
        splits = {name: split.changed(change) for name, split in self.splits.items()}
        return replace(self, splits=splits, extra=[split.changed(change) for split in self.extra])


def open_multi30k(data: DataConfig, data_folder: Path = DATA_FOLDER) -> Multi30k:
    return Multi30k(data.multi30k or data_folder / "multi30k", download=not data.multi30k)


def _read_files(files: Files, config: Config, photos: PhotoFolders, folder: Path = Path()) -> Split:
    data = config.data
    if files.path:
        boxed = photos if data.images and view_of(config.model) == "boxes" else None
        return read_table(folder / files.path, files.table or data.table, boxed, data.tokenized)
    assert files.source and files.target
    listed = files.photos and folder / files.photos
    return read_parallel(folder / files.source, [folder / files.target], listed, data.tokenized)


def _fits(phrase: Phrase, source: str) -> bool:
    return 0 <= phrase.start < phrase.stop <= len(source) and all(map(in_shares, phrase.boxes))


def _from_reader(name: str, data: DataConfig) -> Iterator[tuple[str, Split]]:
    found = {split: spooled(examples) for split, examples in plugins.find(name)(data).items()}
    if not {"train", "val"} <= found.keys() or not all(map(str.isidentifier, found)):
        raise InputError(f"{name} must give train and val, and name its splits like variables")
    for split, examples in found.items():
        origin = f"the {split} split of {name}"
        for number, given in enumerate(examples, 1):
            if (
                not isinstance(given, Example)
                or isinstance(given.targets, str)
                or not given.targets
            ):
                raise InputError(f"{origin}, item {number}, is no Example with a list of targets")
            if not all(_fits(phrase, given.source) for phrase in given.phrases or ()):
                raise InputError(
                    f"{origin}, item {number}, has a phrase outside its source, or a box that is "
                    "not left, top, right and bottom in shares of the photo, from 0 to 1"
                )
        named = spooled(example._replace(photo=photo_name(example.photo)) for example in examples)
        yield split, Split(origin, named, data.tokenized)


def _as_captions(split: Split, language: str) -> Split:
    """As NeuralTalk2 has them: tokenised, and without punctuation."""

    def plain(caption: str) -> str:
        return " ".join(without_punctuation(tokenize(caption, language)))

    examples = [e._replace(source="", targets=[*map(plain, e.targets)]) for e in split.examples]
    return Split(split.origin, examples, tokenized=True, cased=split.targets)


def _read_splits(config: Config, data_folder: Path, photos: PhotoFolders) -> dict[str, Split]:
    data, captioning = config.data, config.model.task == "captioning"
    if (data.files and captioning) or (data.captions and not captioning):
        raise InputError("data.files is for translation, and data.captions for captioning")
    multi30k = open_multi30k(data, data_folder)
    if data.files:
        if not (folder := data.folder or Path()).is_dir():
            raise InputError(f"there is no folder {folder}: give the corpus's as data.folder=DIR")
        splits = {
            name: _read_files(own, config, photos, folder) for name, own in data.files.items()
        }
    elif data.reader:
        splits = dict(_from_reader(data.reader, data))
    elif captioning:
        splits = read_captions(data.captions) if data.captions else multi30k.captions(data.target)
    else:
        splits = multi30k.translations(data.source, data.target, raw=config.tokenizer != "moses")
    return {n: _as_captions(s, data.target) for n, s in splits.items()} if captioning else splits


def _find_photos(
    splits: list[Split], data: DataConfig, folders: PhotoFolders
) -> tuple[dict[str, Path], dict[str, str]]:
    names = sorted({example.photo for split in splits for example in split.examples} - {""})
    if data.features:
        store = FeatureStore(data.features)
        return {}, {name: name for name in names if feature_key(name, "photo") in store}
    paths = {name: path for name in names if (path := folders.find(name))}
    return paths, {name: file_digest(path)[:20] for name, path in paths.items()}


def _require_a_photo(name: str, split: Split, ids: dict[str, str], data: DataConfig) -> None:
    if not (data.images or data.features):
        raise InputError("this needs photos: give IMAGES=DIR to make, or data.images=DIR to gmnmt")
    listed = [example.photo for example in split.examples if example.photo]
    if not any(photo in ids for photo in listed):
        place = data.features or ", ".join(map(str, data.images))
        cause = f"it starts with {listed[0]}" if listed else "there is no such list"
        raise InputError(f"no photo of the {name} split's photo list is in {place}: {cause}")


def read_corpus(config: Config, data_folder: Path, only: str | None = None) -> Corpus:
    """With tidy text, and no name of a photo that is missing."""
    data, photos = config.data, PhotoFolders(config.data.images)
    splits = _read_splits(config, data_folder, photos)
    if only and only not in splits:
        raise InputError(f"there is no split {only}, only {', '.join(splits)}")
    splits = {only: splits[only]} if only else splits
    extra = [
        replace(_read_files(files, config, photos), language=files.language)
        for files in ([] if only else data.extra)
    ]
    paths, ids = _find_photos([*splits.values(), *extra], data, photos)
    needs_photos = data.only_with_photos or config.model.task == "captioning"
    if needs_photos or data.images or data.features:
        _require_a_photo(only or "train", splits[only or "train"], ids, data)

    def usable(split: Split) -> Split:
        if needs_photos:
            split = split.select([n for n, e in enumerate(split.examples) if e.photo in ids])
        return split.changed(lambda e: (e if e.photo in ids else Example(*e[:2])).tidied())

    splits = {name: usable(split) for name, split in splits.items()}
    for name in [only] if only else ["train", "val"]:
        if not splits[name].examples:
            raise InputError(f"{splits[name].origin} has no sentences that can be used")
    kept = {name: split for name, split in splits.items() if split.examples}
    return Corpus(kept, [*map(usable, extra)], paths, ids)
