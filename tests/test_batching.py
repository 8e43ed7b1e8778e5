import numpy as np
import pytest

from gmnmt.corpus.batching import BatchPlan


def lengths(seed, count=1500):
    rng = np.random.default_rng(seed)
    source = rng.poisson(13, count) + 2
    return np.stack([source, (source + rng.integers(-3, 4, count)).clip(min=2)], 1)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_every_sentence_once_an_epoch_on_any_number_of_ranks(packed, ranks):
    plans = [BatchPlan(lengths(ranks), 500, 1, packed) for _ in range(ranks)]
    size = plans[0].batches_an_epoch
    epochs = [
        np.concatenate([plans[n % ranks][n][0] for n in range(start, start + size)])
        for start in (0, size)
    ]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(1500))
    assert epochs[0].tolist() != epochs[1].tolist()


@pytest.mark.parametrize("packed", [False, True])
def test_batches_keep_their_budget_and_are_mostly_real_tokens(packed):
    sizes = lengths(0)
    plan, slots = BatchPlan(sizes, 512, 1, packed), 0
    for sentences, (rows, widths) in plan.epoch(0):
        used = [np.bincount(rows, side).max() for side in sizes[sentences].T]
        assert not packed or (np.array(used) <= widths).all()
        assert (rows[-1] + 1) * max(*used, *widths) <= 512
        slots += (rows[-1] + 1) * max(used[1], widths[1])
    assert sizes[:, 1].sum() / slots > 0.9


@pytest.mark.parametrize("packed", [False, True])
def test_a_sentence_over_the_budget_gets_a_batch_of_its_own(packed):
    plan = BatchPlan(np.array([[200, 3], [2, 150], [2, 2]]), 10, 1, packed)
    assert sorted(np.concatenate([sentences for sentences, _ in plan.epoch(0)])) == [0, 1, 2]
