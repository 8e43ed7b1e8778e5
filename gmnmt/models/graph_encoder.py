"""The graph encoder of Yin et al. (2020): attention within each modality, gates between them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gmnmt.batch import Batch, same_sentence
from gmnmt.config import ModelConfig
from gmnmt.models.attention import BoxAttention, SelfAttention, attention_bias
from gmnmt.models.layers import Dropout, FeedForward, Linear, Residual, final_norm
from gmnmt.models.rotary import Rotary, Turn


class Memory(NamedTuple):
    """What the decoder attends to."""

    states: Tensor  # [rows, length, size]
    owners: Tensor  # [rows, length] the sentence of each state, or -1


class GatedMessages(nn.Module):
    """m_i = Σ over joined j of sigmoid(G · [receiver_i ; sender_j]) ⊙ sender_j"""

    def __init__(self, size: int) -> None:
        super().__init__()
        # The two halves of G are applied once a node, and only added on each edge.
        self.receiver = Linear(size, size)
        self.sender = Linear(size, size, bias=False)
        self.gate = nn.Sigmoid()
        with torch.no_grad():
            whole = nn.init.xavier_uniform_(torch.empty(size, 2 * size))
            self.receiver.weight.copy_(whole[:, :size])
            self.sender.weight.copy_(whole[:, size:])

    def forward(self, receivers: Tensor, senders: Tensor, to: Tensor, of: Tensor) -> Tensor:
        """Edge e carries a message from flat sender `of[e]` to flat receiver `to[e]`."""
        senders = senders.flatten(0, 1)
        asked = self.receiver(receivers.flatten(0, 1))
        gates = self.gate(asked.index_select(0, to) + self.sender(senders).index_select(0, of))
        messages = (gates * senders.index_select(0, of)).to(asked.dtype)
        return torch.zeros_like(asked).index_add_(0, to, messages).view(receivers.shape)


class Side(nn.Module):
    """One modality's weights in one layer. Parts that could not reach the loss are left out."""

    def __init__(
        self, config: ModelConfig, attention: nn.Module, receives: bool, feeds: bool = True
    ) -> None:
        super().__init__()
        self.attention = attention
        self.messages = GatedMessages(config.size) if receives else None
        self.exchange = Residual(config) if receives else None
        self.feed_forward = FeedForward(config) if feeds else None

    def read(self, x: Tensor) -> Tensor:
        return self.exchange.read(x) if self.exchange else x

    def update(self, x: Tensor, messages: Tensor | None) -> Tensor:
        if self.exchange:
            x = self.exchange.add(x, messages)
        return self.feed_forward(x) if self.feed_forward else x


class GraphLayer(nn.Module):
    def __init__(self, config: ModelConfig, has_boxes: bool, boxes_read_later: bool) -> None:
        super().__init__()
        exchanges = has_boxes and config.exchange != "none"
        self.text = Side(config, SelfAttention(config, config.attention_dropout), exchanges)
        self.visual = self.text
        if has_boxes and not config.share_modalities:
            attention = BoxAttention(config, config.attention_dropout)
            self.visual = Side(config, attention, exchanges and boxes_read_later, boxes_read_later)
        self.boxes_read_later = boxes_read_later

    def forward(
        self,
        x: Tensor,
        word_bias: Tensor,
        turn: Turn | None,
        o: Tensor | None,
        box_bias: Tensor | None,
        edges: Tensor,
    ) -> tuple[Tensor, Tensor | None]:
        x = self.text.attention(x, word_bias, turn)
        if o is None:
            return self.text.update(x, None), None
        o = self.visual.attention(o, box_bias)
        to_words = to_boxes = None
        if self.text.messages:
            words, boxes = self.text.read(x), self.visual.read(o)
            to_words = self.text.messages(words, boxes, edges[0], edges[1])
            if self.visual.messages and self.boxes_read_later:
                to_boxes = self.visual.messages(boxes, words, edges[1], edges[0])
        o = self.visual.update(o, to_boxes) if self.boxes_read_later else None
        return self.text.update(x, to_words), o


class GraphEncoder(nn.Module):
    """With a feature size of 0 there is no visual side, which leaves a Transformer encoder."""

    def __init__(self, config: ModelConfig, feature_size: int = 0) -> None:
        super().__init__()
        self.config = config
        self.embed_boxes = None
        if feature_size:
            self.embed_boxes = nn.Sequential(
                *(Linear(feature_size, config.size), nn.ReLU(), Dropout(config.dropout)),
                *(Linear(config.size, config.size), nn.ReLU(), Dropout(config.dropout)),
            )
        self.outputs_boxes = feature_size > 0 and config.decoder_reads != "words"
        self.layers = nn.ModuleList(
            GraphLayer(config, feature_size > 0, remaining > 0 or self.outputs_boxes)
            for remaining in reversed(range(config.encoder_layers))
        )
        self.norm = final_norm(config)
        self.rotary = Rotary(config) if config.rotary else None

    def forward(self, words: Tensor, batch: Batch) -> Memory:
        """`words` is the embedded source, [rows, words, size]."""
        heads, owners = self.config.heads, batch.source.owners
        word_bias = attention_bias(same_sentence(owners, owners), heads, words)
        turn = self.rotary(batch.source.positions, words) if self.rotary else None
        boxes = box_bias = None
        if self.embed_boxes and batch.has_nodes:
            boxes = self.embed_boxes(batch.nodes.to(words.dtype))
            neighbours = same_sentence(batch.node_owners, batch.node_owners)
            box_bias = attention_bias(neighbours, heads, boxes)
        edges = batch.complete_edges() if self.config.exchange == "full" else batch.edges
        for layer in self.layers:
            words, boxes = layer(words, word_bias, turn, boxes, box_bias, edges)
        memory = Memory(self.norm(words), owners)
        return memory if boxes is None else self._with_boxes(memory, self.norm(boxes), batch)

    def _with_boxes(self, memory: Memory, nodes: Tensor, batch: Batch) -> Memory:
        (words, owners), (boxes, own) = memory, batch.beside_words(nodes)
        if self.config.decoder_reads == "boxes":
            # A sentence without a box falls back on its words.
            owners = owners.masked_fill(own.any(2), -1)
        return Memory(torch.cat([words, boxes], 1), torch.cat([owners, batch.slot_owners], 1))
