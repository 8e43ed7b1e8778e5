"""What happens inside a model on one sentence: its gates and its attention."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from gmnmt.batch import Graph, collate
from gmnmt.inference.engine import Engine


@contextmanager
def _outputs(network: nn.Module, *suffixes: str) -> Iterator[dict[str, Tensor]]:
    """The first output of each module whose name ends so."""
    seen: dict[str, Tensor] = {}
    with ExitStack() as hooks:
        for name, module in network.named_modules():
            if name.endswith(suffixes):

                def keep(_: nn.Module, __: object, output: Tensor, name: str = name) -> None:
                    seen.setdefault(name, output.float().cpu())

                hooks.enter_context(module.register_forward_hook(keep))
        yield seen


@torch.inference_mode()
def word_gates(engine: Engine, graph: Graph) -> np.ndarray:
    """[layers, subwords] the mean gate on what the photo sends to each; NaN where none is sent."""
    network, batch = engine.model.network, collate([graph])
    with _outputs(network, "text.messages.gate", "encoder.gate") as seen:
        network.encode(batch.to(engine.device))
    edges = batch.complete_edges() if engine.model.spec.model.exchange == "full" else batch.edges
    layers = []
    for gates in seen.values():
        if gates.ndim == 3:
            layers.append(gates[0].mean(1))
        else:
            empty = torch.full((len(graph.tokens),), torch.nan)
            layers.append(
                empty.scatter_reduce(0, edges[0], gates.mean(1), "mean", include_self=False)
            )
    return np.array([layer.numpy() for layer in layers]).reshape(-1, len(graph.tokens))


def decoder_attention(engine: Engine, graph: Graph, target: list[int]) -> np.ndarray:
    """[target tokens and end, subwords] the last layer's attention, averaged over its heads."""
    with _outputs(engine.model.network, "cross_attention.attend.softmax") as seen:
        engine.log_probs([graph], [np.array(target, np.int64)])
    return [*seen.values()][-1].mean(0)[:, : len(graph.tokens)].numpy()
