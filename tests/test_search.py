import numpy as np
import pytest
import torch
from networks import VARIANTS, VOCABULARY, network, random_graphs, small_config

from gmnmt.batch import collate
from gmnmt.config import SearchConfig
from gmnmt.constants import END, Specials
from gmnmt.models.ensemble import Ensemble
from gmnmt.search import end_steps, fit_bounds, length_penalty, search, top_tokens


def setting(variant, count=8, seed=0):
    config = small_config(**VARIANTS.get(variant, {}))
    model = network(config, seed)
    if variant == "ensemble":
        model = Ensemble([model, network(config, seed + 1)])
    elif variant != "captioner":
        model.output.detach()[END] *= 3  # So that hypotheses end at many lengths.
    return model, random_graphs(config, np.random.default_rng(seed), count)


@torch.no_grad()
def run(model, graphs, generator=None, **rules):
    lengths = np.array([len(graph.tokens) for graph in graphs])
    rules = SearchConfig(**{"min_ratio": 0.5, "max_ratio": 2, **rules})
    return search(
        model, model.encode(collate(graphs)), lengths, rules, Specials(banned=()), generator
    )


@torch.no_grad()
def next_log_probs(model, graph, tokens):
    return model.log_probs(collate([graph], [np.array(tokens, np.int64)]))


def plain_beam_search(model, graph, beam):
    """The rules as the paper's code has them: one sentence, no cache, no shortcuts."""
    size, live, finished = len(graph.tokens), [(0.0, [])], []
    for step in range(1, 2 * size + 1):
        options = [
            (total + cost, [*tokens, token])
            for total, tokens in live
            for token, cost in enumerate(next_log_probs(model, graph, tokens)[-1].tolist())
            if (step > size // 2 if token == END else step < 2 * size)
        ]
        kept = sorted(options, reverse=True)[: beam - len(finished)]
        finished += [(s / length_penalty(len(t) - 1, 0.6), t[:-1]) for s, t in kept if t[-1] == END]
        live = [option for option in kept if option[1][-1] != END]
    return [tokens for _, tokens in sorted(finished, reverse=True)]


@pytest.mark.parametrize("variant", ["graph", "pre-norm", "captioner"])
@pytest.mark.parametrize("beam", [1, 5])
def test_search_equals_the_plain_one(variant, beam):
    model, graphs = setting(variant, count=6, seed=beam)
    expected = [plain_beam_search(model, graph, beam) for graph in graphs]
    found = run(model, graphs, beam=beam, nbest=beam)
    assert [[h.tokens for h in own] for own in found] == expected
    assert [own[0].tokens for own in run(model, graphs, beam=beam)] == [e[0] for e in expected]


@pytest.mark.parametrize("variant", [*VARIANTS, "ensemble"])
def test_scores_equal_teacher_forced_rescoring(variant):
    model, graphs = setting(variant)
    for graph, found in zip(graphs, run(model, graphs, nbest=4), strict=True):
        for hypothesis in found:
            tokens = [*hypothesis.tokens, END]
            forced = next_log_probs(model, graph, hypothesis.tokens)[range(len(tokens)), tokens]
            assert hypothesis.log_probs == pytest.approx(forced.tolist(), abs=1e-4)
            penalty = length_penalty(len(hypothesis.tokens), 0.6)
            assert hypothesis.score == pytest.approx(forced.sum().item() / penalty, abs=1e-4)


@pytest.mark.parametrize("margin", [None, 0.5])
def test_batch_mates_change_nothing(margin):
    model, graphs = setting("graph", count=20)
    together = [own[0].tokens for own in run(model, graphs, margin=margin)]
    assert together == [run(model, [graph], margin=margin)[0][0].tokens for graph in graphs]


def test_a_margin_of_zero_is_greedy():
    model, graphs = setting("graph")
    pruned, greedy = run(model, graphs, margin=0), run(model, graphs, beam=1)
    assert [own[0].tokens for own in pruned] == [own[0].tokens for own in greedy]


@pytest.mark.parametrize("seed", range(10))
def test_learnt_bounds_allow_every_training_pair(seed):
    rng = np.random.default_rng(seed)
    source = rng.integers(2, 60, 300)
    target = (source * rng.lognormal(rng.normal(), 0.4, 300)).clip(2, 250).astype(int)
    rules = fit_bounds(SearchConfig(), np.stack([source, target], 1))
    first, last = end_steps(source, rules)
    assert ((first <= target) & (target <= last)).all()
    assert rules.max_ratio < max(1.01, 1.3 * (target / source).max())
    given = SearchConfig(min_ratio=0.5, max_ratio=2)
    assert fit_bounds(given, np.stack([source, target], 1)) == given


@pytest.mark.parametrize("size", [40, 1024, 1500])
def test_top_tokens_equals_topk(size):
    scores = torch.randn(50, size, generator=torch.Generator().manual_seed(size))
    assert torch.equal(top_tokens(scores, 4), scores.topk(4).indices)


@pytest.mark.parametrize("temperature", [0.3, 2.0])
def test_samples_follow_the_tempered_distribution(temperature):
    model, [graph] = setting("captioner", count=1)
    model.output.weight.detach().mul_(10)
    rules = {"beam": 1, "temperature": temperature, "min_ratio": 0, "max_ratio": 1}
    samples = [
        own[0] for own in run(model, [graph] * 4000, torch.Generator().manual_seed(1), **rules)
    ]
    first = [[*sample.tokens, END][0] for sample in samples]
    log_probs = next_log_probs(model, graph, [])[0]
    shares = np.bincount(first, minlength=VOCABULARY) / len(first)
    assert np.abs(shares - (log_probs / temperature).softmax(0).numpy()).max() < 0.025
    assert np.abs(shares - log_probs.exp().numpy()).max() > 0.025
    assert [s.log_probs[0] for s in samples] == pytest.approx(log_probs[first].tolist(), abs=1e-4)
