"""How often simulated experiments' intervals exclude 0: python scripts/calibration.py"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gmnmt.analysis.rendering import Table, as_markdown
from gmnmt.analysis.statistics import by_photo, difference
from gmnmt.scoring.metrics import bleu_of
from gmnmt.scoring.protocol import Protocol

SEEDS, TRIALS = (2, 3, 5, 10), 1000
BLEU = partial(bleu_of, protocol=Protocol.choose(tokenized=True))


class World(NamedTuple):
    """What moves the log-odds that an n-gram matches. 0.01 is worth about 0.2 BLEU."""

    photos: int = 1000
    sentences_a_photo: int = 1
    gain: float = 0.0  # the variant's true advantage
    seed: float = 0.0  # deviation of a run's quality on all photos alike
    taste: float = 0.0  # deviation of a variant's quality on one photo, whatever the seed
    luck: float = 0.4  # deviation of a run's quality on one photo


WORLDS = {
    "none; seeds equally good": World(),
    "none; seeds deviate by 0.5 BLEU": World(seed=0.025),
    "none; each variant suits other photos": World(taste=0.25),
    "none; both of those": World(seed=0.025, taste=0.25),
    "none; both, and 5 sentences a photo": World(200, 5, seed=0.025, taste=0.25),
    "1 BLEU; seeds equally good": World(gain=0.05),
    "1 BLEU; seeds deviate by 0.5 BLEU": World(gain=0.05, seed=0.025),
}


def simulate(world: World, seeds: int, rng: np.random.Generator) -> np.ndarray:
    """[sentences, 2 variants, seeds, 10] BLEU's counts."""
    quality = (
        rng.normal(-0.45, 0.8, (world.photos, 1, 1))
        + np.array([[world.gain], [0]])
        + rng.normal(0, world.seed, (2, seeds))
        + rng.normal(0, world.taste, (world.photos, 2, 1))
        + rng.normal(0, world.luck, (world.photos, 2, seeds))
    ).repeat(world.sentences_a_photo, 0)[..., None]
    wanted = rng.integers(6, 20, (len(quality), 1, 1, 1)) + np.zeros(quality.shape, int)
    length = wanted + rng.integers(-1, 2, quality.shape)
    totals = length - np.arange(4)
    matches = rng.binomial(totals, 1 / (1 + np.exp(-quality - [1.2, 0.3, -0.4, -1.0])))
    return np.concatenate([length, wanted, matches, totals], -1)


def share_found(world: World, seeds: int, trials: int) -> float:
    rng, found = np.random.default_rng(seeds), 0
    photos = [str(n) for n in range(world.photos) for _ in range(world.sentences_a_photo)]
    for _ in range(trials):
        counts = by_photo(simulate(world, seeds, rng), photos)
        gap = difference(counts[:, 0], counts[:, 1], BLEU)
        found += not gap.low <= 0 <= gap.high
    return found / trials


def main() -> None:
    rows = [
        [name, *(f"{share_found(world, seeds, TRIALS):.1%}" for seeds in SEEDS)]
        for name, world in WORLDS.items()
    ]
    print(as_markdown(Table(["true difference", *(f"{n} seeds" for n in SEEDS)], rows)))


if __name__ == "__main__":
    main()
