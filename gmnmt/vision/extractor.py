"""One pass of a vision model over a photo, from which every visual node is pooled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gmnmt import hub
from gmnmt.config import View, VisionConfig
from gmnmt.errors import InputError
from gmnmt.vision.phrases import Box

if TYPE_CHECKING:
    from PIL.Image import Image

# The built-in extractor: raw colours, with nothing to download.
PIXELS = "pixels"
_KINDS = ("resnet", "vit", "dinov2", "dinov2_with_registers")


def made_by(config: VisionConfig) -> dict[str, Any]:
    """All that decides what a feature means."""
    extractor = hub.identity(config.extractor)
    return {"extractor": extractor, "layer": config.layer, "resolution": config.resolution}


@dataclass(frozen=True)
class PhotoFeatures:
    whole: Tensor  # [features]
    cells: Tensor  # [rows, columns, features]

    def pool(self, boxes: Sequence[Box]) -> Tensor:
        """[boxes, features] the mean of the cells, each weighted by its overlap with the box."""
        corners = torch.tensor(boxes, dtype=torch.float32).view(-1, 2, 2)

        def overlap(axis: int, count: int) -> Tensor:
            # Widened a little, so that even a line or a point touches a cell.
            low, high = corners[:, :1, axis] * count - 1e-3, corners[:, 1:, axis] * count + 1e-3
            cell = torch.arange(count)
            shares = (torch.minimum(high, cell + 1) - torch.maximum(low, cell)).clamp(min=0)
            return shares / shares.sum(1, keepdim=True)

        rows, columns, _ = self.cells.shape
        weights = overlap(1, rows)[:, :, None] * overlap(0, columns)[:, None, :]
        return weights.flatten(1) @ self.cells.flatten(0, 1)

    def nodes(self, view: View, boxes: Sequence[Box], grid: int) -> np.ndarray:
        """[nodes, features] in float16, as the store keeps them."""
        if view == "boxes":
            nodes = self.pool(boxes)
        elif view == "grid":
            nodes = F.adaptive_avg_pool2d(self.cells.permute(2, 0, 1), grid).flatten(1).T
        else:
            nodes = self.whole[None]
        return nodes.half().contiguous().numpy()


def _shortened(config: VisionConfig) -> Any:
    """The model's settings, without the layers (a ResNet's stages) after the chosen one."""
    name, layer = config.extractor, config.layer
    settings = hub.load("AutoConfig.from_pretrained", name)
    staged = settings.model_type == "resnet"
    if settings.model_type not in _KINDS:
        raise InputError(f"{name} is a {settings.model_type}, not one of {', '.join(_KINDS)}")
    if settings.model_type == "vit" and settings.image_size != config.resolution:
        raise InputError(f"{name} needs vision.resolution={settings.image_size}")
    depth = len(settings.depths) if staged else settings.num_hidden_layers
    if layer and layer > depth:
        raise InputError(f"vision.layer is {layer}, but {name} has only {depth}")
    if staged:
        settings.depths = settings.depths[:layer]
        settings.hidden_sizes = settings.hidden_sizes[:layer]
    else:
        settings.num_hidden_layers = layer or depth
    return settings


class Extractor:
    def __init__(self, config: VisionConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        self.revision: str | None = None
        self._model = None
        if (name := config.extractor) != PIXELS:
            settings = _shortened(config)
            self._model = hub.load_network("AutoModel", name, device, config=settings)
            self._normalise = hub.Normaliser(name, config.resolution)
            self.revision = hub.revision(name)

    @torch.inference_mode()
    def __call__(self, photos: Sequence["Image"]) -> list[PhotoFeatures]:
        if self._model is None:
            colours = hub.pixels(photos, self.config.resolution) / 64 - 2
            states = F.pixel_unshuffle(F.adaptive_avg_pool2d(colours, 32), 2)
        else:
            with hub.fastest_precision(self.device):
                output = self._model(pixel_values=self._normalise(photos).to(self.device))
            states = output.last_hidden_state.float().cpu()
        if states.ndim == 4:
            return [PhotoFeatures(maps.mean((1, 2)), maps.permute(1, 2, 0)) for maps in states]
        # A Transformer's class token comes first, and its patches last.
        side = int((states.shape[1] - 1) ** 0.5)
        return [PhotoFeatures(s[0], s[-side * side :].view(side, side, -1)) for s in states]
