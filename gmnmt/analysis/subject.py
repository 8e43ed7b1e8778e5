"""A model under evaluation: its splits, and results made again only if they could have changed."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from gmnmt.analysis.tally import Tally
from gmnmt.config import Config
from gmnmt.config_files import Request, read_request
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.reading import DATA_FOLDER, read_corpus
from gmnmt.errors import InputError
from gmnmt.files import code_digest, digest, read_json, read_lines, write_json
from gmnmt.hardware import choose_device
from gmnmt.inference.engine import Engine
from gmnmt.inference.held_out import apply_changes, open_split
from gmnmt.inference.loading import freeze
from gmnmt.plugins import require_allowed
from gmnmt.runs.folder import RunFolder
from gmnmt.runs.model import Model
from gmnmt.runs.unused_settings import unused_in

type Cells = dict[str, Tally | str]  # by column
_NO_PHOTOS = dict.fromkeys(("data.images", "data.entities", "data.features", "data.control"))


def recorded_config(folder: Path | None) -> Config:
    """That of the model's run, if it is still in one."""
    return run.record().config if folder and (run := RunFolder(folder)).has_record else Config()


def graphs_digest(dataset: Dataset) -> str:
    found = hashlib.sha256()
    for graph in map(dataset.__getitem__, range(len(dataset))):
        for array in (graph.tokens, graph.nodes, graph.edges):
            found.update(array.tobytes())
    return found.hexdigest()


class Subject:
    """`changes` are as `--set` takes them; those for photos are dropped if the model takes none."""

    def __init__(
        self,
        run: RunFolder,
        changes: Mapping[str, Any] = {},
        device: str = "auto",
        plugins: Collection[str] = (),
        data_folder: Path = DATA_FOLDER,
    ) -> None:
        self.run, self.data_folder, self.origin = run, data_folder, RunFolder(run.model_folder)
        model = Model.load(run.model_folder, choose_device(device), trusted=plugins)
        # Those that were trained: no frozen base, and no statistics kept in buffers.
        stored = model.network.stored().values()
        self.parameters = sum(w.numel() for w in stored if isinstance(w, nn.Parameter))
        freeze(model, choose_device(device))
        rest = {key: value for key, value in changes.items() if key != "data.target"}
        engine = Engine(model).into(changes.get("data.target"))
        self.engine, self._changes = apply_changes(engine, rest, has_split=True)
        self.languages, spec = self.engine.model.tokenizer.languages, self.engine.model.spec
        if self.languages != model.tokenizer.languages:
            self._changes["data.target"] = self.languages[1]
        code = code_digest(plugins=[*plugins, spec.model.encoder]), torch.__version__
        self._made_with = code, self.engine.device.type, spec.search, self.languages

    @cached_property
    def _request(self) -> Request:
        spec, config = self.engine.model.spec, recorded_config(self.origin.path)
        own = spec.model if spec.feature_size else spec.model.replace(encoder="text", options={})
        data = config.data.replace(source=self.languages[0], target=self.languages[1])
        return read_request(config.replace(model=own, data=data), self._changes)

    @property
    def config(self) -> Config:
        return self._request.config

    @cached_property
    def splits(self) -> dict[str, Mapping[str, Any]]:
        """Each held-out split, with the changes that open it."""
        if self.origin.has_record and not self._changes:
            return {name: {} for name in self.origin.record().data["coverage"] if name != "train"}
        unused = unused_in(self._request)
        changes = {key: value for key, value in self._changes.items() if key not in unused}
        text = {key: value for key, value in changes.items() if key.startswith("data.")}
        require_allowed(self.config.data.reader, self.origin.path, [text.get("data.reader") or ""])
        corpus = read_corpus(self.config, self.data_folder)
        return {
            name: changes if any(example.photo for example in split.examples) else text | _NO_PHOTOS
            for name, split in corpus.splits.items()
            if name != "train"
        }

    def open(self, split: str) -> Dataset:
        if split not in self.splits:
            raise InputError(f"there is no held-out split {split}, only {', '.join(self.splits)}")
        model, folder = self.engine.model, self.origin.path
        return open_split(model, folder, split, self.splits[split], self.data_folder)

    def lines(self, split: str, dataset: Dataset) -> list[str]:
        inputs = digest(self._made_with, graphs_digest(dataset))
        if not self.run.has_output(split, inputs):
            self.run.write_output(split, inputs, self.engine.best_lines(dataset))
        return read_lines(self.run.output(split))

    def remembered(self, name: str, inputs: object, measure: Callable[[], Cells]) -> Cells:
        """For what is slow. `inputs` is all that it depends on, besides the model and the code."""
        path = self.run.path / ".measured" / f"{digest(name)}.json"
        stamp = digest(self._made_with, self.run.model_digest(), inputs)
        if not path.exists() or (kept := read_json(path))["stamp"] != stamp:
            cells = {
                column: cell
                if isinstance(cell, str)
                else vars(cell) | {"counts": cell.counts.tolist()}
                for column, cell in measure().items()
            }
            write_json(path, kept := {"stamp": stamp, "cells": cells}, indent=None)
        return {
            column: cell
            if isinstance(cell, str)
            else Tally(**cell | {"counts": np.array(cell["counts"])})
            for column, cell in kept["cells"].items()
        }
