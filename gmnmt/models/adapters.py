"""What is trained on a frozen translator. Each part adds nothing until it has been trained."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gmnmt.models.graph_encoder import GatedMessages
from gmnmt.models.layers import LeftOut, Linear

# How far an adapter moves its map, for a given step of its own weights.
_REACH = 8.0


def _zeros(inputs: int, outputs: int) -> nn.Linear:
    linear = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(linear.weight)
    return linear


class LowRank(nn.Module):
    """W · x + scale · up · down · x, with W frozen (Hu et al. 2021)"""

    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(frozen.in_features, rank, bias=False)
        self.up = _zeros(rank, frozen.out_features)
        # T5's maps differ a hundredfold in size, and one learning rate has to suit them all.
        self.scale = _REACH * float(frozen.weight.float().square().mean().sqrt())

    def forward(self, x: Tensor) -> Tensor:
        return self.frozen(x) + self.up(self.down(x) * self.scale)

    @torch.no_grad()
    def merged(self) -> nn.Linear:
        """The frozen map, made to do the adapter's work too."""
        weight = self.frozen.weight.addmm(self.up.weight, self.down.weight, alpha=self.scale)
        self.frozen.weight = nn.Parameter(weight, requires_grad=False)
        return self.frozen


class Exchange(nn.Module):
    """The paper's gated messages between words x and boxes o, in the boxes' smaller size."""

    def __init__(self, word_size: int, size: int, is_last: bool) -> None:
        super().__init__()
        self.down, self.up = Linear(word_size, size), _zeros(size, word_size)
        self.to_words = GatedMessages(size)
        self.to_boxes = LeftOut() if is_last else GatedMessages(size)

    def forward(self, x: Tensor, o: Tensor, word: Tensor, box: Tensor) -> tuple[Tensor, Tensor]:
        # States grow a thousandfold through T5's layers, so a message is sized to its word.
        magnitude = x.detach().square().mean(-1, keepdim=True).sqrt() + 1e-6
        words, boxes = self.down(x / magnitude), F.layer_norm(o, o.shape[-1:])
        heard = self.up(self.to_words(words, boxes, word, box)) / o.shape[-1] ** 0.5
        return x + magnitude * heard, o + self.to_boxes(boxes, words, box, word)
