"""The label-smoothed KL loss in closed form, which never holds all the logits at once.

With logits z = W · h and a smoothed target t, KL(t ‖ softmax z) = logsumexp z - (t · W) · h - H(t).
Only the first term needs the whole vocabulary.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gmnmt.fast.kernels import ROW_STEP, compute_dtype, linear

_ROWS_A_CHUNK, _ROWS_A_GPU_CHUNK = 512, 16_384


class _LogSumExp(torch.autograd.Function):
    """Σ logsumexp(W · h). Its gradients are taken while each chunk is still in the cache."""

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, weight: Tensor, gold: Tensor, pad: int, consistency: float
    ) -> Tensor:
        def apart(x: Tensor) -> Tensor:
            # Pulling pass a towards a fixed pass b adds consistency · (p_a - p_b) to a's logit
            # gradient. That is linear in p, so it can be applied to the small matrices instead.
            return x + consistency * (x - x.flip(0)) if len(x) > 1 else x

        matrix = weight.to(compute_dtype(weight))
        trained = weight.requires_grad
        # Laying a large matrix out anew costs more than it saves on a frozen model's small batches.
        transposed = matrix.T.contiguous() if trained else matrix.T
        count = states.shape[0] * states.shape[1]

        def chunked(x: Tensor) -> tuple[Tensor, ...]:
            # Padded, so that the products come in few shapes. Zero rows add no gradient.
            padded = F.pad(x.flatten(0, 1), (0, 0, 0, -count % ROW_STEP))
            return padded.split(_ROWS_A_CHUNK if x.is_cpu else _ROWS_A_GPU_CHUNK)

        answers = gold.expand(len(states), -1)[:, :, None]
        parts = (states.to(matrix.dtype), apart(states).to(matrix.dtype), answers)
        totals, expected, weight_gradient = (
            [],
            [],
            weight.new_zeros(transposed.shape if trained else (0, 0)),
        )
        for chunk, moved, answer in zip(*map(chunked, parts), strict=True):
            logits = linear(chunk, matrix)
            probabilities = logits.softmax(1, dtype=logits.dtype)
            # z - log p is the same in every column.
            chosen = probabilities.gather(1, answer).float().clamp(min=1e-37)
            totals.append((logits.gather(1, answer) - chosen.log()) * (answer != pad))
            expected.append(linear(probabilities, transposed))
            if trained:
                weight_gradient += linear(moved.T.contiguous(), probabilities.T)
        ctx.save_for_backward(
            apart(torch.cat(expected)[:count].float().view(states.shape)), weight_gradient.T
        )
        return torch.cat(totals)[:count].sum()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None, None, None, None]:
        state_gradient, weight_gradient = ctx.saved_tensors
        weight_gradient = weight_gradient * gradients[0] if ctx.needs_input_grad[1] else None
        return state_gradient * gradients[0], weight_gradient, None, None, None


def smoothed_kl(
    states: Tensor, weight: Tensor, gold: Tensor, pad: int, smoothing: float, consistency: float = 0
) -> Tensor:
    """As `gmnmt.models.loss.smoothed_kl`. Where `gold` is padding, nothing counts."""
    real = gold != pad
    states = states.float() * real[:, None]
    other = smoothing / (len(weight) - 2)
    wanted = (1 - smoothing - other) * F.embedding(gold, weight).float()
    entropy = 0.0
    if smoothing:
        wanted = wanted + other * (weight.sum(0, dtype=torch.float32) - weight[pad])
        entropy = -(1 - smoothing) * math.log(1 - smoothing) - smoothing * math.log(other)
    total = _LogSumExp.apply(states, weight, gold, pad, consistency) - (states * wanted).sum()
    return total / len(states) - entropy * real.sum()
