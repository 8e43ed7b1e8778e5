"""A network's stored tensors by name: its weights, and buffers such as BatchNorm's statistics."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import safetensors
import torch
from torch import Tensor

from gmnmt.errors import InputError
from gmnmt.models.network import Network

type Weights = dict[str, Tensor]


def weights_of(network: Network) -> Weights:
    return {name: tensor.detach().cpu().clone() for name, tensor in network.stored().items()}


@torch.no_grad()
def set_weights(network: Network, weights: Mapping[str, Tensor], origin: object) -> None:
    ours = network.stored()
    # Version 1 stored no buffers, and its models ran with their initial values.
    needed = ours.keys() - dict(network.named_buffers()).keys()
    for name in sorted(needed | weights.keys()):
        if name not in ours or name not in weights or ours[name].shape != weights[name].shape:
            raise InputError(f"{origin} does not fit the model's settings, first at {name}")
        ours[name].copy_(weights[name])


def mean_weights(members: Sequence[Mapping[str, Tensor]]) -> Weights:
    """A counter is the last member's."""
    return {
        name: torch.stack([member.get(name, last) for member in members]).mean(0)
        if last.is_floating_point()
        else last
        for name, last in members[-1].items()
    }


def are_finite(weights: Mapping[str, Tensor]) -> bool:
    return all(weight.sum(dtype=torch.float32).isfinite() for weight in weights.values())


def read_tensors(path: Path) -> tuple[Weights, dict[str, str]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from error
