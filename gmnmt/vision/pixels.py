"""Photos as the tensors that a vision model takes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from gmnmt.hardware import autocast, choose_dtype
from gmnmt.hub import Pretrained

if TYPE_CHECKING:
    from PIL.Image import Image

_BICUBIC = 3  # Pillow's number for that filter


def pixels(photos: Sequence[Image], resolution: int, resample: int = _BICUBIC) -> Tensor:
    """[photos, 3, resolution, resolution] from 0 to 255"""
    resized = [np.asarray(photo.resize((resolution, resolution), resample)) for photo in photos]
    return torch.from_numpy(np.stack(resized)).permute(0, 3, 1, 2).float()


class Normaliser:
    """Squashes whole photos to a square, so that boxes keep their places, and scales the values."""

    def __init__(self, model: Pretrained, resolution: int, bicubic: bool = False) -> None:
        """Unless `bicubic`, photos are resized with the filter that the model was trained on."""
        self.mean, self.deviation, own = model.load(["*processor_config.json"], _read_settings)
        self.resolution, self.resample = resolution, _BICUBIC if bicubic else own

    def __call__(self, photos: Sequence[Image]) -> Tensor:
        return (pixels(photos, self.resolution, self.resample) - self.mean) / self.deviation


def _read_settings(transformers: Any, folder: Path) -> tuple[Tensor, Tensor, int]:
    settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(folder)
    mean, deviation = (
        255 * torch.tensor(settings[key]).view(-1, 1, 1) for key in ("image_mean", "image_std")
    )
    return mean, deviation, settings.get("resample", _BICUBIC)


def fastest_precision(device: torch.device) -> torch.autocast:
    """For encoding photos. A run's own precision has no say, since all runs share one store."""
    return autocast(device, choose_dtype("auto", device))


def narrow_layers(model: nn.Module, device: torch.device) -> None:
    """Hold its layers' matrices in that precision, or autocast converts them at every call."""
    for name, part in model.named_modules():
        if isinstance(part, nn.Linear) and ".layer" in f".{name}":
            part.to(choose_dtype("auto", device))
