"""The graph encoder of Yin et al. (2020): attention within each modality, gates between them.

As in the paper, x is the words' states [rows, words, size] and o the boxes' [rows, boxes, size].
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gmnmt.batch import Batch, same_sentence
from gmnmt.config import ModelConfig
from gmnmt.models.attention import BoxAttention, SelfAttention
from gmnmt.models.layers import FeedForward, LeftOut, Linear, Residual, final_norm
from gmnmt.models.network import Memory
from gmnmt.models.rotary import Rotary, Turn


class Edges(NamedTuple):
    among_words: Tensor  # [rows, words, words]
    among_boxes: Tensor  # [rows, boxes, boxes]
    word: Tensor  # [edges] edge e joins the flat words' word[e] to the flat boxes' box[e]
    box: Tensor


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

    def forward(self, receivers: Tensor, senders: Tensor, i: Tensor, j: Tensor) -> Tensor:
        """Edge e carries a message from flat sender j[e] to flat receiver i[e]."""
        senders = senders.flatten(0, 1)
        asked = self.receiver(receivers.flatten(0, 1))
        gates = self.gate(asked.index_select(0, i) + self.sender(senders).index_select(0, j))
        messages = (gates * senders.index_select(0, j)).to(asked.dtype)
        return torch.zeros_like(asked).index_add_(0, i, messages).view_as(receivers)


class Modality(nn.Module):
    """The words' weights in one layer, or the boxes'."""

    def __init__(
        self, config: ModelConfig, attention: nn.Module, receives: bool, is_read_later: bool = True
    ) -> None:
        super().__init__()
        self.attention = attention
        self.messages = GatedMessages(config.size) if receives else LeftOut()
        self.exchange = Residual(config) if receives else LeftOut()
        self.feed_forward = FeedForward(config) if is_read_later else LeftOut()


class GraphLayer(nn.Module):
    """The paper's layer. A variant that lacks a part has `LeftOut` there, which changes nothing."""

    def __init__(self, text: Modality, visual: Modality) -> None:
        super().__init__()
        self.text, self.visual = text, visual

    def forward(
        self, x: Tensor, o: Tensor, edges: Edges, turn: Turn | None
    ) -> tuple[Tensor, Tensor]:
        text, visual = self.text, self.visual
        x = text.attention(x, edges.among_words, turn)
        o = visual.attention(o, edges.among_boxes)
        words, boxes = text.exchange.read(x), visual.exchange.read(o)
        x = text.exchange.add(x, text.messages(words, boxes, edges.word, edges.box))
        o = visual.exchange.add(o, visual.messages(boxes, words, edges.box, edges.word))
        return text.feed_forward(x), visual.feed_forward(o)


def _layer(config: ModelConfig, has_boxes: bool, is_last: bool) -> GraphLayer:
    """A layer without the parts that an ablation drops, or that could not reach the loss."""
    exchanges = has_boxes and config.exchange != "none"
    text = Modality(config, SelfAttention(config, config.attention_dropout), exchanges)
    if not has_boxes:
        return GraphLayer(text, Modality(config, LeftOut(), receives=False, is_read_later=False))
    if config.share_modalities:
        return GraphLayer(text, text)
    read_later = not is_last or config.decoder_reads != "words"
    attention = BoxAttention(config, config.attention_dropout)
    return GraphLayer(text, Modality(config, attention, exchanges and read_later, read_later))


class GraphEncoder(nn.Module):
    """With a feature size of 0 there is no visual side, which leaves a Transformer encoder."""

    def __init__(self, config: ModelConfig, feature_size: int = 0) -> None:
        super().__init__()
        self.config, self.feature_size = config, feature_size
        self.embed_boxes: nn.Module = LeftOut()
        if feature_size:
            self.embed_boxes = nn.Sequential(
                *(Linear(feature_size, config.size), nn.ReLU(), nn.Dropout(config.dropout)),
                *(Linear(config.size, config.size), nn.ReLU(), nn.Dropout(config.dropout)),
            )
        self.layers = nn.ModuleList(
            _layer(config, feature_size > 0, number == config.encoder_layers)
            for number in range(1, config.encoder_layers + 1)
        )
        self.norm = final_norm(config)
        self.rotary = Rotary(config) if config.rotary else None

    def forward(self, words: Tensor, batch: Batch) -> Memory:
        """`words` is the embedded source, [rows, words, size]."""
        batch = batch.for_encoder(self.feature_size, words.dtype)
        owners, box_owners = batch.source.owners, batch.node_owners
        word, box = batch.complete_edges() if self.config.exchange == "full" else batch.edges
        edges = Edges(
            same_sentence(owners, owners), same_sentence(box_owners, box_owners), word, box
        )
        turn = self.rotary(batch.source.positions, words) if self.rotary else None
        x, o = words, self.embed_boxes(batch.nodes)
        for layer in self.layers:
            x, o = layer(x, o, edges, turn)
        if self.feature_size and self.config.decoder_reads != "words":
            return self._with_boxes(self.norm(x), self.norm(o), batch)
        return Memory(self.norm(x), owners)

    def _with_boxes(self, x: Tensor, o: Tensor, batch: Batch) -> Memory:
        """The ablations in which the decoder attends to boxes too, or to them only."""
        owners, (o, own) = batch.source.owners, batch.beside_words(o)
        box_owners = torch.where(own, owners[:, :, None], -1).amax(1)
        if self.config.decoder_reads == "boxes":
            # A sentence without a box falls back on its words.
            owners = owners.masked_fill(own.any(2), -1)
        return Memory(torch.cat([x, o], 1), torch.cat([owners, box_owners], 1))


class TextEncoder(GraphEncoder):
    """A Transformer encoder: the same, without a visual side."""

    def __init__(self, config: ModelConfig, feature_size: int = 0) -> None:
        super().__init__(config)
