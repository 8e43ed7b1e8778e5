"""A pretrained translator with 8-bit weights and products, as two ONNX graphs in a folder."""

import shutil
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gmnmt.batch import Batch, collate
from gmnmt.config import ModelConfig
from gmnmt.fast.exported import example_step
from gmnmt.fast.lowering import INT8
from gmnmt.fast.runtime import GRAPH, WEIGHTS, Program
from gmnmt.graph import Graph
from gmnmt.models.cache import DecoderState, flattened
from gmnmt.models.pretrained import PretrainedModel, visual_inputs

_ENCODER, _DECODER = "encoder", "decoder"
# Rounding to 8 bits magnifies a difference in a sum's last bit. In rows of whole vectors,
# padding cannot change the order of a sum, and so a batch changes no translation.
_VECTOR = 8


def _encoder_inputs(batch: Batch, config: ModelConfig, size: int, rows: Tensor) -> list[Tensor]:
    """For some rows whose sentences have one length, without their padding."""
    width, length = batch.source.ids.shape[1], int(batch.source.mask[rows[0]].sum())
    source = [part[rows, :length] for part in batch.source]
    if not size or config.exchange == "none":
        return source
    nodes, words, boxes = visual_inputs(batch.for_encoder(size, torch.float32), config)
    row, edge = (words // width == rows[:, None]).nonzero().T
    return [*source, nodes, row * length + words[edge] % width, boxes[edge]]


def write_int8(model: PretrainedModel, feature_size: int, folder: Path) -> None:
    import onnx

    from gmnmt.fast.tracing import trace

    def encode(*inputs: Tensor) -> list[Tensor]:
        return flattened(model.project(model.read(*inputs)))

    batch = collate([Graph(np.zeros(1, np.int64))])
    for name, function, inputs in (
        (_ENCODER, encode, _encoder_inputs(batch, model.config, feature_size, torch.arange(1))),
        (_DECODER, model.advance, example_step(model, 1, _VECTOR)),
    ):
        graph = trace(function, inputs, INT8)
        (own := folder / name).mkdir()
        onnx.save(graph, own / GRAPH, save_as_external_data=True, location=WEIGHTS)
        shutil.copymode(own / GRAPH, own / WEIGHTS)  # onnx lets only their owner read them.


class Int8Model(nn.Module):
    """It searches and scores as the PretrainedModel that was written to the folder."""

    def __init__(self, folder: Path, config: ModelConfig, lead: int | None, feature_size: int):
        super().__init__()
        self.config, self.lead, self.feature_size = config, lead, feature_size
        self._encode, self._advance = (Program.read(folder / n) for n in (_ENCODER, _DECODER))

    def encode(self, batch: Batch) -> tuple[list[Tensor], Tensor]:
        """A length at a time, so that no product is spent on padding."""
        lengths, owners = batch.source.mask.sum(1), batch.source.owners
        owners = F.pad(owners, (0, -owners.shape[1] % _VECTOR), value=-1)
        memory: list[Tensor] = []
        for length in lengths.unique().tolist():
            rows = (lengths == length).nonzero()[:, 0]
            parts = self._encode(*_encoder_inputs(batch, self.config, self.feature_size, rows))
            shape = len(owners), parts[0].shape[1], owners.shape[1], parts[0].shape[3]
            memory = memory or [torch.zeros(shape) for _ in parts]
            for whole, part in zip(memory, parts, strict=True):
                whole[rows, :, :length] = part
        return memory, owners

    def start(self, memory: tuple[list[Tensor], Tensor]) -> DecoderState:
        state = DecoderState(*memory)
        if self.lead is not None:
            self.step(np.full(len(memory[1]), self.lead), state)
        return state

    def step(self, tokens: np.ndarray, state: DecoderState) -> Tensor:
        return state.step(self._advance, tokens)

    def log_probs(self, batch: Batch) -> Tensor:
        state = self.start(self.encode(batch))
        return self.step(batch.target.ids.numpy(), state)[batch.scored]
