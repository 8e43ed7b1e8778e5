from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from gmnmt.checkpoint import Model
from gmnmt.config import ModelConfig, TrainConfig
from gmnmt.constants import PAD, SPECIALS
from gmnmt.training.loss import smoothed_kl
from gmnmt.training.optimizer import Optimizer, orthogonalise
from gmnmt.training.schedule import noam, peak_rate, share_of_peak
from gmnmt.training.spelling import Spelling


@pytest.mark.parametrize(("smoothing", "consistency"), [(0.1, 0), (0, 0), (0.2, 1.5)])
def test_loss_and_gradients_equal_kl_div(smoothing, consistency):
    torch.manual_seed(0)
    states = torch.randn(2 if consistency else 1, 700, 8, requires_grad=True)
    weight, gold = torch.randn(50, 8, requires_grad=True), torch.randint(2, 50, (700,))
    target = torch.full((700, 50), smoothing / 48).scatter(1, gold[:, None], 1 - smoothing)
    target[:, PAD] = 0
    log_probs = F.linear(states, weight).log_softmax(2)
    plain = F.kl_div(log_probs, target.expand_as(log_probs), reduction="sum") / len(states)
    pull = F.kl_div(log_probs, log_probs.flip(0).detach(), log_target=True, reduction="sum") / 2

    ours = smoothed_kl(states, weight, gold, smoothing, consistency)
    torch.testing.assert_close(ours, plain, rtol=1e-5, atol=0)
    torch.testing.assert_close(
        torch.autograd.grad(3 * ours, (states, weight)),
        torch.autograd.grad(3 * (plain + consistency * pull), (states, weight)),
        atol=1e-3,
        rtol=1e-4,
    )


def test_the_papers_schedule_is_noams():
    config = TrainConfig()
    assert peak_rate(config, 128) == pytest.approx(1.40e-3, abs=5e-6)
    for step in (1, 100, 4000, 80000):
        expected = 128**-0.5 * min(step**-0.5, step * 4000**-1.5)
        assert noam(step, 128, 4000) == pytest.approx(expected)
        assert peak_rate(config, 128) * share_of_peak(step, 80000, config) == pytest.approx(
            expected
        )


def test_the_cool_down_ends_near_zero_and_leaves_earlier_steps_alone():
    config = TrainConfig(warmup=100, cooldown=0.25)
    assert share_of_peak(400, 1000, config) == pytest.approx(0.5)
    assert 0 < share_of_peak(1000, 1000, config) < 0.002


def optimizer_of(network, tokens=(), **settings):
    codec = SimpleNamespace(source_tokens=tokens, target_tokens=tokens)
    model = Model(SimpleNamespace(model=ModelConfig(size=4)), codec, network)
    return Optimizer(model, TrainConfig(**settings), torch.float32)


def test_spelling_steps_are_adams_on_added_ngram_vectors():
    tokens = [*SPECIALS, "hund", "hunde", "hund@@", "runde", "kunde", "katze", "a"]
    spelling, start = Spelling(tokens, torch.device("cpu")), torch.randn(len(tokens), 4)
    shares = spelling.to_subwords @ torch.eye(spelling.count)
    ours = torch.nn.ParameterDict({"source_embedding": start.clone()})
    optimizer = optimizer_of(ours, tokens, rate=0.02, spelling_rate=0.01)
    own, added = start.clone().requires_grad_(), torch.zeros(spelling.count, 4, requires_grad=True)
    groups = [{"params": [own]}, {"params": [added], "lr": 0.01}]
    reference = torch.optim.Adam(groups, 0.02, (0.9, 0.98), 1e-9)
    for goal in torch.randn(5, 4):
        ours.zero_grad()
        reference.zero_grad()
        for table in (ours["source_embedding"], own + shares @ added):
            (table[tokens.index("hund")] - goal).square().sum().backward()
        optimizer.step(1)
        reference.step()
    torch.testing.assert_close(ours["source_embedding"], own + shares @ added)
    moved = (ours["source_embedding"] != start).any(1)
    assert [tokens[n] for n in moved.nonzero()] == ["hund", "hunde", "hund@@", "runde", "kunde"]


def test_adam_is_torchs():
    ours, theirs = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
    theirs.load_state_dict(ours.state_dict())
    optimizer = optimizer_of(ours, rate=0.02)
    reference = torch.optim.Adam(theirs.parameters(), 0.01, (0.9, 0.98), 1e-9)
    for x in torch.randn(5, 3, 4):
        for layer in (ours, theirs):
            layer.zero_grad()
            layer(x).square().sum().backward()
        optimizer.step(0.5)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("shape", [(3, 16, 32), (3, 32, 16)])
def test_muon_brings_singular_values_near_one(shape):
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalise(100 * torch.randn(shape), torch.float32))
    assert 0.6 < values.min() <= values.max() < 1.25
