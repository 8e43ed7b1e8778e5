"""One split, as the graphs that a model sees."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gmnmt.batch import Graph
from gmnmt.config import Config
from gmnmt.constants import END
from gmnmt.corpus.prepared import Prepared
from gmnmt.errors import InputError
from gmnmt.models.encoders import view_of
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
        self.examples = prepared.examples(split)
        self.config, self._store = config, prepared.store
        view = view_of(config.model) if self._store else None
        grid = "" if config.data.features else config.vision.grid  # An imported one is as it came.
        self._keys = [example.key(view, grid) for example in self.examples]

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, row: int) -> Graph:
        example, key = self.examples[row], self._keys[row]
        tokens = np.array([*example.source, END])
        if not (key and self._store):
            return Graph(tokens)
        graph = Graph(tokens, self._store[key], np.array(example.edges, np.int64).reshape(-1, 2))
        if self.config.data.control == "noise":
            return with_noise(graph, self._rng(*key.encode()))
        if self.config.data.control == "shuffle":
            return with_nodes_of(graph, self._store[str(self._keys[self._donors[row]])])
        return graph

    def _rng(self, *salt: int) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, *salt])

    @cached_property
    def _donors(self) -> dict[int, int]:
        return other_photos(self.photo_ids, self._rng())

    @property
    def photo_ids(self) -> list[str]:
        """Blank for a sentence without visual nodes."""
        return [e.photo_id if key else "" for e, key in zip(self.examples, self._keys, strict=True)]

    @property
    def references(self) -> list[Sequence[str]]:
        return [example.references for example in self.examples]

    def photo_path(self, row: int) -> Path:
        name = self.examples[row].photo
        if not (path := self._folders.find(name)):
            raise InputError(f"the photo {name} is not in data.images")
        return path

    @cached_property
    def _folders(self) -> PhotoFolders:
        return PhotoFolders(self.config.data.images)

    def target(self, row: int) -> np.ndarray:
        return np.array(self.examples[row].target, np.int64)

    def lengths(self) -> np.ndarray:
        """[sentences, 2] source and target lengths, each with its end token."""
        return np.array([(len(e.source) + 1, len(e.target) + 1) for e in self.examples])
