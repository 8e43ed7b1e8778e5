"""The parts that encoders and decoders are made of, attention aside."""

import math
from contextvars import ContextVar
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gmnmt.config import ModelConfig
from gmnmt.hardware import cpu_has

_POOL_SIZE, _MASK_RUN = 2**16, 128
_ROW_STEP = 64
_AMD_AVX512 = cpu_has("avx512_f") and cpu_has("sse4a") and torch.backends.mkldnn.is_available()


def compute_dtype(weight: Tensor) -> torch.dtype:
    """The type that a product with this weight will have."""
    device = weight.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, by the faster of torch's two CPU libraries.

    Torch gives float32 products to MKL, which leaves AVX-512 unused on AMD. oneDNN uses it.
    """
    if not x.is_cpu or x.numel() < _ROW_STEP // 2 * x.shape[-1]:
        return F.linear(x, weight, bias)
    reroute = _AMD_AVX512 and compute_dtype(weight) == torch.float32
    if not torch.is_grad_enabled():
        # oneDNN compiles a kernel for each shape, and searching meets every number of rows.
        rows = x.flatten(0, -2)
        padded = F.pad(rows, (0, 0, 0, -len(rows) % _ROW_STEP)) if len(rows) % _ROW_STEP else rows
        product = (
            _onednn_linear(padded, weight, bias) if reroute else F.linear(padded, weight, bias)
        )
        return product[: len(rows)].unflatten(0, x.shape[:-1])
    if not reroute:
        return F.linear(x, weight, bias)
    # oneDNN's product has no gradient, but a 1 x 1 convolution has, and a dilated one goes there.
    image = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    product = F.conv2d(image, weight[:, :, None, None], bias, dilation=2)
    return product.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


class Linear(nn.Linear):
    """`parts` Xavier-uniform maps from one input, computed as one product."""

    def __init__(self, inputs: int, outputs: int, parts: int = 1, bias: bool = True) -> None:
        self.parts = parts
        super().__init__(inputs, outputs * parts, bias)

    def reset_parameters(self) -> None:
        for part in self.weight.detach().chunk(self.parts):
            nn.init.xavier_uniform_(part)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


# Lets each training thread draw its own masks, whatever the order in which threads run.
dropout_generator: ContextVar[torch.Generator | None] = ContextVar("dropout", default=None)


@cache
def _mask_pool(rate: float) -> Tensor:
    order = torch.randperm(_POOL_SIZE, generator=torch.Generator().manual_seed(0))
    return (order >= rate * _POOL_SIZE) / (1 - rate)


class Dropout(nn.Module):
    """Dropout that, on a CPU, cuts its masks at random from one pre-drawn array.

    A random number for every element would cost more than the layers' products.
    """

    pool: Tensor

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.register_buffer("pool", _mask_pool(rate), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return x
        if not x.is_cpu:
            return F.dropout(x, self.rate)
        runs = self.pool.to(x.dtype).unfold(0, _MASK_RUN, 1)
        starts = torch.randint(
            len(runs), (x.numel() // _MASK_RUN + 1,), generator=dropout_generator.get()
        )
        return x * runs.index_select(0, starts).flatten()[: x.numel()].view(x.shape)


def sinusoids(positions: Tensor, size: int, exponent_scale: float = 1.0) -> Tensor:
    """[positions, size]: dimension 2k is sin(pos / 10000^(2k/size)), dimension 2k+1 the cosine."""
    exponents = torch.arange(0, size, 2, dtype=torch.float64) / size * exponent_scale
    angles = positions[:, None].double() / 10_000**exponents
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)[:, :size].float()


def add_positions(vectors: Tensor, positions: Tensor) -> Tensor:
    """embedding · √d + sinusoids"""
    return torch.add(positions, vectors, alpha=math.sqrt(vectors.shape[-1]))


class Residual(nn.Module):
    """The paper's Add(a, b) = LayerNorm(a + dropout(b)), or its pre-norm form."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.size)
        self.dropout = Dropout(config.dropout)
        self.pre_norm = config.norm == "pre"

    def read(self, x: Tensor) -> Tensor:
        """What the branch takes as its input."""
        return self.norm.forward(x) if self.pre_norm else x

    def add(self, x: Tensor, branch: Tensor | None) -> Tensor:
        if branch is not None:
            x = x + self.dropout.forward(branch)
        return x if self.pre_norm else self.norm.forward(x)


def final_norm(config: ModelConfig) -> nn.Module:
    return nn.LayerNorm(config.size) if config.norm == "pre" else nn.Identity()


class FeedForward(nn.Module):
    """Add(x, linear(relu(linear(x)))), or with SwiGLU silu(linear(x)) ⊙ linear(x) inside"""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.up = Linear(config.size, config.feed_forward, 1 + (config.activation == "swiglu"))
        self.down = Linear(config.feed_forward, config.size)
        self.residual = Residual(config)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.up(self.residual.read(x))
        if self.up.parts == 1:
            return self.residual.add(x, self.down(hidden.relu()))
        gates, values = hidden.chunk(2, -1)
        return self.residual.add(x, self.down(F.silu(gates) * values))
