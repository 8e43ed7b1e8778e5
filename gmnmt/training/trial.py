"""Trying a model on a few sentences before it trains."""

from collections.abc import Sequence

import numpy as np
import torch

from gmnmt.config import Config
from gmnmt.config_files import load_config
from gmnmt.corpus.dataset import Dataset
from gmnmt.errors import InputError
from gmnmt.graph import Graph
from gmnmt.inference.engine import Engine
from gmnmt.plugins import is_plugin
from gmnmt.runs.model import Model, build_network
from gmnmt.training.ranks import Ranks
from gmnmt.training.stepper import Stepper

_SENTENCES, _UPDATES = 8, 3
_SETTINGS = {
    **{"train.precision": "fp32", "train.batch_tokens": 256, "train.accumulate": 1},
    **{"train.warmup": 0, "train.rate": 1e-3, "train.epochs": None, "train.updates": 100},
}


def trial_losses(model: Model, dataset: Dataset, config: Config) -> list[float]:
    """Of a few updates from the seed's weights. Any change to what training computes moves them."""
    config, spec, tokenizer = load_config(config, _SETTINGS), model.spec, model.tokenizer
    with_photos_first = np.argsort([not photo for photo in dataset.photo_ids], kind="stable")
    sample = dataset.select(with_photos_first[:_SENTENCES].tolist())
    torch.manual_seed(config.seed)
    fresh = Model(spec, tokenizer, build_network(spec, tokenizer))
    stepper = Stepper(fresh, sample, config, torch.device("cpu"), Ranks())
    losses = [float(stepper.update(step)[0]) for step in range(1, _UPDATES + 1)]
    if is_plugin(config.model.encoder):
        graphs = [sample[row] for row in range(len(sample))]
        _require_independent(fresh, [*graphs, graphs[0].without_photo()], sample.target(0))
    return losses


def _require_independent(model: Model, graphs: Sequence[Graph], target: np.ndarray) -> None:
    """Or its translations would change with the batch size and the order of the lines."""
    model.network.eval()
    targets, name = [target] * len(graphs), model.spec.model.encoder
    alone, together = (
        np.array(Engine(model, size).log_probs(graphs, targets)) for size in (1, None)
    )
    if not np.isfinite(alone).all():
        raise InputError(f"{name} gives NaN or infinity within its first {_UPDATES} updates")
    if not np.allclose(alone, together, 0, 1e-3):
        raise InputError(
            f"{name} gives a sentence other states in a batch than alone: leave padding out with "
            "batch.source.mask and batch.node_mask, and mix no rows"
        )
