"""The learning rate as a pure function of the step."""

from gmnmt.config import TrainConfig


def noam(step: int, size: int, warmup: int) -> float:
    """d^-0.5 · min(step^-0.5, step · warmup^-1.5), with steps counted from 1."""
    return float(size**-0.5 * min(step**-0.5, step * warmup**-1.5))


def peak_rate(config: TrainConfig, size: int) -> float:
    return noam(config.warmup, size, config.warmup) if config.rate is None else config.rate


def share_of_peak(step: int, total: int, config: TrainConfig) -> float:
    """Noam's shape (flat without a warm-up), times a linear cool-down over the last steps."""
    warmup = config.warmup
    share = noam(step, 1, warmup) / noam(warmup, 1, warmup) if warmup else 1.0
    if config.cooldown:
        share *= min(1.0, (total - step + 1) / (config.cooldown * total))
    return share
