"""The folder that `prepare` and `import` write: a text codec, and each split's examples."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from gmnmt.config import NAME, View
from gmnmt.errors import InputError
from gmnmt.files import (
    digest,
    expecting_whole,
    file_digest,
    read_versioned,
    stream_lines,
    write_json,
    write_lines,
)
from gmnmt.text.codec import TextCodec
from gmnmt.vision.phrases import Phrase
from gmnmt.vision.store import FeatureStore

FORMAT = 1


class Example(NamedTuple):
    source: Sequence[int]  # subword ids, without the end token
    target: Sequence[int]
    references: Sequence[str] = ()  # tokenised; none in the training split
    photo: str = ""  # its name, or blank if the photo is missing
    photo_id: str = ""  # a hash of its content, or the name if features were imported
    boxes_id: str = ""  # blank without boxes
    edges: Sequence[Sequence[int]] = ()  # (subword, box)
    phrases: Sequence[Phrase] = ()

    @property
    def detected(self) -> bool:
        """Whether the boxes are the detector's, not people's."""
        return any(phrase.scores for phrase in self.phrases)

    def key(self, view: View | None, grid: int | str) -> str | None:
        """Where the store keeps this example's visual nodes, if it has any."""
        if not (view and self.photo_id) or (view == "boxes" and not self.boxes_id):
            return None
        return feature_key(self.photo_id, view, self.boxes_id if view == "boxes" else grid)


def feature_key(photo_id: str, view: View, detail: object = "") -> str:
    return f"{photo_id} {view}" if view == "photo" else f"{photo_id} {view} {detail}"


def write_prepared(
    folder: Path, codec: TextCodec, splits: Mapping[str, Sequence[Example]], **notes: Any
) -> None:
    codec.save(folder)
    for name, examples in splits.items():
        rows = (json.dumps(example, separators=(",", ":")) for example in examples)
        write_lines(folder / f"{name}.jsonl", rows)
    coverage = {
        name: {
            "sentences": len(examples),
            "with_photo": sum(bool(example.photo_id) for example in examples),
            "with_boxes": sum(bool(example.boxes_id) for example in examples),
            "with_detected_boxes": sum(example.detected for example in examples),
        }
        for name, examples in splits.items()
    }
    hashes = {path.name: file_digest(path) for path in sorted(folder.glob("*.json*"))}
    manifest = {"format": FORMAT, "coverage": coverage, "hashes": hashes, **notes}
    write_json(folder / "prepared.json", manifest)


@dataclass(frozen=True)
class Prepared:
    folder: Path
    manifest: dict[str, Any]
    store: FeatureStore | None = None
    _examples: dict[str, list[Example]] = field(default_factory=dict)

    @classmethod
    def open(cls, folder: Path, features: Path | None = None) -> Self:
        manifest = read_versioned(folder / "prepared.json", "prepared data", FORMAT)
        with expecting_whole(folder / "prepared.json"):
            # Split names become file names in a run's folder.
            if strange := [name for name in manifest["coverage"] if not re.match(NAME, name)]:
                raise ValueError(f"a split is called {strange[0]}")
        return cls(folder, manifest, FeatureStore(features) if features else None)

    @cached_property
    def codec(self) -> TextCodec:
        return TextCodec.load(self.folder)

    @property
    def coverage(self) -> dict[str, dict[str, int]]:
        return dict(self.manifest["coverage"])

    @property
    def digest(self) -> str:
        return digest(self.manifest["hashes"], self.store and self.store.made_by)

    def describe(self, split: str) -> str:
        sentences, photos, boxes, detected = self.coverage[split].values()
        text = (
            f"{split}: {sentences:,} sentences, {photos:,} with a photo ({photos / sentences:.0%})"
        )
        if boxes:
            text += f", {boxes:,} with boxes"
        return f"{text} ({detected:,} from the detector)" if detected else text

    def examples(self, split: str) -> list[Example]:
        if split not in self.coverage:
            raise InputError(f"there is no split {split}, only {', '.join(self.coverage)}")
        if split not in self._examples:
            path = self.folder / f"{split}.jsonl"
            if file_digest(path) != self.manifest["hashes"][path.name]:
                raise InputError(f"{path} has changed since it was made: delete {self.folder}")
            rows = map(json.loads, stream_lines(path, limit=2**24))
            self._examples[split] = [
                Example._make([*row[:-1], [Phrase(*phrase) for phrase in row[-1]]]) for row in rows
            ]
        return self._examples[split]
