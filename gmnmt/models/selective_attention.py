"""Selective Attention (Li et al. 2022): each word looks over the photo's patches."""

import torch
from torch import Tensor, nn

from gmnmt.batch import Batch
from gmnmt.config import ModelConfig
from gmnmt.models.attention import Attend, split_heads
from gmnmt.models.graph_encoder import TextEncoder
from gmnmt.models.layers import Linear, Standardise
from gmnmt.models.network import Memory


class SelectiveAttention(nn.Module):
    """(1 - λ) ⊙ H + λ ⊙ A, with A = attention(H, patches) and λ = sigmoid(W · [A ; H])"""

    def __init__(self, config: ModelConfig, feature_size: int) -> None:
        super().__init__()
        self.text = TextEncoder(config)
        self.query = Linear(config.size, config.size)
        self.standardise = Standardise(feature_size)
        self.embed_patches = nn.Sequential(
            nn.Dropout(config.dropout), Linear(feature_size, config.size, parts=2)
        )
        self.attend = Attend(config.attention_dropout)
        self.mix = Linear(2 * config.size, config.size)
        self.gate = nn.Sigmoid()

    def forward(self, words: Tensor, batch: Batch) -> Memory:
        text, owners = self.text(words, batch)
        patches, mask = batch.beside_words(self.embed_patches(self.standardise(batch.nodes)))
        keys, values = split_heads(patches, heads=1, parts=2).unbind()
        seen = self.attend(self.query(text)[:, None], keys, values, mask)
        has_photo = mask.any(2, keepdim=True)
        share = self.gate(self.mix(torch.cat([seen, text], 2))) * has_photo
        return Memory((1 - share) * text + share * seen, owners)
