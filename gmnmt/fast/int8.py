"""A pretrained translator with 8-bit weights and products, as two ONNX graphs in a folder."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gmnmt.batch import Batch, collate
from gmnmt.config import ModelConfig
from gmnmt.fast.exported import example_step
from gmnmt.fast.lowering import INT8
from gmnmt.fast.runtime import Program
from gmnmt.graph import Graph
from gmnmt.models.cache import DecoderState, flattened
from gmnmt.models.pretrained import PretrainedModel, visual_inputs

_ENCODER, _DECODER = "encoder.onnx", "decoder.onnx"
# Rounding to 8 bits magnifies a difference in a sum's last bit. In rows of whole vectors,
# padding cannot change the order of a sum, and so a batch changes no translation.
_VECTOR = 8


def _encoder_inputs(batch: Batch, config: ModelConfig, feature_size: int) -> list[Tensor]:
    width = batch.source.ids.shape[1]
    extra = -width % _VECTOR
    gaps = zip(batch.source, (0, -1, 0), strict=True)
    source = [F.pad(part, (0, extra), value=gap) for part, gap in gaps]
    if not feature_size or config.exchange == "none":
        return source
    nodes, words, boxes = visual_inputs(batch.for_encoder(feature_size, torch.float32), config)
    return [*source, nodes, words + words // width * extra, boxes]


def write_int8(model: PretrainedModel, feature_size: int, folder: Path) -> None:
    import onnx

    from gmnmt.fast.tracing import trace

    def encode(*inputs: Tensor) -> list[Tensor]:
        return flattened(model.project(model.read(*inputs)))

    batch = collate([Graph(np.zeros(1, np.int64))])
    for name, function, inputs in (
        (_ENCODER, encode, _encoder_inputs(batch, model.config, feature_size)),
        (_DECODER, model.advance, example_step(model, 1, _VECTOR)),
    ):
        graph = trace(function, inputs, INT8)
        onnx.save(graph, folder / name, save_as_external_data=True, location=f"{name}.weights")


class Int8Model(nn.Module):
    """It searches and scores as the PretrainedModel that was written to the folder."""

    def __init__(self, folder: Path, config: ModelConfig, lead: int | None, feature_size: int):
        super().__init__()
        self.config, self.lead, self.feature_size = config, lead, feature_size
        self._encode, self._advance = (Program(folder / n, True) for n in (_ENCODER, _DECODER))

    def encode(self, batch: Batch) -> tuple[list[Tensor], Tensor]:
        inputs = _encoder_inputs(batch, self.config, self.feature_size)
        return self._encode(*inputs), inputs[1]

    def start(self, memory: tuple[list[Tensor], Tensor]) -> DecoderState:
        state = DecoderState(*memory)
        if self.lead is not None:
            self.step(np.full(len(memory[1]), self.lead), state)
        return state

    def step(self, tokens: np.ndarray, state: DecoderState) -> Tensor:
        return state.step(self._advance, tokens)

    def log_probs(self, batch: Batch) -> Tensor:
        state = self.start(self.encode(batch))
        steps = [self.step(tokens, state) for tokens in batch.target.ids.numpy().T]
        return torch.stack(steps, 1).flatten(0, 1)[batch.scored]
