"""A batch's gradients, with each core on its own rows, or on a GPU as one CUDA graph."""

from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gmnmt.batch import Batch
from gmnmt.fast.cores import map_on_cores, worker_count
from gmnmt.fast.cuda_graphs import CudaGraphs
from gmnmt.fast.kernels import dropout_generator
from gmnmt.fast.packing import Layout

_FEWEST_TOKENS_A_CORE = 512

MakeBatch = Callable[[np.ndarray, Layout, np.random.Generator], Batch]
Differentiate = Callable[[Batch], list[Tensor]]


def cores_for(batch_tokens: int) -> int:
    return min(worker_count(), max(1, batch_tokens // _FEWEST_TOKENS_A_CORE))


def recorded(
    differentiate: Differentiate, pad: Callable[[Any], Batch], device: torch.device
) -> Differentiate:
    graphs = CudaGraphs(differentiate, device)
    return lambda batch: graphs(pad(batch))


def in_parts(
    differentiate: Differentiate,
    make_batch: MakeBatch,
    sentences: np.ndarray,
    layout: Layout,
    seed: Sequence[int],
    cores: int,
) -> list[list[Tensor]]:
    """Each core takes some of the rows from input to gradients. The seed decides all the noise."""
    rows, widths = layout
    parts = min(cores, int(rows[-1]) + 1)

    def work(part: int) -> list[Tensor]:
        rng = np.random.default_rng([*seed, part + 1])
        dropout_seed = int(rng.integers(2**62))
        if cores > 1:
            dropout_generator.set(torch.Generator().manual_seed(dropout_seed))
        else:
            torch.default_generator.manual_seed(dropout_seed)
            if torch.cuda.is_initialized():
                torch.cuda.manual_seed(dropout_seed)
        own = rows * parts // (rows[-1] + 1) == part
        return differentiate(
            make_batch(sentences[own], Layout(rows[own] - rows[own][0], widths), rng)
        )

    # A copy of the context, so that a part's generator is forgotten afterwards.
    return map_on_cores(lambda part: copy_context().run(partial(work, part)), range(parts))
