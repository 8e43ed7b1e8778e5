"""Searching and rescoring many graphs, in batches, with results in the order given."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from gmnmt.batch import Graph, collate
from gmnmt.checkpoint import SHIPPED, Model
from gmnmt.config import Precision, SearchConfig
from gmnmt.config_files import validate
from gmnmt.constants import PAD, START, UNK
from gmnmt.corpus.batching import token_batches
from gmnmt.corpus.dataset import Dataset
from gmnmt.errors import InputError
from gmnmt.hardware import autocast, choose_device, choose_dtype
from gmnmt.search import Hypothesis, search
from gmnmt.workers import map_on_cores, worker_count

_SENTENCES_A_BATCH = {"cpu": 256, "cuda": 2048}
_TYPICAL_LENGTH, _TYPICAL_BEAM = 20, 5
_WORTH_SHARING = 32
# Rescoring holds the probabilities of all a target's tokens at once, as a wide beam would.
_RESCORING_BEAM = _TYPICAL_LENGTH

Graphs = Dataset | Sequence[Graph]


def _source_lengths(graphs: Graphs) -> np.ndarray:
    """With the end token. A dataset knows them without reading its features from disk."""
    if isinstance(graphs, Dataset):
        return graphs.lengths()[:, 0]
    return np.array([len(graph.tokens) for graph in graphs])


@dataclass(frozen=True)
class Engine:
    model: Model
    batch_size: int | None = None
    dtype: torch.dtype = torch.float32

    @classmethod
    def load(
        cls,
        folders: Sequence[str | Path],
        task: str | None = None,
        device: str = "auto",
        precision: Precision = "fp32",
        batch_size: int | None = None,
    ) -> Self:
        """One model, an ensemble of several, or with none the shipped one."""
        if batch_size is not None and batch_size < 1:
            raise InputError("the batch size must be at least 1")
        place = choose_device(device)
        model = Model.load_ensemble([Path(f).expanduser() for f in folders] or [SHIPPED], place)
        if task and model.spec.model.task != task:
            raise InputError(f"this needs a model for {task}, not for {model.spec.model.task}")
        return cls(model, batch_size, choose_dtype(precision, place))

    def rules(self, **changes: Any) -> SearchConfig:
        """The model's own search settings, changed wherever a value is not None."""
        own = self.model.spec.search
        given = {key: value for key, value in changes.items() if value is not None}
        beam = 1 if "temperature" in given else max(own.beam, given.get("nbest", 1))
        return validate(SearchConfig, {**dict(own), "beam": beam, **given}, "search")

    @property
    def device(self) -> torch.device:
        return torch.device(next(self.model.network.parameters()).device)

    def _batches(self, lengths: np.ndarray, beam: int, workers: int = 1) -> list[list[int]]:
        """Long sentences and wide beams make batches smaller, so that memory stays flat."""
        most = self.batch_size or _SENTENCES_A_BATCH[self.device.type]
        most = max(1, most * _TYPICAL_BEAM // max(beam, _TYPICAL_BEAM))
        if len(lengths) >= _WORTH_SHARING:
            most = min(most, -(-len(lengths) // workers))
        order = np.argsort(-lengths, kind="stable")
        return [
            rows.tolist() for rows in token_batches(lengths, order, most * _TYPICAL_LENGTH, most)
        ]

    def search(
        self, graphs: Graphs, rules: SearchConfig, generator: torch.Generator | None = None
    ) -> list[list[Hypothesis]]:
        network, device, lengths = self.model.network, self.device, _source_lengths(graphs)

        @torch.inference_mode()
        def search_rows(rows: list[int]) -> list[list[Hypothesis]]:
            with autocast(device, self.dtype):
                memory = network.encode(collate([graphs[row] for row in rows]).to(device))
                return search(network, memory, lengths[rows], rules, (UNK, PAD, START), generator)

        # Samples repeat only if they are drawn in one order.
        shared = device.type == "cpu" and not rules.temperature
        batches = self._batches(lengths, rules.beam, worker_count() if shared else 1)
        found = map_on_cores(search_rows, batches) if shared else map(search_rows, batches)
        by_row = dict(zip(chain(*batches), chain(*found), strict=True))
        return [by_row[row] for row in range(len(graphs))]

    def best_lines(self, graphs: Graphs, rules: SearchConfig | None = None) -> list[str]:
        """The best output for each graph, tokenised. A blank source gives a blank line."""
        found = self.search(graphs, rules or self.model.spec.search)
        blanks = (_source_lengths(graphs) == 1) & (self.model.spec.model.task == "translation")
        return [
            "" if blank else " ".join(self.model.codec.target.decode(best.tokens))
            for blank, (best, *_) in zip(blanks, found, strict=True)
        ]

    @torch.inference_mode()
    def log_probs(self, graphs: Graphs, targets: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For each given target, the log-probability of each token and of the end."""
        network, device = self.model.network, self.device
        results: list[Any] = [None] * len(graphs)
        for rows in self._batches(_source_lengths(graphs), _RESCORING_BEAM):
            wanted = [targets[row] for row in rows]
            batch = collate([graphs[row] for row in rows], wanted).to(device)
            gold = network.log_probs(batch).gather(1, batch.gold[:, None])[:, 0].cpu()
            parts = gold.split([len(target) + 1 for target in wanted])
            for row, part in zip(rows, parts, strict=True):
                results[row] = part.numpy()
        return results
