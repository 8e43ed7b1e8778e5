"""The ways of fusing a photo with a sentence, by the name that `model.encoder` gives them."""

from collections.abc import Callable
from typing import Any, get_args

from torch import nn

from gmnmt import plugins
from gmnmt.config import ModelConfig, View
from gmnmt.errors import InputError
from gmnmt.models.gated_fusion import GatedFusion
from gmnmt.models.graph_encoder import GraphEncoder, TextEncoder
from gmnmt.models.selective_attention import SelectiveAttention

type Encoder = tuple[Callable[..., nn.Module], View | None]  # and what it takes as visual nodes
ENCODERS: dict[str, Encoder] = {
    "text": (TextEncoder, None),
    "graph": (GraphEncoder, "boxes"),
    "gated-fusion": (GatedFusion, "photo"),
    "selective-attention": (SelectiveAttention, "grid"),
}


def _find(name: str) -> Encoder:
    if name in ENCODERS:
        return ENCODERS[name]
    if not plugins.is_plugin(name):
        known = ", ".join(ENCODERS)
        raise InputError(f"model.encoder is {name}, not one of {known} or package.module:Class")
    kind = plugins.find(name, nn.Module)
    view: Any = getattr(kind, "view", "photo")
    if view not in (*get_args(View), None):
        raise InputError(f"the view of {name} is {view!r}, not one of {get_args(View)} or None")
    return kind, view


def view_of(config: ModelConfig) -> View | None:
    """What this model sees of a photo."""
    return "photo" if config.task == "captioning" else _find(config.encoder)[1]


def options_of(config: ModelConfig) -> dict[str, Any]:
    """All of the encoder's own settings: those given, checked, and its defaults for the rest."""
    return plugins.checked_options(_find(config.encoder)[0], config.options)


def build_encoder(config: ModelConfig, feature_size: int) -> nn.Module:
    kind, view = _find(config.encoder)
    if view and not feature_size:
        return TextEncoder(config)
    return kind(config, feature_size if view else 0, **options_of(config))
