"""Training from scratch, and tuning the pretrained model, in real target tokens a second."""

from argparse import Namespace
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from gmnmt import hardware
from gmnmt.config_files import load_config, read_request
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.prepare import prepare
from gmnmt.fast.kernels import linear
from gmnmt.graph import Graph
from gmnmt.runs.model import Model, build_network
from gmnmt.training.ranks import Ranks
from gmnmt.training.start import new_model, starting_point
from gmnmt.training.stepper import Stepper
from scripts.bench import eole
from scripts.bench.contest import Contest
from scripts.bench.process import Figures, apart, timed

_SPEED = "target tokens/s"
_FEATURES, _BOXES = 2048, 17
_WARM_UP, _TUNING_WARM_UP, _TUNING_UPDATES = 10, 2, 4
_SENTENCES_AN_UPDATE = 42  # as many as fill the pretrained recipe's batch
# Transformer-Tiny with one tied vocabulary, in the form that both systems can run.
_TEXT_ONLY = {
    "model": {"encoder": "text", "encoder_layers": 4, "norm": "pre", "dropout": 0.3},
    "model.attention_dropout": 0,
    "train": {"batch_tokens": 3000, "pack": True},
}


class _WithBoxes(Dataset):
    """Generated ones, as many and as large as the authors' have."""

    _pool = np.random.default_rng(1).random((4096, _FEATURES), np.float32).astype(np.float16)

    def __getitem__(self, row: int) -> Graph:
        graph, start = super().__getitem__(row), row * _BOXES % (len(self._pool) - _BOXES)
        boxes = np.arange(30) % _BOXES  # Six grounded subwords, with five boxes each.
        edges = np.stack([np.arange(30) // 5 % len(graph.tokens), boxes], 1)
        return replace(graph, nodes=self._pool[start : start + _BOXES], edges=edges)


def _with_visual_side(model: Model) -> Model:
    spec = model.spec.replace(
        feature_size=_FEATURES, model=model.spec.model.replace(encoder="graph")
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
            flop += 6 * weight.numel() * (_BOXES if "visual" in name or "boxes" in name else rows)
    return float(flop / target)


def _limit(dtype: torch.dtype, device: torch.device) -> float:
    """FLOP a second of large matrix products, by the fastest way that torch has."""
    x, weight = (torch.randn(n, 512, dtype=dtype, device=device) for n in (4096, 1024))
    seconds = min(timed(lambda: linear(x, weight)[0, 0].item())[1] for _ in range(30))
    return 2 * x.numel() * len(weight) / seconds


def ours(base: str, changes: list[dict[str, Any]], warm_up: int, steps: int) -> Figures:
    hardware.tune_process()
    config, _ = starting_point(read_request(base, *changes))
    if not config.train.pack:
        hardware.cap_kernel_caches()
    prepared, device = prepare(config), hardware.choose_device(config.train.device)
    model, dataset = new_model(config, prepared), Dataset(prepared, "train", config)
    if base == "paper" and config.model.encoder == "graph":
        model, dataset = _with_visual_side(model), _WithBoxes(prepared, "train", config)
    stepper = Stepper(model, dataset, config, device, Ranks())

    def updates(first: int, count: int) -> int:
        losses, tokens = zip(*map(stepper.update, range(first, first + count)), strict=True)
        losses[-1].item()  # Waits for a GPU to finish.
        return int(sum(tokens))

    updates(1, warm_up)
    tokens, seconds = timed(updates, warm_up + 1, steps)
    if config.model.pretrained:
        return {_SPEED: tokens / seconds}
    limit = _limit(hardware.choose_dtype(config.train.precision, device), device)
    share = tokens / seconds * _flop_a_token(model, dataset) / limit
    return {_SPEED: tokens / seconds, "% of the limit": 100 * share}


def _settings(args: Namespace, precision: str) -> dict[str, Any]:
    return {
        "data.multi30k": args.multi30k,
        "train": {"device": args.device, "precision": precision},
    }


def _fastest_float(args: Namespace) -> str:
    is_narrow = hardware.choose_dtype("auto", hardware.choose_device(args.device)) != torch.float32
    return "bf16" if is_narrow else "fp32"


def training(args: Namespace) -> Contest:
    prepared = prepare(load_config("paper", _settings(args, "fp32"), _TEXT_ONLY))
    peer = partial(eole.train, args.eole, prepared, args.steps)
    entrants = {
        "Eole, fp32, allocator tuned": partial(peer, eole.TUNED_ALLOCATOR),
        "Eole, fp32, as shipped": partial(peer, {}),
    }
    models: dict[str, dict[str, Any]] = {
        "the same model": _TEXT_ONLY,
        "the paper's graph model": {"train.pack": True},
        "the same in length buckets": {},
    }
    for precision in dict.fromkeys(("fp32", _fastest_float(args))):
        for name, changes in models.items():
            settings = "paper", [_settings(args, precision), changes], _WARM_UP, args.steps
            entrants[f"gmnmt, {precision}, {name}"] = partial(apart, ours, *settings)
    return Contest("training from scratch", entrants, (_SPEED,))


def tuning(args: Namespace) -> Contest:
    from scripts.bench import peft_trainer

    same, counts = _fastest_float(args), (_TUNING_WARM_UP, _TUNING_UPDATES)
    peer = partial(apart, peft_trainer.train, _SENTENCES_AN_UPDATE, *counts, same)
    entrants = {f"Seq2SeqTrainer with peft, {same}": peer}
    for name, precision in ((same, same), ("as by default", "auto")):
        settings = "pretrained", [_settings(args, precision)], *counts
        entrants[f"gmnmt, {name}"] = partial(apart, ours, *settings)
    return Contest("tuning T5-base", entrants, (_SPEED,))
