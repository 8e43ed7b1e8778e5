"""Checks the CUDA path against the CPU's, on generated scenes: python scripts/check_cuda.py"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

from gmnmt.config_files import load_config
from gmnmt.corpus.scenes import draw_scenes
from gmnmt.inference.engine import Engine
from gmnmt.inference.held_out import open_split
from gmnmt.training.loop import train


def check(device: str, folder: Path) -> dict[str, bool]:
    scenes = draw_scenes(folder / "scenes", {"train": 600, "val": 100})

    def trained(name: str, changes: dict[str, object]) -> list[dict[str, float]]:
        return train(load_config("demo", scenes, changes), folder / name, folder / "data")

    exact = {"model.dropout": 0, "train.precision": "fp32", "train.updates": 10}
    here, there = (
        trained(f"exact{n}", {**exact, "train.device": place})[-1]["loss"]
        for n, place in enumerate(("cpu", device))
    )
    learnt = trained("run", {"train.device": device, "train.updates": 200})
    engines = [Engine.load([folder / "run"], device=place) for place in ("cpu", device)]
    data = open_split(engines[0].model, folder / "run", "val")
    targets = [data.target(row) for row in range(len(data))]
    ours, theirs = (np.concatenate(engine.log_probs(data, targets)) for engine in engines)
    return {
        "ten float32 updates give the CPU's loss": abs(here - there) < 0.01,
        "the device's own precision learns the scenes": learnt[-1]["bleu"] > 95,
        "log-probabilities agree within 1e-3": bool(np.abs(ours - theirs).max() < 1e-3),
        "translations agree": engines[0].best_lines(data) == engines[1].best_lines(data),
    }


if __name__ == "__main__":
    chosen = sys.argv[1] if len(sys.argv) > 1 else "cuda"
    if chosen.startswith("cuda") and not torch.cuda.is_available():
        sys.exit("There is no CUDA device here.")
    with tempfile.TemporaryDirectory() as scratch:
        results = check(chosen, Path(scratch))
    for claim, holds in results.items():
        print("ok    " if holds else "FAILED", claim)
    sys.exit(not all(results.values()))
