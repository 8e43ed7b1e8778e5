"""Gated Fusion (Wu et al. 2021): the whole photo, added to each word through a gate."""

import torch
from torch import Tensor, nn

from gmnmt.batch import Batch
from gmnmt.config import ModelConfig
from gmnmt.models.graph_encoder import TextEncoder
from gmnmt.models.layers import Linear, Standardise
from gmnmt.models.network import Memory


class GatedFusion(nn.Module):
    """H + λ ⊙ v, with λ = sigmoid(W · [H ; v])"""

    def __init__(self, config: ModelConfig, feature_size: int) -> None:
        super().__init__()
        self.text = TextEncoder(config)
        self.standardise = Standardise(feature_size)
        self.embed_photo = nn.Sequential(
            nn.Dropout(config.dropout), Linear(feature_size, config.size)
        )
        self.mix = Linear(2 * config.size, config.size)
        self.gate = nn.Sigmoid()

    def forward(self, words: Tensor, batch: Batch) -> Memory:
        text, owners = self.text(words, batch)
        photos, mask = batch.beside_words(self.embed_photo(self.standardise(batch.nodes)))
        photo = mask.to(photos.dtype) @ photos  # For each word; zero without a photo.
        return Memory(text + self.gate(self.mix(torch.cat([text, photo], 2))) * photo, owners)
