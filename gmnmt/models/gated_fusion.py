"""Gated Fusion (Wu et al. 2021): the whole photo, added to each word through a gate."""

import torch
from torch import Tensor, nn

from gmnmt.batch import Batch
from gmnmt.config import ModelConfig
from gmnmt.models.graph_encoder import GraphEncoder, Memory
from gmnmt.models.layers import Dropout, Linear


class GatedFusion(nn.Module):
    """H + λ ⊙ v, with λ = sigmoid(W · [H ; v])"""

    def __init__(self, config: ModelConfig, feature_size: int) -> None:
        super().__init__()
        self.text = GraphEncoder(config)
        self.embed_photo = nn.Sequential(Dropout(config.dropout), Linear(feature_size, config.size))
        self.mix = Linear(2 * config.size, config.size)
        self.gate = nn.Sigmoid()

    def forward(self, words: Tensor, batch: Batch) -> Memory:
        text, owners = self.text(words, batch)
        if batch.has_nodes:
            photos, own = batch.beside_words(self.embed_photo(batch.nodes.to(words.dtype)))
            photo = own.to(photos.dtype) @ photos  # Zero for a sentence without one.
            text = text + self.gate(self.mix(torch.cat([text, photo], 2))) * photo
        return Memory(text, owners)
