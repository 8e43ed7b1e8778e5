"""Importing the files of the GMNMT authors' code: `.bpe.*`, `.graph` and pickles."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gmnmt.config import Config
from gmnmt.config.base import NAME
from gmnmt.constants import BOXES_PER_PHRASE, MAX_SENTENCE_BOXES, UNK
from gmnmt.corpus.encoding import fit_for_scoring, fit_for_training
from gmnmt.corpus.pickles import read_arrays
from gmnmt.corpus.prepared import Row, feature_key, graph_of_subwords, write_prepared
from gmnmt.errors import InputError
from gmnmt.files import digest, file_digest, new_folder, read_aligned, read_lines
from gmnmt.text.casing import Casing
from gmnmt.text.cleaning import clean
from gmnmt.text.moses_bpe import MosesBPE
from gmnmt.text.subwords import Segmenter, join_subwords, learn_codes
from gmnmt.text.vocabulary import ids_of, vocabularies
from gmnmt.vision.photos import photo_name
from gmnmt.vision.store import FeatureStore

_PAIR = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_SENTENCES_A_WRITE = 500
_SCORE_FILES = ("boxporbs.pkl", "cocoboxprobs.pkl")  # Flickr's photos, and MSCOCO's


def parse_graph_line(line: str, subwords: int, place: str) -> tuple[str, list[tuple[int, int]]]:
    """`photo.jpg 0-0 1-0 8-1` gives the photo, as written, and its (subword, phrase) pairs."""
    photo, *fields = clean(line).split() or [""]
    if _PAIR.fullmatch(photo):
        raise InputError(f"{place} starts with the pair {photo}, not with a photo's name")
    pairs = set()
    for text in fields:
        if not (match := _PAIR.fullmatch(text)):
            raise InputError(f"{place}: '{text}' is not a subword-phrase pair such as 3-1")
        if int(match[1]) >= subwords:
            raise InputError(
                f"{place}: the pair {text} points past the sentence's {subwords} subwords; "
                "was the graph made with other BPE codes?"
            )
        pairs.add((int(match[1]), int(match[2])))
    return photo, sorted(pairs)


@dataclass(frozen=True)
class _Split:
    sources: list[list[str]]
    targets: list[list[str]]
    graphs: list[tuple[str, list[tuple[int, int]]]]
    graph_file: Path


def _read_split(folder: Path, name: str, config: Config) -> _Split:
    source, target, graph = (
        folder / f"{name}.bpe.{suffix}"
        for suffix in (config.data.source, config.data.target, "graph")
    )
    files = read_aligned([source, target, graph] if graph.exists() else [source, target])
    sources, targets = ([clean(line).split() for line in files[path]] for path in (source, target))
    if not sources:
        raise InputError(f"{source} is empty")
    graphs = [
        parse_graph_line(line, len(sources[row]), f"{graph}, line {row + 1}")
        for row, line in enumerate(files.get(graph, [""] * len(sources)))
    ]
    return _Split(sources, targets, graphs, graph)


def _tokenizer(training: _Split, codes: Path | None, config: Config) -> MosesBPE:
    sides = (training.sources, training.targets)
    source, target = (Counter(part for line in side for part in line) for side in sides)
    if codes:
        lines = read_lines(codes)
    else:
        # New text needs codes, and the same words and merges give much the same ones.
        words = Counter(word for side in sides for line in side for word in join_subwords(line))
        lines = learn_codes(words, config.text.merges)
    languages = (config.data.source, config.data.target)
    Segmenter(lines)  # Refuses faulty codes now, not when a new sentence first needs them.
    return MosesBPE(languages, *vocabularies((source, target), config.text), lines, Casing())


def _feature_files(folder: Path, splits: dict[str, _Split]) -> dict[str, Path]:
    """Either no split has features, or every one with a graph does."""
    found = {}
    for name in splits:
        # Their scripts train on the first kind of file, and test on the second.
        kinds = ("res", "resxyxy") if name in ("train", "val") else ("resxyxy", "res")
        paths = (folder / f"{name}.{kind}.pkl" for kind in kinds)
        if path := next(filter(Path.exists, paths), None):
            found[name] = path
    if found and "train" not in found:
        raise InputError(f"{folder} has features for {', '.join(found)}, but no train.res.pkl")
    for name, split in splits.items():
        if found and name not in found and split.graph_file.exists():
            raise InputError(
                f"{split.graph_file} has no features: add {name}.res.pkl or {name}.resxyxy.pkl, "
                "or remove the graph file to translate that split without photos"
            )
    return found


def _as_rows(features: np.ndarray) -> np.ndarray:
    by_phrase = features.ndim == 3 and features.shape[1] == BOXES_PER_PHRASE
    return features.reshape(-1, features.shape[2]) if by_phrase else features


def _kept_rows(
    rows: np.ndarray, scores: np.ndarray | None, config: Config, place: str
) -> np.ndarray:
    if rows.ndim != 2 or len(rows) % BOXES_PER_PHRASE or len(rows) > MAX_SENTENCE_BOXES:
        raise InputError(
            f"{place}: the features have shape {rows.shape}, not [5 x phrases, size] or "
            f"[phrases, 5, size] with at most {MAX_SENTENCE_BOXES} boxes"
        )
    if scores is None and config.vision.box_threshold:
        files = " or ".join(_SCORE_FILES)
        raise InputError(f"{place}: vision.box_threshold needs the photo's scores, from {files}")
    rank = np.arange(len(rows)) % BOXES_PER_PHRASE
    kept = rank < config.vision.boxes_per_phrase
    if scores is not None:
        if scores.size != len(rows):
            raise InputError(f"{place}: the photo has {len(rows)} boxes but {scores.size} scores")
        kept &= (rank == 0) | (scores.ravel() >= config.vision.box_threshold)
    return np.flatnonzero(kept)


def _rows(
    name: str,
    split: _Split,
    features: dict[str, np.ndarray],
    scores: dict[str, np.ndarray],
    tokenizer: MosesBPE,
    store: FeatureStore,
    maker: dict[str, str],
    config: Config,
) -> list[Row]:
    examples, pending = [], {}
    source_ids, target_ids = ids_of(tokenizer.source_tokens), ids_of(tokenizer.target_tokens)
    for row, (written, pairs) in enumerate(split.graphs):
        photo = written if written in features else photo_name(written)
        subwords = split.sources[row]
        example = Row(
            graph_of_subwords([source_ids.get(subword, UNK) for subword in subwords], subwords),
            np.array([target_ids.get(subword, UNK) for subword in split.targets[row]], np.int64),
            [] if name == "train" else [" ".join(join_subwords(split.targets[row]))],
        )
        if photo in features:
            example = example._replace(photo=photo, photo_id=photo)
        if photo in features and pairs:
            place = f"{split.graph_file}, line {row + 1}"
            rows = _as_rows(features[photo])
            kept = _kept_rows(rows, scores.get(photo), config, place)
            owners = (kept // BOXES_PER_PHRASE).tolist()
            if missing := {phrase for _, phrase in pairs} - set(owners):
                raise InputError(
                    f"{place}: phrase {min(missing)} is past the {len(set(owners))} of {photo}"
                )
            edges = [(w, box) for w, p in pairs for box, owner in enumerate(owners) if owner == p]
            example = example._replace(
                boxes_id=name, graph=replace(example.graph, edges=np.array(edges))
            )
            pending[feature_key(photo, "boxes", name)] = rows[kept]
        examples.append(example)
        if pending and (len(pending) == _SENTENCES_A_WRITE or row == len(split.graphs) - 1):
            store.add(pending, maker)
            pending = {}
    if features and not any(example.photo for example in examples):
        raise InputError(f"no photo of {split.graph_file} is in that split's features")
    return examples


def import_settings(config: Config) -> dict[str, object]:
    """The settings that act while importing, and so cannot change afterwards."""
    return {
        **{f"data.{key}": getattr(config.data, key) for key in ("source", "target")},
        **{f"text.{key}": value for key, value in config.text if key != "tokenizer"},
        "vision.boxes_per_phrase": config.vision.boxes_per_phrase,
        "vision.box_threshold": config.vision.box_threshold,
    }


def import_authors(folder: Path, output: Path, config: Config, codes: Path | None = None) -> None:
    suffix = f".bpe.{config.data.source}"
    names = sorted(
        path.name.removesuffix(suffix)
        for path in folder.glob(f"*{suffix}")
        if re.match(NAME, path.name)
    )
    for required in ("train", "val"):
        if required not in names:
            raise InputError(f"{folder} has no {required}{suffix}")
    splits = {name: _read_split(folder, name, config) for name in names}
    pickles, scores = _feature_files(folder, splits), {}
    for path in filter(Path.exists, (folder / name for name in _SCORE_FILES)):
        scores.update(read_arrays(path))
    maker = {"imported": digest([file_digest(path) for path in pickles.values()])}
    tokenizer, left_out = _tokenizer(splits["train"], codes, config), Counter[str]()
    with new_folder(output) as scratch:
        store, made = FeatureStore(scratch / "features"), {}
        for name, split in splits.items():
            features = read_arrays(pickles[name]) if name in pickles else {}
            rows = _rows(name, split, features, scores, tokenizer, store, maker, config)
            if name == "train":
                made[name] = fit_for_training(rows, UNK, config, left_out)
            else:
                made[name] = fit_for_scoring(rows, folder / f"{name}{suffix}")
        write_prepared(
            scratch, tokenizer, made, settings=import_settings(config), left_out=left_out
        )
