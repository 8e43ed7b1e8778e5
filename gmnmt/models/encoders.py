"""The ways of fusing a photo with a sentence, by the name that `model.encoder` gives them."""

from collections.abc import Callable

from torch import nn

from gmnmt.config import ModelConfig, View
from gmnmt.errors import InputError
from gmnmt.models.gated_fusion import GatedFusion
from gmnmt.models.graph_encoder import GraphEncoder
from gmnmt.models.selective_attention import SelectiveAttention

# Each encoder, and what it takes as visual nodes.
ENCODERS: dict[str, tuple[Callable[[ModelConfig, int], nn.Module], View | None]] = {
    "text": (GraphEncoder, None),
    "graph": (GraphEncoder, "boxes"),
    "gated-fusion": (GatedFusion, "photo"),
    "selective-attention": (SelectiveAttention, "grid"),
}


def view_of(config: ModelConfig) -> View | None:
    """What this model sees of a photo."""
    if config.task == "captioning":
        return "photo"
    if config.encoder not in ENCODERS:
        raise InputError(f"model.encoder is {config.encoder}, not one of {', '.join(ENCODERS)}")
    return ENCODERS[config.encoder][1]


def build_encoder(config: ModelConfig, feature_size: int) -> nn.Module:
    if view_of(config) and feature_size:
        return ENCODERS[config.encoder][0](config, feature_size)
    return GraphEncoder(config)
