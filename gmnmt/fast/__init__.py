"""Speed, applied to the plain models from outside. Each part is tested against them."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from torch import nn

from gmnmt.batch import Batch, collate
from gmnmt.config import ModelConfig
from gmnmt.constants import Specials
from gmnmt.fast import kernels, packing
from gmnmt.fast.int8 import Int8Model
from gmnmt.graph import Graph
from gmnmt.models.captioning import CaptionModel
from gmnmt.models.gated_fusion import GatedFusion
from gmnmt.models.graph_encoder import GraphEncoder, TextEncoder
from gmnmt.models.network import twin_of
from gmnmt.models.selective_attention import SelectiveAttention
from gmnmt.models.translation import TranslationModel

# These reach other words and nodes only through the batch's masks.
_ENCODERS = (GraphEncoder, TextEncoder, GatedFusion, SelectiveAttention)
# These keep nothing from one call to the next, and draw no random numbers of their own.
_STOCK = (
    *(nn.Linear, nn.Embedding, nn.LayerNorm, nn.Dropout, nn.ReLU, nn.Sigmoid, nn.Softmax),
    *(nn.Identity, nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.RMSNorm, Int8Model),
)


def _is_known(module: nn.Module) -> bool:
    if isinstance(module, TranslationModel):
        return type(module.encoder) in _ENCODERS
    if isinstance(module, nn.LSTM):
        return not module.dropout
    return type(module) in _STOCK or type(module).__module__.startswith("gmnmt.models.")


def knows(network: nn.Module) -> bool:
    """Whether its sentences may share rows, and its calls run side by side or be recorded."""
    return all(map(_is_known, network.modules()))


def can_record(network: nn.Module, config: ModelConfig) -> bool:
    """Joining all words to all boxes, or a lead token, gives shapes that only the device knows."""
    has_lead = getattr(network, "lead", None) is not None
    return config.task == "translation" and config.exchange != "full" and not has_lead


def accelerated[M: nn.Module](network: M) -> M:
    """A twin that shares the network's weights, and computes the same with faster kernels."""
    twin = twin_of(network)
    for module in twin.modules():
        kernels.apply(module)
        if isinstance(module, TranslationModel) and not knows(module):
            vars(module)["encode"] = partial(packing.encode_apart, module.encode)
    return twin


class Collator:
    """Lays graphs out with as little padding as this network's accelerated twin allows."""

    def __init__(self, network: nn.Module, specials: Specials) -> None:
        self.specials, self.known = specials, knows(network)
        self.has_packing = not any(isinstance(part, CaptionModel) for part in network.modules())

    def __call__(
        self,
        graphs: Sequence[Graph],
        targets: Sequence[np.ndarray] = (),
        layout: packing.Layout | None = None,
    ) -> Batch:
        if self.has_packing and self.known:
            return packing.pack(graphs, targets, self.specials, layout)
        if self.has_packing and layout:
            return packing.pack_targets(graphs, targets, self.specials, layout)
        return collate(graphs, targets, self.specials)
