"""One pass of a vision model over a photo, from which every visual node is pooled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import isqrt
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gmnmt import hub
from gmnmt.config import View, VisionConfig
from gmnmt.errors import InputError
from gmnmt.graph import Box
from gmnmt.vision.pixels import Normaliser, fastest_precision, narrow_layers, pixels

if TYPE_CHECKING:
    from PIL.Image import Image

# The built-in extractor: raw colours, with nothing to download.
PIXELS = "pixels"
# SigLIP 2 is of the type `siglip`, except for its NaFlex kind, which is `siglip2`.
_CLIP, _SIGLIP, _NAFLEX = "clip_vision_model", "siglip_vision_model", "siglip2_vision_model"
_KINDS = (
    *("resnet", "vit", "dinov2", "dinov2_with_registers", "clip", "siglip", "siglip2"),
    *(_CLIP, _SIGLIP, _NAFLEX),
)


def made_by(config: VisionConfig) -> dict[str, Any]:
    """All that decides what a feature means."""
    extractor = hub.identity(config.extractor)
    maker = {"extractor": extractor, "layer": config.layer, "resolution": config.resolution}
    return maker if config.pooling == "mean" else {**maker, "pooling": config.pooling}


def same_features(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Whether two records of what made features agree, though one may lack the revision."""
    names = str(first.get("extractor")), str(second.get("extractor"))
    return hub.may_be_same(*names) and {**first, "extractor": ""} == {**second, "extractor": ""}


@torch.inference_mode()
def _attention_pool(head: Any, weights: Tensor, cells: Tensor) -> Tensor:
    """SigLIP's own pooling, confined to each box. The results can be compared with its texts."""
    weights, cells = (part.to(head.probe.device) for part in (weights, cells[None]))
    probes = head.probe.expand(1, len(weights), -1)
    x = head.attention(probes, cells, cells, attn_mask=weights.log(), need_weights=False)[0][0]
    return (x + head.mlp(head.layernorm(x))).cpu()


def _cells_outermost(_: object, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """The layout in which torch's attention takes one product, and not one for each cell."""
    return inputs[0].transpose(0, 1).contiguous().transpose(0, 1), *inputs[1:]


@dataclass(frozen=True)
class PhotoFeatures:
    whole: Tensor  # [features]
    cells: Tensor  # [rows, columns, features]
    combine: Callable[[Tensor, Tensor], Tensor] = torch.matmul  # [boxes, cells] weights and cells

    def pool(self, boxes: Sequence[Box]) -> Tensor:
        """[boxes, features] from the cells, each weighted by its overlap with the box."""
        corners = torch.tensor(boxes, dtype=torch.float32).view(-1, 2, 2)

        def overlap(axis: int, count: int) -> Tensor:
            # Widened a little, so that even a line or a point touches a cell.
            low, high = corners[:, :1, axis] * count - 1e-3, corners[:, 1:, axis] * count + 1e-3
            cell = torch.arange(count)
            shares = (torch.minimum(high, cell + 1) - torch.maximum(low, cell)).clamp(min=0)
            return shares / shares.sum(1, keepdim=True)

        rows, columns, _ = self.cells.shape
        weights = overlap(1, rows)[:, :, None] * overlap(0, columns)[:, None, :]
        combine = self.combine if len(boxes) else torch.matmul
        return combine(weights.flatten(1), self.cells.flatten(0, 1))

    def nodes(self, view: View, boxes: Sequence[Box], grid: int) -> np.ndarray:
        """[nodes, features] in float16, as the store keeps them."""
        if view == "boxes":
            nodes = self.pool(boxes)
        elif view == "grid":
            nodes = F.adaptive_avg_pool2d(self.cells.permute(2, 0, 1), grid).flatten(1).T
        else:
            nodes = self.whole[None]
        return nodes.half().contiguous().numpy()


def _shortened(settings: Any, config: VisionConfig) -> Any:
    """The vision tower's settings, without the layers (a ResNet's stages) after the chosen one."""
    settings = getattr(settings, "vision_config", settings)
    name, kind = config.extractor, settings.model_type
    if kind in ("vit", _CLIP, _SIGLIP) and settings.image_size != config.resolution:
        raise InputError(f"{name} needs vision.resolution={settings.image_size}")
    if kind == _NAFLEX and config.resolution % settings.patch_size:
        raise InputError(f"{name} needs a vision.resolution that {settings.patch_size} divides")
    depth = len(settings.depths) if kind == "resnet" else settings.num_hidden_layers
    if (layer := config.layer or depth) > depth:
        raise InputError(f"vision.layer is {layer}, but {name} has only {depth}")
    if kind == "resnet":
        settings.depths = settings.depths[:layer]
        settings.hidden_sizes = settings.hidden_sizes[:layer]
    else:
        settings.num_hidden_layers = layer
    if kind in (_SIGLIP, _NAFLEX) and layer < depth:
        settings.vision_use_head = False  # It has learnt to pool the last layer only.
    return settings


def _as_patches(colours: Tensor, size: int) -> dict[str, Tensor]:
    """NaFlex's inputs. Every photo is the same square, so nothing is padded."""
    patches = colours.unfold(2, size, size).unfold(3, size, size).permute(0, 2, 3, 4, 5, 1)
    photos, rows, columns = patches.shape[:3]
    return {
        "pixel_values": patches.reshape(photos, rows * columns, -1),
        "pixel_attention_mask": colours.new_ones(photos, rows * columns, dtype=torch.long),
        "spatial_shapes": torch.tensor([[rows, columns]] * photos),
    }


class Extractor:
    def __init__(self, config: VisionConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        self._model: Any = None
        self._combine: Callable[[Tensor, Tensor], Tensor] = torch.matmul
        if config.extractor != PIXELS:
            model = hub.Pretrained(config.extractor, "vision model", extra="vision")
            settings = _shortened(model.config(_KINDS), config)
            # ViT's pooler is not used, and classifiers are published without it.
            options = {"add_pooling_layer": False} if settings.model_type == "vit" else {}
            self._model = model.network("AutoModel", settings, **options).to(device)
            narrow_layers(self._model, device)
            if hasattr(self._model, "head"):
                self._model.head.register_forward_pre_hook(_cells_outermost)
            # The others' stored features were resized bicubically, and new ones must match them.
            bicubic = settings.model_type not in (_CLIP, _SIGLIP, _NAFLEX)
            self._normalise = Normaliser(model, config.resolution, bicubic)
        if config.pooling == "attention":
            if not hasattr(self._model, "head"):
                raise InputError("vision.pooling=attention needs a SigLIP, with vision.layer=null")
            self._combine = partial(_attention_pool, self._model.head)

    @torch.inference_mode()
    def __call__(self, photos: Sequence[Image]) -> list[PhotoFeatures]:
        if self._model is None:
            colours = pixels(photos, self.config.resolution) / 64 - 2
            return _from_maps(F.pixel_unshuffle(F.adaptive_avg_pool2d(colours, 32), 2))
        settings, colours = self._model.config, self._normalise(photos).to(self.device)
        with fastest_precision(self.device):
            if settings.model_type == _NAFLEX:
                output = self._model(**_as_patches(colours, settings.patch_size))
            else:
                output = self._model(pixel_values=colours)
        states = output.last_hidden_state.float().cpu()
        if settings.model_type == "resnet":
            return _from_maps(states)
        # Patches come last, after a class token if there is one.
        has_class = settings.model_type not in (_SIGLIP, _NAFLEX)
        side = isqrt(states.shape[1] - has_class)
        cells = states[:, -side * side :].unflatten(1, (side, side))
        if output.pooler_output is not None:
            wholes = output.pooler_output.float().cpu()
        else:
            wholes = states[:, 0] if has_class else states.mean(1)
        return [PhotoFeatures(*seen, self._combine) for seen in zip(wholes, cells, strict=True)]


def _from_maps(batch: Tensor) -> list[PhotoFeatures]:
    """batch: [photos, features, rows, columns]"""
    return [PhotoFeatures(maps.mean((1, 2)), maps.permute(1, 2, 0)) for maps in batch]
