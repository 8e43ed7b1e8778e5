"""Each part of the fast path against the plain model."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from networks import VARIANTS, network, random_graphs, random_ids, small_config

from gmnmt import fast
from gmnmt.batch import collate
from gmnmt.config import SearchConfig, TrainConfig
from gmnmt.constants import PAD, USUAL
from gmnmt.fast import kernels
from gmnmt.fast import loss as fused
from gmnmt.fast.cuda_graphs import padded
from gmnmt.fast.packing import Layout, pack
from gmnmt.graph import Graph
from gmnmt.models import loss as plain
from gmnmt.search import search
from gmnmt.training.objective import Objective

PACKED = Layout(np.array([0, 0, 0, 1, 2, 2, 2, 2, 3, 3, 4, 4]), (40, 48))
RECORDED = sorted(VARIANTS.keys() - {"captioner", "plug-in", "all-joined"})


def setting(variant, count=12, seed=1, **changes):
    config, rng = small_config(**VARIANTS[variant], **changes), np.random.default_rng(seed)
    targets = [random_ids(rng) for _ in range(count)]
    return network(config), random_graphs(config, rng, count), targets


def differentiate(objective, batch):
    loss, weights = objective(batch), [*objective.network.parameters()]
    return loss, torch.autograd.grad(loss, weights, materialize_grads=True)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("layout", [None, PACKED], ids=["a row each", "packed"])
@pytest.mark.parametrize("photos", [True, False])
def test_loss_and_gradients_are_the_plain_models(variant, layout, photos):
    model, graphs, targets = setting(variant)
    if not photos and variant != "captioner":
        graphs = [graph.without_photo() for graph in graphs]
    quick, written = (Objective(model, USUAL, TrainConfig(fast=on), None) for on in (True, False))
    found = differentiate(quick, fast.Collator(model, USUAL)(graphs, targets, layout))
    expected = differentiate(written, collate(graphs, targets))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("count", [1, 40])
@torch.no_grad()
def test_search_finds_what_the_plain_model_does(variant, count):
    model, graphs, _ = setting(variant, count)
    twin, lengths = fast.accelerated(model), np.array([len(graph.tokens) for graph in graphs])
    rules = SearchConfig(min_ratio=0.5, max_ratio=1)
    found = search(twin, twin.encode(fast.Collator(model, USUAL)(graphs)), lengths, rules)
    expected = search(model, model.encode(collate(graphs)), lengths, rules)
    assert [own[0].tokens for own in found] == [own[0].tokens for own in expected]


def test_the_twin_shares_the_weights_and_leaves_the_model_as_written():
    model = setting("graph")[0]
    twin = fast.accelerated(model)
    assert all(a is b for a, b in zip(twin.parameters(), model.parameters(), strict=True))
    assert sum("forward" in vars(module) for module in twin.modules()) > 20
    assert not any("forward" in vars(module) for module in model.modules())


def test_a_module_that_it_does_not_know_runs_as_written():
    model = setting("graph")[0]
    assert fast.knows(model)
    model.encoder.embed_boxes.append(torch.nn.BatchNorm1d(3))
    assert not fast.knows(model)
    assert not fast.knows(setting("plug-in")[0])


@pytest.mark.parametrize(("smoothing", "consistency"), [(0.1, 0), (0, 0), (0.2, 1.5)])
def test_the_fused_loss_is_the_plain_one(smoothing, consistency):
    torch.manual_seed(0)
    states = torch.randn(2 if consistency else 1, 700, 8, requires_grad=True)
    weight, gold = torch.randn(50, 8, requires_grad=True), torch.randint(2, 50, (700,))
    ours, theirs = (
        kind.smoothed_kl(states, weight, gold, PAD, smoothing, consistency)
        for kind in (fused, plain)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=0)
    gradients = [torch.autograd.grad(3 * loss, (states, weight)) for loss in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


def test_pooled_dropout_is_unbiased_in_every_column_and_fresh_each_time():
    torch.manual_seed(0)
    dropout, ones = fast.accelerated(torch.nn.Dropout(0.3)), torch.ones(4000, 50)
    first, second = dropout(ones), dropout(ones)
    assert (first == 0).float().mean().item() == pytest.approx(0.3, abs=0.01)
    assert (first.mean(0) - 1).abs().max() < 0.05
    assert ((first == 0) & (second == 0)).float().mean().item() == pytest.approx(0.09, abs=0.01)
    assert dropout.eval()(ones) is ones


def test_the_rerouted_product_is_torchs(monkeypatch):
    monkeypatch.setattr(kernels, "_AMD_AVX512", True)
    x, weight, bias = torch.randn(30, 20, 64), torch.randn(128, 64), torch.randn(128)
    expected = F.linear(x, weight, bias)
    for gradients in (False, True):
        with torch.set_grad_enabled(gradients):
            torch.testing.assert_close(kernels.linear(x, weight, bias), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("variant", RECORDED)
@pytest.mark.parametrize("seed", range(6))
def test_padding_to_a_recorded_shape_changes_no_loss_or_gradient(variant, seed):
    count, passes = (1, 1, 9, 9, 11, 22)[seed], 1 + seed % 2
    model, graphs, targets = setting(variant, count, seed)
    if seed == 2:
        graphs = [graph.without_photo() for graph in graphs]
    layout = Layout(np.arange(count * passes) // 2) if seed == 5 else None
    batch = pack(graphs * passes, targets * passes, USUAL, layout)
    objective = Objective(model, USUAL, TrainConfig(consistency=passes - 1), None)
    found = differentiate(objective, padded(batch, passes, PAD))
    torch.testing.assert_close(found, differentiate(objective, batch), atol=1e-3, rtol=1e-4)


def test_batches_of_about_one_size_share_a_shape():
    def shape(count):
        graph = Graph(np.arange(4, 17), np.ones((3, 2), np.float16), np.array([[0, 1], [2, 2]]))
        batch, shapes = pack([graph] * count, [np.arange(4, 15)] * count, USUAL), []
        padded(batch, 1, PAD).map(lambda tensor: shapes.append(tensor.shape))
        return shapes

    assert shape(50) == shape(55) != shape(100)


def on_a_device_without_values(variant):
    """Meta tensors take the branches for a GPU, and fail wherever a value would be waited for."""
    model, graphs, targets = (
        setting(variant, rotary=True) if variant == "graph" else setting(variant)
    )
    batch = padded(pack(graphs * 2, targets * 2, USUAL, PACKED.repeated(2)), 2, PAD)
    objective = Objective(model.train().to("meta"), USUAL, TrainConfig(consistency=1), None)
    return differentiate(objective, batch.map(lambda tensor: tensor.to("meta")))


@pytest.mark.parametrize("variant", RECORDED)
def test_what_is_recorded_never_waits_for_the_device(variant, monkeypatch):
    fused_calls, attend = [], F.scaled_dot_product_attention
    monkeypatch.setattr(
        F, "scaled_dot_product_attention", lambda *given: fused_calls.append(1) or attend(*given)
    )
    assert on_a_device_without_values(variant)[0].is_meta
    assert fused_calls


def test_what_would_wait_for_the_device_is_not_recorded():
    assert not fast.can_record(torch.nn.Identity(), small_config(**VARIANTS["all-joined"]))
    with pytest.raises(NotImplementedError, match="nonzero"):
        on_a_device_without_values("all-joined")
