"""The models and data that are measured."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gmnmt.config import Config
from gmnmt.config_files import load_config
from gmnmt.corpus.dataset import Dataset
from gmnmt.graph import Graph

FOLDER = Path("runs/bench")
DECODED_SPLIT = "test_2016_flickr"
FEATURES, BOXES = 2048, 17
# Transformer-Tiny with one tied vocabulary, in the form that all three systems can run.
TEXT_ONLY = {
    "model": {"encoder": "text", "encoder_layers": 4, "norm": "pre", "dropout": 0.3},
    "model.attention_dropout": 0,
    "train": {"batch_tokens": 3000, "pack": True, "precision": "fp32"},
}
# Enough training for translations of the right length, which decoding time depends on.
BRIEFLY_TRAINED = {
    "model.dropout": 0.1,
    "train": {"epochs": 4, "precision": "auto", "rate": 0.006, "muon_rate": 0.025, "warmup": 200},
    "train.cooldown": 0.5,
    "train.batch_tokens": 2048,
}


def config_of(multi30k: Path | None, *changes: dict[str, Any]) -> Config:
    return load_config("paper", {"data.multi30k": multi30k}, *changes)


_POOL = np.random.default_rng(1).random((4096, FEATURES), np.float32).astype(np.float16)


def with_boxes(graph: Graph, row: int) -> Graph:
    """With generated boxes, as many and as large as the authors' have."""
    start = row * BOXES % (len(_POOL) - BOXES)
    boxes = np.arange(30) % BOXES  # Six grounded subwords, with five boxes each.
    edges = np.stack([np.arange(30) // 5 % len(graph.tokens), boxes], 1)
    return replace(graph, nodes=_POOL[start : start + BOXES], edges=edges)


class WithBoxes(Dataset):
    def __getitem__(self, row: int) -> Graph:
        return with_boxes(super().__getitem__(row), row)
