"""Whether a probe found that the photo matters to what a model writes, and by how much."""

from collections.abc import Iterator
from typing import Any, NamedTuple

USES = "uses the photo"
NO_EVIDENCE = "no evidence that it uses the photo"
_SIGNIFICANCE = 0.01
# With enough sentences any leak through a nearly shut gate is significant, so size counts too.
_LEAST_BLEU, _LEAST_ACCURACY = 1.0, 5.0


class Gain(NamedTuple):
    """What the right photo is worth over a wrong one."""

    what: str
    size: float
    interval: list[float]
    least: float  # that matters
    aware: bool  # whether the same sentences passed the awareness test

    @property
    def matters(self) -> bool:
        return self.aware and self.size >= self.least and self.interval[0] > 0

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.size:+zg} {self.what} (95%: {low:zg} to {high:zg})"


def _gains(result: dict[str, Any], where: str, level: float) -> Iterator[Gain]:
    aware = result["awareness"]["p"] < level
    for key, what, least in (
        ("bleu_gain", "BLEU", _LEAST_BLEU),
        ("relaxed", "points of accuracy", _LEAST_ACCURACY),
    ):
        if found := result.get(key):
            yield Gain(f"{what} {where}", found["gain"], found["interval"], least, aware)


def verdict(report: dict[str, Any]) -> str:
    """The finding, then the gain on whole sentences and the clearest gain with words hidden."""
    # One of several tests is enough, so each has to clear a stricter level (Bonferroni).
    level = _SIGNIFICANCE / (1 + len(report["masking"]))
    [whole] = _gains(report, "on whole sentences", level)
    hidden = [
        gain
        for mask, result in report["masking"].items()
        for gain in _gains(result, f"with {mask} hidden", level)
    ]
    hidden.sort(key=lambda gain: (gain.matters, gain.size / gain.least), reverse=True)
    if whole.matters:
        finding = USES
    elif any(gain.matters for gain in hidden):
        finding = f"{USES} when words are hidden"
    elif any(gain.aware for gain in (whole, *hidden)):
        finding = f"{NO_EVIDENCE} enough to matter"
    else:
        finding = NO_EVIDENCE
    return f"{finding}: {'; '.join(map(str, [whole, *hidden[:1]]))}"
