"""Measures gmnmt: python -m scripts.bench.ours train|decode|limit JSON"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import torch

from gmnmt import hardware
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.prepare import prepare
from gmnmt.fast.kernels import linear
from gmnmt.inference.engine import Engine
from gmnmt.inference.held_out import open_split
from gmnmt.runs.model import Model, build_network
from gmnmt.runs.weights import weights_of
from gmnmt.training.ranks import Ranks
from gmnmt.training.start import new_model
from gmnmt.training.stepper import Stepper
from scripts.bench.process import time_decoding
from scripts.bench.workloads import BOXES, DECODED_SPLIT, FEATURES, WithBoxes, config_of, with_boxes

_WARM_UP = 10


def _with_visual_side(model: Model) -> Model:
    spec = model.spec.replace(
        feature_size=FEATURES, model=model.spec.model.replace(encoder="graph")
    )
    return Model(spec, model.tokenizer, build_network(spec, model.tokenizer))


def _flop_a_token(model: Model, dataset: Dataset) -> float:
    """Six for each weight of a matrix and each real row that it meets; attention is left out."""
    source, target = dataset.lengths.mean(0)
    flop = 6 * target * model.network.output_matrix().numel()
    for name, weight in model.network.named_parameters():
        if weight.ndim == 2 and name.startswith(("encoder", "decoder")):
            rows = (
                source
                if name.startswith("encoder") or "cross_attention.project" in name
                else target
            )
            flop += 6 * weight.numel() * (BOXES if "visual" in name or "boxes" in name else rows)
    return float(flop / target)


def train(multi30k: Path | None, changes: list[dict[str, Any]], steps: int, device: str) -> Any:
    config, place = config_of(multi30k, *changes), hardware.choose_device(device)
    if not config.train.pack:
        hardware.cap_kernel_caches()
    prepared = prepare(config)
    model, dataset = new_model(config, prepared), Dataset(prepared, "train", config)
    if config.model.encoder == "graph":
        model, dataset = _with_visual_side(model), WithBoxes(prepared, "train", config)
    stepper = Stepper(model, dataset, config, place, Ranks())

    def updates(first: int, count: int) -> int:
        losses, tokens = zip(*map(stepper.update, range(first, first + count)), strict=True)
        losses[-1].item()  # Waits for a GPU to finish.
        return int(sum(tokens))

    updates(1, _WARM_UP)
    began = time.perf_counter()
    speed = updates(_WARM_UP + 1, steps) / (time.perf_counter() - began)
    return {"speed": speed, "gflops": speed * _flop_a_token(model, dataset) / 1e9}


def decode(run: str, precision: Any, margin: float | None, graphs: bool, device: str) -> Any:
    engine = Engine.load([run], device=device, precision=precision)
    dataset = open_split(engine.model, Path(run), DECODED_SPLIT)
    if graphs:
        # The same text weights, and a visual side that does all its work behind closed gates.
        model, weights = _with_visual_side(engine.model), weights_of(engine.model.network)
        for name, weight in model.network.eval().requires_grad_(False).named_parameters():
            weight.copy_(
                weights.get(name, -30 if "text.messages.receiver.bias" in name else weight)
            )
        model.network.to(engine.device)
        engine = Engine(model, dtype=engine.dtype)
    rules = engine.rules(beam=4).replace(margin=margin)
    sentences = [
        with_boxes(dataset[row], row) if graphs else dataset[row] for row in range(len(dataset))
    ]
    return time_decoding(lambda some: engine.best_lines(some, rules, tokenized=True), sentences)


def limit(device: str) -> Any:
    """GFLOP/s of large matrix products, by the fastest way that torch has."""
    place, best = hardware.choose_device(device), {}
    for precision in {torch.float32, hardware.choose_dtype("auto", place)}:
        x, weight = (torch.randn(n, 512, dtype=precision, device=place) for n in (4096, 1024))
        times = []
        for _ in range(30):
            began = time.perf_counter()
            linear(x, weight)[0, 0].item()
            times.append(time.perf_counter() - began)
        name = "fp32" if precision == torch.float32 else "bf16"
        best[name] = 2 * x.numel() * len(weight) / min(times) / 1e9
    return {"gflops": best, "hardware": hardware.describe(place)}


if __name__ == "__main__":
    hardware.tune_process()
    measure: Any = {"train": train, "decode": decode, "limit": limit}[sys.argv[1]]
    print(json.dumps(measure(**json.loads(sys.argv[2]))))
