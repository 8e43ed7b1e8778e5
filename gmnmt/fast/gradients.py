"""A batch's gradients, with each core on its own rows, or on a GPU as one CUDA graph."""

from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from gmnmt import fast
from gmnmt.batch import Batch
from gmnmt.config import Config
from gmnmt.constants import Specials
from gmnmt.fast.cores import map_on_cores, worker_count
from gmnmt.fast.cuda_graphs import CudaGraphs, padded
from gmnmt.fast.kernels import dropout_generator
from gmnmt.fast.packing import Layout

_FEWEST_TOKENS_A_CORE = 512


class Objective(Protocol):
    network: Any
    specials: Specials
    passes: int

    def batch(self, sentences: np.ndarray, layout: Layout, rng: np.random.Generator) -> Batch: ...

    def differentiate(self, batch: Batch) -> list[Tensor]: ...


class Differentiator:
    """Runs an objective in the fastest way that is safe for its network."""

    def __init__(self, objective: Objective, config: Config, device: torch.device) -> None:
        self._objective, self._cores = objective, 1
        self._differentiate: Callable[[Any], list[Tensor]] = objective.differentiate
        if not (config.train.fast and fast.knows(objective.network)):
            return
        if device.type == "cpu":
            worthwhile = max(1, config.train.batch_tokens // _FEWEST_TOKENS_A_CORE)
            self._cores = min(worker_count(), worthwhile)
        elif fast.can_record(objective.network, config.model):
            graphs, pad = CudaGraphs(objective.differentiate, device), objective.specials.pad
            self._differentiate = lambda batch: graphs(padded(batch, objective.passes, pad))

    def __call__(
        self, sentences: np.ndarray, layout: Layout, seed: Sequence[int]
    ) -> list[list[Tensor]]:
        """For each part of the rows, its loss and gradients. The seed decides all the noise."""
        rows, widths = layout
        parts = min(self._cores, int(rows[-1]) + 1)

        def work(part: int) -> list[Tensor]:
            rng = np.random.default_rng([*seed, part + 1])
            self._seed_dropout(int(rng.integers(2**62)))
            own = rows * parts // (rows[-1] + 1) == part
            shifted = Layout(rows[own] - rows[own][0], widths)
            return self._differentiate(self._objective.batch(sentences[own], shifted, rng))

        # A copy of the context, so that a part's generator is forgotten afterwards.
        return map_on_cores(lambda part: copy_context().run(work, part), range(parts))

    def _seed_dropout(self, seed: int) -> None:
        if self._cores > 1:
            dropout_generator.set(torch.Generator().manual_seed(seed))
            return
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(seed)
