"""Models in the form in which they search fastest, and can no longer be trained or stored."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import torch

from gmnmt.config import Precision
from gmnmt.errors import InputError
from gmnmt.fast import frozen, runtime
from gmnmt.fast.exported import export
from gmnmt.hardware import choose_dtype
from gmnmt.runs.built_in import PACKAGED, find_model
from gmnmt.runs.model import Model, read_spec
from gmnmt.runs.quantised import load_quantised

# None is int8 where that can be had, and otherwise fp32.
type SearchPrecision = Precision | Literal["int8"] | None

log = logging.getLogger(__name__)


def freeze(model: Model, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
    frozen.merge_adapters(model.network)
    frozen.narrow(model.network, dtype)
    if runtime.AVAILABLE and device.type == "cpu" and dtype == torch.float32:
        export(model.network)


def _load(
    folders: Sequence[Path], device: torch.device, precision: SearchPrecision
) -> tuple[Model, torch.dtype]:
    if precision is None or precision == "int8":
        can_run = runtime.AVAILABLE and device.type == "cpu" and len(folders) == 1
        if can_run and read_spec(folders[0]).model.pretrained:
            try:
                return load_quantised(folders[0]), torch.float32
            except OSError as error:
                if precision:
                    raise
                log.warning(
                    "Using fp32, which is slower: int8 needs a cache to write to (%s)", error
                )
        if precision:
            raise InputError("int8 is for one model with a pretrained base, on a CPU")
        precision = "fp32"
    model, dtype = Model.load_ensemble(folders, device), choose_dtype(precision, device)
    freeze(model, device, dtype)
    return model, dtype


def load_for_search(
    names: Sequence[str | Path], device: torch.device, precision: SearchPrecision
) -> tuple[Model, torch.dtype]:
    """With no names, the packaged model. Also gives the type to compute in."""
    try:
        return _load([*map(find_model, names)] or [PACKAGED], device, precision)
    except InputError as error:
        if names:
            raise
        other = '--model small, or Translator.load("small")'
        raise InputError(f"{error}; or use the small model, which is offline: {other}") from error
