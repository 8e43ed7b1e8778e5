import numpy as np
import pytest
import torch
from networks import VARIANTS, network, random_graphs, random_ids, small_config

from gmnmt.batch import Graph, Layout, collate
from gmnmt.config import TrainConfig
from gmnmt.training.objective import Objective
from gmnmt.training.replay import padded


@pytest.mark.parametrize("variant", sorted(VARIANTS.keys() - {"captioner"}))
@pytest.mark.parametrize("seed", range(6))
def test_padding_to_a_recorded_shape_changes_no_loss_or_gradient(variant, seed):
    config, rng, passes = (
        small_config(**VARIANTS[variant]),
        np.random.default_rng(seed),
        1 + seed % 2,
    )
    count = (1, 1, 9, 9, 11, 22)[seed]
    graphs, targets = random_graphs(config, rng, count), [random_ids(rng) for _ in range(count)]
    if seed == 2:
        graphs = [Graph(graph.tokens) for graph in graphs]
    layout = Layout(np.arange(count * passes) // 2) if seed == 5 else None
    batch = collate(graphs * passes, targets * passes, layout)
    batch = batch._replace(gold=batch.gold.chunk(passes)[0])
    objective = Objective(network(config), TrainConfig(consistency=passes - 1), None)

    def differentiate(batch):
        loss = objective(batch)
        return loss, torch.autograd.grad(loss, [*objective.parameters()], materialize_grads=True)

    found, expected = differentiate(padded(batch)), differentiate(batch)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)


def test_batches_of_about_one_size_share_a_shape():
    def shape(count):
        graph = Graph(np.arange(4, 17), np.ones((3, 2), np.float16), np.array([[0, 1], [2, 2]]))
        batch = padded(collate([graph] * count, [np.arange(4, 15)] * count))
        return [tensor.shape for tensor in (*batch.source, *batch.target, *batch[2:])]

    assert shape(50) == shape(55) != shape(100)
