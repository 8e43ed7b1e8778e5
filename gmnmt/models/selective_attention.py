"""Selective Attention (Li et al. 2022): each word looks over the photo's patches."""

import torch
from torch import Tensor, nn

from gmnmt.batch import Batch
from gmnmt.config import ModelConfig
from gmnmt.models.attention import Attend, attention_bias
from gmnmt.models.graph_encoder import GraphEncoder, Memory
from gmnmt.models.layers import Dropout, Linear


class SelectiveAttention(nn.Module):
    """(1 - λ) ⊙ H + λ ⊙ A, with A = attention(H, patches) and λ = sigmoid(W · [A ; H])"""

    def __init__(self, config: ModelConfig, feature_size: int) -> None:
        super().__init__()
        self.text = GraphEncoder(config)
        self.query = Linear(config.size, config.size)
        self.embed_patches = nn.Sequential(
            Dropout(config.dropout), Linear(feature_size, config.size, parts=2)
        )
        self.attend = Attend(heads=1, dropout=config.attention_dropout)
        self.mix = Linear(2 * config.size, config.size)
        self.gate = nn.Sigmoid()

    def forward(self, words: Tensor, batch: Batch) -> Memory:
        text, owners = self.text(words, batch)
        if batch.has_nodes:
            patches, own = batch.beside_words(self.embed_patches(batch.nodes.to(words.dtype)))
            queries = self.query(text)
            seen = self.attend(queries, *patches.chunk(2, dim=2), attention_bias(own, 1, queries))
            has_photo = own.any(2, keepdim=True)
            share = self.gate(self.mix(torch.cat([seen, text], 2))) * has_photo
            text = (1 - share) * text + share * seen
        return Memory(text, owners)
