"""A run's outputs for its held-out splits, decoded again only if they could have changed."""

import hashlib
from pathlib import Path

import torch

from gmnmt.checkpoint import WEIGHTS
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.record import Record
from gmnmt.files import code_digest, digest, file_digest, write_bytes, write_lines
from gmnmt.inference.engine import Engine
from gmnmt.inference.splits import open_split


def output_files(run: Path) -> dict[str, Path]:
    splits = Record.read(run).data["coverage"]
    return {split: run / f"{split}.hyp" for split in splits if split != "train"}


def _inputs_digest(run: Path, engine: Engine, dataset: Dataset) -> str:
    """All that decides the output: the model, the code, and the graphs as the model gets them."""
    files = [run / name for name in ("model.json", "text.json", WEIGHTS)]
    graphs = [
        [hashlib.sha256(array.tobytes()).hexdigest() for array in vars(dataset[row]).values()]
        for row in range(len(dataset))
    ]
    code = (code_digest(), torch.__version__, engine.device.type)
    return digest([*map(file_digest, files)], code, graphs)


def _stamp(inputs: str, output: Path) -> bytes:
    """It covers the output too, since `make translate` writes to the same file."""
    return digest(inputs, file_digest(output)).encode()


def write_outputs(run: Path, device: str) -> None:
    engine = Engine.load([run], device=device)
    for split, path in output_files(run).items():
        dataset, stamp = open_split(engine.model, run, split), run / f".{split}.decoded"
        inputs = _inputs_digest(run, engine, dataset)
        if not (path.exists() and stamp.exists() and stamp.read_bytes() == _stamp(inputs, path)):
            write_lines(path, engine.best_lines(dataset))
            write_bytes(stamp, _stamp(inputs, path))
