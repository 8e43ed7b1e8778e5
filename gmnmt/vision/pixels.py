"""Photos as the tensors that a vision model takes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from gmnmt.hardware import autocast, choose_dtype
from gmnmt.hub import Pretrained

if TYPE_CHECKING:
    from PIL.Image import Image


def pixels(photos: Sequence["Image"], resolution: int) -> Tensor:
    """[photos, 3, resolution, resolution] from 0 to 255"""
    resized = np.stack([np.asarray(photo.resize((resolution, resolution))) for photo in photos])
    return torch.from_numpy(resized).permute(0, 3, 1, 2).float()


class Normaliser:
    """Squashes whole photos to a square, so that boxes keep their places, and scales the values."""

    def __init__(self, model: Pretrained, resolution: int) -> None:
        self.mean, self.deviation = model.load(["*processor_config.json"], _mean_and_deviation)
        self.resolution = resolution

    def __call__(self, photos: Sequence["Image"]) -> Tensor:
        return (pixels(photos, self.resolution) - self.mean) / self.deviation


def _mean_and_deviation(transformers: Any, folder: Path) -> list[Tensor]:
    settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(folder)
    return [255 * torch.tensor(settings[key]).view(-1, 1, 1) for key in ("image_mean", "image_std")]


def fastest_precision(device: torch.device) -> torch.autocast:
    """For encoding photos. A run's own precision has no say, since all runs share one store."""
    return autocast(device, choose_dtype("auto", device))
