"""The folder that `prepare` and `import` write: a tokenizer, and each split's rows."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from gmnmt.config import View
from gmnmt.config.base import NAME
from gmnmt.constants import END
from gmnmt.errors import InputError
from gmnmt.files import (
    digest,
    expecting_whole,
    file_digest,
    read_versioned,
    write_json,
    write_lines,
)
from gmnmt.graph import Graph, Phrase
from gmnmt.text.kinds import load_tokenizer, save_tokenizer
from gmnmt.text.subwords import join_subwords, subword_spans
from gmnmt.text.tokenizer import Tokenizer
from gmnmt.vision.store import FeatureStore

FORMAT = 2
_ROWS_IN_MEMORY = 50_000
_COUNTED = ("sentences", "with_photo", "with_boxes", "with_detected_boxes")


class Row(NamedTuple):
    graph: Graph  # without its nodes, which the feature store has
    target: np.ndarray  # subword ids, without start and end
    references: Sequence[str] = ()  # as they are scored; none in the training split
    photo: str = ""  # its name, or blank if the photo is missing
    photo_id: str = ""  # a hash of its content, or the name if features were imported
    boxes_id: str = ""  # blank without boxes

    @property
    def detected(self) -> bool:
        """Whether the boxes are the detector's, not people's."""
        return any(phrase.scores for phrase in self.graph.phrases)

    def key(self, view: View | None, grid: int | str) -> str | None:
        """Where the store keeps this row's visual nodes, if it has any."""
        if not (view and self.photo_id) or (view == "boxes" and not self.boxes_id):
            return None
        return feature_key(self.photo_id, view, self.boxes_id if view == "boxes" else grid)


def feature_key(photo_id: str, view: View, detail: object = "") -> str:
    return f"{photo_id} {view}" if view == "photo" else f"{photo_id} {view} {detail}"


def _pairs(values: Any) -> np.ndarray:
    return np.array(values, np.int64).reshape(-1, 2)


def _as_line(row: Row) -> str:
    graph = row.graph
    arrays = (
        part.ravel().tolist() for part in (graph.tokens, graph.edges, graph.spans, row.target)
    )
    fields = [*arrays, graph.text, graph.phrases, graph.cuts, *row[2:]]
    return json.dumps(fields, separators=(",", ":"), ensure_ascii=False)


def _from_fields(fields: list[Any]) -> Row:
    tokens, edges, spans, target, text, phrases, cuts, *rest = fields
    graph = Graph(
        np.array(tokens, np.int64),
        edges=_pairs(edges),
        text=text,
        spans=_pairs(spans),
        phrases=[Phrase(*phrase) for phrase in phrases],
        cuts=cuts,
    )
    return Row(graph, np.array(target, np.int64), *rest)


def graph_of_subwords(ids: Sequence[int], subwords: Sequence[str], edges: Any = ()) -> Graph:
    """For text that came in subword-nmt's subwords, and so has no other form."""
    text, spans = " ".join(join_subwords(subwords)), _pairs([*subword_spans(subwords), (0, 0)])
    return Graph(np.array([*ids, END]), edges=_pairs(edges), text=text, spans=spans)


def _from_version_1(fields: list[Any], tokens: Sequence[str]) -> Row:
    """It kept no text, and counted a phrase's place in words."""
    source, target, *rest, edges, phrases = fields
    graph = graph_of_subwords(source, [tokens[index] for index in source], edges)
    words = [word.span() for word in re.finditer(r"\S+", graph.text)]
    placed = [
        Phrase(words[start][0], words[stop - 1][1], *boxes) for start, stop, *boxes in phrases
    ]
    return Row(replace(graph, phrases=placed), np.array(target, np.int64), *rest)


@dataclass(frozen=True, eq=False)
class Rows(Sequence[Row]):
    """Lines of a split's file, of which only those in recent use are in memory."""

    path: Path
    places: np.ndarray  # [rows, 2] each line's first byte and its size
    parse: Callable[[list[Any]], Row]

    @classmethod
    def open(cls, path: Path, parse: Callable[[list[Any]], Row]) -> Self:
        with open(path, "rb") as file:
            sizes = np.fromiter(map(len, file), np.int64)
        return cls(path, np.stack([sizes.cumsum() - sizes, sizes], 1), parse)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, number: Any) -> Any:
        return _read_row(self, range(len(self))[number])

    def select(self, numbers: Sequence[int]) -> Self:
        return replace(self, places=self.places[[*numbers]])

    @cached_property
    def lengths(self) -> np.ndarray:
        """[rows, 2] source and target lengths, each with its end token."""
        pairs = ((len(row.graph.tokens), len(row.target) + 1) for row in self)
        return np.fromiter(pairs, np.dtype((np.int64, 2)))


@lru_cache(_ROWS_IN_MEMORY)
def _read_row(rows: Rows, number: int) -> Row:
    """It is opened each time: threads and forks would share an open file's position."""
    start, size = rows.places[number].tolist()
    with open(rows.path, "rb", buffering=0) as file:
        file.seek(start)
        return rows.parse(json.loads(file.read(size)))


def write_prepared(
    folder: Path, tokenizer: Tokenizer, splits: Mapping[str, Iterable[Row]], **notes: Any
) -> None:
    """`notes` are read last, so they may count what happens while the rows are made."""
    coverage: dict[str, Counter[str]] = {name: Counter() for name in splits}

    def counted(name: str) -> Iterator[str]:
        for row in splits[name]:
            found = map(bool, (True, row.photo_id, row.boxes_id, row.detected))
            coverage[name].update(dict(zip(_COUNTED, map(int, found), strict=True)))
            yield _as_line(row)

    save_tokenizer(tokenizer, folder)
    for name in splits:
        write_lines(folder / f"{name}.jsonl", counted(name))
    hashes = {path.name: file_digest(path) for path in sorted(folder.glob("*.json*"))}
    manifest = {"format": FORMAT, "coverage": coverage, "hashes": hashes, **notes}
    write_json(folder / "prepared.json", manifest)


@dataclass(frozen=True)
class Prepared:
    folder: Path
    manifest: dict[str, Any]
    store: FeatureStore | None = None
    trusted: Collection[str] = ()  # plug-ins that the user has named
    _rows: dict[str, Rows] = field(default_factory=dict)

    @classmethod
    def open(
        cls, folder: Path, features: Path | None = None, trusted: Collection[str] = ()
    ) -> Self:
        manifest = read_versioned(folder / "prepared.json", "prepared data", FORMAT)
        with expecting_whole(folder / "prepared.json"):
            # Split names become file names in a run's folder.
            if strange := [name for name in manifest["coverage"] if not re.match(NAME, name)]:
                raise ValueError(f"a split is called {strange[0]}")
        return cls(folder, manifest, FeatureStore(features) if features else None, trusted)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(self.folder, self.trusted)

    @property
    def codec(self) -> Tokenizer:
        """The tokenizer, by the name that the manual gives it."""
        return self.tokenizer

    @property
    def coverage(self) -> dict[str, dict[str, int]]:
        return dict(self.manifest["coverage"])

    @property
    def held_out(self) -> list[str]:
        return [split for split in self.coverage if split != "train"]

    @property
    def tokenized(self) -> bool:
        """Whether its references are in the form of Multi30k's `lc.norm.tok` files."""
        return bool(self.manifest.get("tokenized", True))

    @property
    def digest(self) -> str:
        return digest(self.manifest["hashes"], self.store and self.store.made_by)

    def describe(self, split: str) -> str:
        sentences, photos, boxes, detected = (self.coverage[split][key] for key in _COUNTED)
        text = (
            f"{split}: {sentences:,} sentences, {photos:,} with a photo ({photos / sentences:.0%})"
        )
        if boxes:
            text += f", {boxes:,} with boxes"
        if detected:
            text += f" ({detected:,} from the detector)"
        if split == "train" and (left_out := self.manifest.get("left_out")):
            text += "; left out: " + ", ".join(f"{n:,} {cause}" for cause, n in left_out.items())
        return text

    def rows(self, split: str) -> Rows:
        if split not in self.coverage:
            raise InputError(f"there is no split {split}, only {', '.join(self.coverage)}")
        if split not in self._rows:
            path = self.folder / f"{split}.jsonl"
            if file_digest(path) != self.manifest["hashes"][path.name]:
                raise InputError(f"{path} has changed since it was made: delete {self.folder}")
            parse: Callable[[list[Any]], Row] = _from_fields
            if self.manifest["format"] == 1:
                parse = partial(_from_version_1, tokens=self.tokenizer.source_tokens)
            self._rows[split] = Rows.open(path, parse)
        return self._rows[split]
