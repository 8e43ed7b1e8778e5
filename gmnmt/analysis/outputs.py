"""A run's outputs for its held-out splits, decoded again only if they could have changed."""

import hashlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch

from gmnmt.config import Config
from gmnmt.config.data import DataConfig
from gmnmt.config_files import load_config
from gmnmt.corpus.dataset import Dataset
from gmnmt.files import code_digest, digest
from gmnmt.hardware import choose_device
from gmnmt.inference.engine import Engine
from gmnmt.inference.held_out import open_split
from gmnmt.runs.folder import RunFolder
from gmnmt.runs.model import Model


def data_of(folder: Path | None, changes: Mapping[str, Any]) -> DataConfig:
    """Where a model's data is: as its run recorded, if it has one, but for these changes."""
    recorded = folder and (run := RunFolder(folder)).has_record
    return load_config(run.record().config if recorded else Config(), changes).data


def _graphs_digest(dataset: Dataset) -> str:
    found = hashlib.sha256()
    for graph in map(dataset.__getitem__, range(len(dataset))):
        for array in (graph.tokens, graph.nodes, graph.edges):
            found.update(array.tobytes())
    return found.hexdigest()


def write_outputs(run: RunFolder, device: str, plugins: Collection[str] = ()) -> None:
    engine = Engine(Model.load(run.path, choose_device(device), trusted=plugins))
    code = code_digest(plugins=plugins), torch.__version__, engine.device.type
    for split in run.record().data["coverage"].keys() - {"train"}:
        dataset = open_split(engine.model, run.path, split)
        if not run.has_output(split, inputs := digest(code, _graphs_digest(dataset))):
            run.write_output(split, inputs, engine.best_lines(dataset))
