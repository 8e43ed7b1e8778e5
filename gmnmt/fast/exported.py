"""A model's search in ONNX Runtime, which has far less to do for each small operation."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gmnmt import fast
from gmnmt.batch import Batch, Tokens, collate
from gmnmt.fast.lowering import FLOAT32
from gmnmt.fast.runtime import Program
from gmnmt.graph import Graph
from gmnmt.models.graph_encoder import GatedMessages
from gmnmt.models.network import Memory, twin_of
from gmnmt.models.translation import TranslationModel

type _Function = Callable[..., Sequence[Tensor]]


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


def _checked(traced: _Function, written: _Function, *examples: Sequence[Tensor]) -> Program | None:
    """None after an unknown operation, or if a size of the first example got fixed."""
    from gmnmt.fast.tracing import trace

    with suppress(Exception):
        program = Program(trace(traced, examples[0], FLOAT32).SerializeToString())
        if torch.allclose(program(*examples[1])[0], written(*examples[1])[0], atol=1e-3):
            return program
    return None


def _text_encoder(model: TranslationModel) -> Program | None:
    """For sentences without a photo, which get no messages."""
    first, other = (collate([*map(Graph, map(np.arange, sizes))]) for sizes in ([2], [3, 5]))
    for part in (twin := twin_of(model)).modules():
        if isinstance(part, GatedMessages):
            vars(part)["forward"] = lambda receivers, *_: torch.zeros_like(receivers)

    def traced(*source: Tensor) -> list[Tensor]:
        return [twin.encode(replace(first, source=Tokens(*source))).states]

    return _checked(traced, lambda *_: [model.encode(other).states], first.source, other.source)


def _encode(model: TranslationModel, for_text: Program, batch: Batch) -> Memory:
    if batch.has_nodes:
        return type(model).encode(model, batch)
    return Memory(for_text(*batch.source)[0], batch.source.owners)


@torch.inference_mode()
def export(network: nn.Module) -> None:
    """Its weights must not change afterwards. What cannot be exported stays as it is."""
    for model in [part for part in network.modules() if isinstance(part, TranslationModel)]:
        if fast.knows(model) and (for_text := _text_encoder(model)):
            vars(model)["encode"] = partial(_encode, model, for_text)
        examples = example_step(model, 1, 3), example_step(model, 2, 5)
        if step := _checked(model.advance, model.advance, *examples):
            vars(model)["advance"] = step
