from types import SimpleNamespace

import pytest
import torch

from gmnmt.config import ModelConfig, TrainConfig
from gmnmt.constants import SPECIALS
from gmnmt.runs.model import Model
from gmnmt.text.moses_bpe import MosesBPE
from gmnmt.training.muon import Muon
from gmnmt.training.optimizer import Optimizer
from gmnmt.training.schedule import noam, peak_rate, share_of_peak
from gmnmt.training.spelling import Spelling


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


def spell(token):
    return MosesBPE.spelling(None, token)


def optimizer_of(network, tokens=(), **settings):
    codec = SimpleNamespace(source_tokens=tokens, target_tokens=tokens, spelling=spell)
    model = Model(SimpleNamespace(model=ModelConfig(size=4)), codec, network)
    return Optimizer(model, TrainConfig(**settings), torch.float32)


def test_spelling_steps_are_adams_on_added_ngram_vectors():
    tokens = [*SPECIALS, "hund", "hunde", "hund@@", "runde", "kunde", "katze", "a"]
    spelling, start = Spelling(tokens, spell, torch.device("cpu")), torch.randn(len(tokens), 4)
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


def test_muon_is_torchs_on_each_block():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in ((48, 16), (16, 16), (16, 40))]
    ours = [weight.clone().requires_grad_() for weight in start]
    blocks = [block.clone().requires_grad_() for weight in start for block in weight.split(16)]
    muon, reference = Muon(ours, 16, 0.1, torch.float32), torch.optim.Muon(blocks, 0.05, 0.1)
    for _ in range(4):
        gradients = [torch.randn_like(weight) for weight in start]
        for weight, gradient in zip(ours, gradients, strict=True):
            weight.grad = gradient.clone()
        for block, gradient in zip(
            blocks, (b for g in gradients for b in g.split(16)), strict=True
        ):
            block.grad = gradient.clone()
        muon.step(0.05)
        reference.step()
    first = [block for weight in start for block in weight.split(16)]
    for found, expected, old in zip(
        (b for w in ours for b in w.split(16)), blocks, first, strict=True
    ):
        assert (found - expected).norm() < 0.05 * (expected - old).norm()  # Torch's is in bfloat16.
