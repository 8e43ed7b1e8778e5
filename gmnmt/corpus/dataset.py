"""One split, as the graphs that a model sees."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from gmnmt.config import Config
from gmnmt.corpus.prepared import Prepared
from gmnmt.errors import InputError
from gmnmt.graph import Graph
from gmnmt.models.encoders import view_of
from gmnmt.scoring.metrics import bleu
from gmnmt.vision.photos import PhotoFolders
from gmnmt.vision.store import FeatureStore


def other_photos(photo_ids: Sequence[str], rng: np.random.Generator) -> dict[int, int]:
    """For each row with an id, a random row with another id (if there is any other)."""
    rows_of: dict[str, list[int]] = {}
    for row, photo in enumerate(photo_ids):
        if photo:
            rows_of.setdefault(photo, []).append(row)
    groups = list(rows_of.values())
    cycle = [groups[index] for index in rng.permutation(len(groups))]
    return {
        row: following[place % len(following)]
        for group, following in zip(cycle, cycle[1:] + cycle[:1], strict=True)
        for place, row in enumerate(group)
    }


def with_nodes_of(graph: Graph, nodes: np.ndarray) -> Graph:
    """Swap the features and keep the edges, so that only the picture changes."""
    return replace(graph, nodes=nodes[np.arange(len(graph.nodes)) % len(nodes)])


def with_noise(graph: Graph, rng: np.random.Generator) -> Graph:
    return replace(graph, nodes=rng.standard_normal(graph.nodes.shape, np.float32))


def features_from(store: FeatureStore, config: Config) -> dict[str, Any]:
    """What made the features that a model sees."""
    return {**store.made_by, **({"control": config.data.control} if config.data.control else {})}


class Dataset:
    """Features stay on disk until a graph is asked for."""

    def __init__(self, prepared: Prepared, split: str, config: Config) -> None:
        self.rows, self.config = prepared.rows(split), config
        self.tokenized, self._store = prepared.tokenized, prepared.store
        self._view = view_of(config.model) if self._store else None
        # An imported grid is as it came.
        self._grid = "" if config.data.features else config.vision.grid

    def __len__(self) -> int:
        return len(self.rows)

    def _key(self, row: int) -> str | None:
        return self.rows[row].key(self._view, self._grid)

    def __getitem__(self, row: int) -> Graph:
        graph, key = self.rows[row].graph, self._key(row)
        if not (key and self._store):
            return graph.without_photo()
        graph = replace(graph, nodes=self._store[key])
        if self.config.data.control == "noise":
            return with_noise(graph, self._rng(*key.encode()))
        if self.config.data.control == "shuffle":
            return with_nodes_of(graph, self._store[str(self._key(self._donors[row]))])
        return graph

    def _rng(self, *salt: int) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, *salt])

    @cached_property
    def _donors(self) -> dict[int, int]:
        return other_photos(self.photo_ids, self._rng())

    @property
    def photo_ids(self) -> list[str]:
        """Blank for a sentence without visual nodes."""
        if not self._view:
            return [""] * len(self)
        return [row.photo_id if row.key(self._view, self._grid) else "" for row in self.rows]

    @property
    def references(self) -> list[Sequence[str]]:
        return [row.references for row in self.rows]

    def bleu(self, lines: Sequence[str]) -> float:
        """Of a line for each row, by the corpus's protocol."""
        language = self.config.data.target
        return bleu(lines, self.references, tokenized=self.tokenized, language=language)

    def select(self, rows: Sequence[int]) -> Self:
        part = copy.copy(self)
        part.rows = self.rows.select(rows)
        vars(part).pop("_donors", None)
        return part

    def photo_path(self, row: int) -> Path:
        name = self.rows[row].photo
        if not (path := self._folders.find(name)):
            raise InputError(f"the photo {name} is not in data.images")
        return path

    @cached_property
    def _folders(self) -> PhotoFolders:
        return PhotoFolders(self.config.data.images)

    def target(self, row: int) -> np.ndarray:
        return self.rows[row].target

    @property
    def lengths(self) -> np.ndarray:
        return self.rows.lengths
