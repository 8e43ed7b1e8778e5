import numpy as np
import pytest
import torch
from networks import VARIANTS, network, random_graphs, random_ids, small_config

from gmnmt.batch import collate
from gmnmt.corpus.dataset import with_noise
from gmnmt.graph import Graph
from gmnmt.models.ensemble import Ensemble
from gmnmt.models.graph_encoder import GatedMessages
from gmnmt.models.rotary import Rotary

each_variant = pytest.mark.parametrize("variant", VARIANTS)


def inputs(variant, count=12):
    config, rng = small_config(**VARIANTS[variant]), np.random.default_rng(1)
    return (
        network(config),
        random_graphs(config, rng, count),
        [random_ids(rng) for _ in range(count)],
    )


@each_variant
def test_padding_and_batch_mates_change_nothing(variant):
    model, graphs, targets = inputs(variant)
    alone = [model.log_probs(collate([g], [t])) for g, t in zip(graphs, targets, strict=True)]
    together = model.log_probs(collate(graphs, targets))
    torch.testing.assert_close(together, torch.cat(alone), atol=2e-5, rtol=0)


@each_variant
def test_the_photo_matters_unless_it_is_cut_off(variant):
    model, graphs, targets = inputs(variant)
    others = [with_noise(graph, np.random.default_rng(2)) for graph in graphs]
    right, wrong = (model.log_probs(collate(run, targets)) for run in (graphs, others))
    assert torch.equal(right, wrong) == (variant in ("text", "no-exchange"))


@pytest.mark.parametrize("variant", sorted(VARIANTS.keys() - {"no-exchange"}))
def test_every_weight_reaches_the_loss(variant):
    model, graphs, targets = inputs(variant)
    model.log_probs(collate(graphs, targets))[:, 5].sum().backward()
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []


def test_edge_list_equals_the_dense_alignment_matrix():
    _, graphs, _ = inputs("graph")
    batch, exchange = collate(graphs), GatedMessages(16)
    words, nodes = torch.randn(*batch.source.ids.shape, 16), torch.randn(*batch.nodes.shape[:2], 16)
    boxes, _ = batch.beside_words(nodes)
    gates = (exchange.receiver(words)[:, :, None] + exchange.sender(boxes)[:, None]).sigmoid()
    dense = (batch.alignment()[..., None] * gates * boxes[:, None]).sum(2)
    torch.testing.assert_close(exchange(words, nodes, *batch.edges), dense)
    for graph, matrix in zip(graphs, batch.alignment(), strict=True):
        assert matrix.nonzero().tolist() == graph.edges.tolist()


def test_a_batch_without_photos_has_an_empty_alignment():
    assert collate([Graph(np.array([5, 3]))]).alignment().shape == (1, 2, 0)


@pytest.mark.parametrize("variant", ["graph", "gated-fusion", "selective-attention", "plug-in"])
def test_muon_gets_every_matrix_of_every_encoder(variant):
    model = inputs(variant)[0]
    hidden = set(model.hidden_matrices())
    left = [name for name, w in model.named_parameters() if w.ndim == 2 and w not in hidden]
    assert left == ["source_embedding"]


def test_an_ensemble_gives_the_mean_of_its_members_probabilities():
    first, graphs, targets = inputs("graph")
    second, batch = network(small_config(), seed=1), collate(graphs, targets)
    members = [model.log_probs(batch).exp() for model in (first, second)]
    assert (members[0] - members[1]).abs().max() > 0.1
    torch.testing.assert_close(Ensemble([first, second]).log_probs(batch).exp(), sum(members) / 2)


def test_rotary_scores_depend_on_distance_alone():
    torch.manual_seed(0)
    rotary, (query, key) = Rotary(small_config(heads=2)), torch.randn(2, 8)

    def score(here, there):
        first, second = (rotary(torch.tensor([[place]]), query) for place in (here, there))
        return float((first(query) * second(key)).sum())

    assert score(3, 3) == pytest.approx(float(query @ key), abs=1e-4)
    assert score(5, 2) == pytest.approx(score(43, 40), abs=1e-4)
    assert score(5, 2) != pytest.approx(score(2, 5), abs=0.01)
