"""The training loss as it is defined. `gmnmt.fast.loss` gives the same for less work."""

import torch
import torch.nn.functional as F
from torch import Tensor


def smoothed_kl(
    states: Tensor, matrix: Tensor, gold: Tensor, pad: int, smoothing: float, consistency: float = 0
) -> Tensor:
    """KL(target ‖ prediction), summed over tokens and averaged over passes.

    `states` is [passes, tokens, size]. The target gives the gold token 1 - smoothing, padding
    nothing, and every other token an equal share of the rest. With two passes, the gradient also
    has that of consistency · KL(other pass ‖ this pass).
    """
    log_probs = F.linear(states, matrix).float().log_softmax(-1)
    target = torch.full_like(log_probs, smoothing / (len(matrix) - 2))
    target[:, torch.arange(len(gold)), gold] = 1 - smoothing
    target[:, :, pad] = 0
    loss = F.kl_div(log_probs, target, reduction="sum")
    pull = F.kl_div(log_probs, log_probs.flip(0).detach(), reduction="sum", log_target=True)
    pull = pull - pull.detach()  # It counts in the gradient, but not in the loss that is shown.
    return (loss + consistency * pull) / len(states)
