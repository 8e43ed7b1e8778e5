"""Weights that are not trained need no adapters beside them, and no more bits than products."""

import torch
from torch import nn

from gmnmt.models.adapters import LowRank
from gmnmt.models.pretrained import PretrainedModel


def narrow(network: nn.Module, dtype: torch.dtype) -> None:
    """Hold a base's matrices in this type, for all networks that share them. Needs autocast."""
    for model in network.modules():
        for weight in model.parameters() if isinstance(model, PretrainedModel) else ():
            if weight.ndim == 2 and not weight.requires_grad:
                weight.data = weight.data.to(dtype)


def merge_adapters(network: nn.Module) -> None:
    """The network computes the same with a third of the products, but can no longer be stored."""
    for module in [*network.modules()]:
        for name, part in module.named_children():
            if isinstance(part, LowRank):
                setattr(module, name, part.merged())
