"""The parts that encoders and decoders are made of, attention aside."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn import Dropout

from gmnmt.config import ModelConfig
from gmnmt.constants import MAX_POSITIONS


class Linear(nn.Linear):
    """`nn.Linear` with the paper's initial values. It may hold several maps of one input."""

    def __init__(self, inputs: int, outputs: int, parts: int = 1, bias: bool = True) -> None:
        self.parts = parts
        super().__init__(inputs, outputs * parts, bias)

    def reset_parameters(self) -> None:
        for part in self.weight.detach().chunk(self.parts):
            nn.init.xavier_uniform_(part)
        if self.bias is not None:
            nn.init.zeros_(self.bias)


def sinusoids(positions: Tensor, size: int, exponent_scale: float = 1.0) -> Tensor:
    """[positions, size]: dimension 2k is sin(pos / 10000^(2k/size)), dimension 2k+1 the cosine."""
    exponents = torch.arange(0, size, 2, dtype=torch.float64) / size * exponent_scale
    angles = positions[:, None].double() / 10_000**exponents
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)[:, :size].float()


def add_positions(vectors: Tensor, positions: Tensor) -> Tensor:
    """embedding · √d + sinusoids"""
    return torch.add(positions, vectors, alpha=math.sqrt(vectors.shape[-1]))


class PositionalEncoding(nn.Module):
    table: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        table = sinusoids(torch.arange(MAX_POSITIONS), size)
        self.register_buffer("table", table, persistent=False)

    def forward(self, vectors: Tensor, positions: Tensor) -> Tensor:
        return add_positions(vectors, self.table[positions])


class Residual(nn.Module):
    """The paper's Add(a, f(a)) = LayerNorm(a + dropout(f(a))), as `add(a, f(read(a)))`.

    With pre-norm it is a + dropout(f(LayerNorm(a))).
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.size)
        self.dropout = Dropout(config.dropout)
        self.pre_norm = config.norm == "pre"

    def read(self, x: Tensor) -> Tensor:
        return self.norm(x) if self.pre_norm else x

    def add(self, x: Tensor, branch: Tensor) -> Tensor:
        x = x + self.dropout(branch)
        return x if self.pre_norm else self.norm(x)


def final_norm(config: ModelConfig) -> nn.Module:
    return nn.LayerNorm(config.size) if config.norm == "pre" else nn.Identity()


def swiglu(x: Tensor) -> Tensor:
    gates, values = x.chunk(2, -1)
    return F.silu(gates) * values


class FeedForward(nn.Module):
    """Add(x, linear(activation(linear(x))))"""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        gated = config.activation == "swiglu"
        self.up = Linear(config.size, config.feed_forward, parts=2 if gated else 1)
        self.activation = swiglu if gated else F.relu
        self.down = Linear(config.feed_forward, config.size)
        self.residual = Residual(config)

    def forward(self, x: Tensor) -> Tensor:
        return self.residual.add(x, self.down(self.activation(self.up(self.residual.read(x)))))


class Standardise(nn.Module):
    """(features - mean) / deviation, with those of the training set.

    Most of a raw feature is the same for every photo. Added to the words, that only does harm, and
    a gate shuts for good before it can learn anything.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(()))

    def fit(self, features: Tensor) -> None:
        """To [samples, size]."""
        self.mean = features.mean(0)
        self.deviation = (features - self.mean).square().mean().sqrt().clamp(min=1e-3)

    def forward(self, features: Tensor) -> Tensor:
        return ((features - self.mean) / self.deviation).to(features.dtype)


class LeftOut(nn.Module):
    """Stands for a part that a model lacks, and passes its first input on."""

    def forward(self, x: Tensor, *_: object) -> Tensor:
        return x

    read = add = forward
