"""A decoder's step in ONNX Runtime, which has far less to do for each small operation."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gmnmt.fast.lowering import FLOAT32
from gmnmt.fast.runtime import Program
from gmnmt.models.network import Memory
from gmnmt.models.translation import TranslationModel


@torch.inference_mode()
def example_step(model: Any, sentences: int, length: int) -> list[Tensor]:
    """The inputs of a step, after as many steps as there are sentences."""
    shape = sentences, length, model.source_embedding.shape[1]
    states = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    state = model.start(Memory(states, torch.zeros(shape[:2], dtype=torch.long)))
    for _ in range(sentences):
        model.step(np.arange(sentences), state)
    state.select(rows := np.arange(sentences).repeat(2))
    return list(state.inputs(rows))


@torch.inference_mode()
def export_steps(network: nn.Module) -> None:
    """Its weights must not change afterwards. A decoder that was edited may stay as it is."""
    from gmnmt.fast.tracing import trace

    for model in (part for part in network.modules() if isinstance(part, TranslationModel)):
        first, other = example_step(model, 1, 3), example_step(model, 2, 5)
        with suppress(Exception):  # An unknown operation, or a size that got fixed.
            graph = trace(model.advance, first, FLOAT32).SerializeToString()
            program = Program(graph, sharing=False)
            if torch.allclose(program(*other)[0], model.advance(*other)[0], atol=1e-3):
                vars(model)["advance"] = program
