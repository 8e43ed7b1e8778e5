"""What happens inside a model on one sentence: its gates and its attention."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from gmnmt.batch import Batch, collate
from gmnmt.graph import Graph
from gmnmt.hardware import autocast
from gmnmt.inference.engine import Engine

ALIKE_GATES = 0.05  # Gates this close single out no word.


@contextmanager
def _outputs(network: nn.Module, *suffixes: str) -> Iterator[dict[str, Tensor]]:
    """The first output of each module whose name ends so."""
    seen: dict[str, Tensor] = {}
    with ExitStack() as hooks:
        for name, module in network.named_modules():
            if name.endswith(suffixes):

                def keep(_: nn.Module, __: object, output: Tensor, name: str = name) -> None:
                    if isinstance(output, Tensor):
                        seen.setdefault(name, output.float().cpu())

                hooks.enter_context(module.register_forward_hook(keep))
        yield seen


def _batch(engine: Engine, graph: Graph, targets: Sequence[np.ndarray] = ()) -> Batch:
    return collate([graph], targets, engine.model.tokenizer.specials).to(engine.device)


@torch.inference_mode()
def word_gates(engine: Engine, graph: Graph) -> np.ndarray:
    """[layers, subwords] the mean gate on what the photo sends to each; NaN where none is sent."""
    network, batch, words = engine.model.network, _batch(engine, graph), len(graph.tokens)
    with _outputs(network, ".gate") as seen, autocast(engine.device, engine.dtype):
        network.encode(batch)
    edges = batch.complete_edges() if engine.model.spec.model.exchange == "full" else batch.edges
    # Beside hints only hidden words get messages, so the others' gates mean nothing.
    layers, is_heard = [], len(graph.nodes) and not engine.model.spec.model.hints
    for name, gates in seen.items() if is_heard else ():
        if name.endswith(("text.messages.gate", "to_words.gate")):  # One for each edge.
            empty, to = torch.full((words,), torch.nan), edges[0].cpu()
            layers.append(empty.scatter_reduce(0, to, gates.mean(1), "mean", include_self=False))
        elif gates.ndim == 3 and gates.shape[1] in (1, words):
            layers.append(gates[0].mean(1).expand(words))
    return np.array([layer.numpy() for layer in layers]).reshape(-1, words)


@torch.inference_mode()
def decoder_attention(engine: Engine, graph: Graph, target: list[int]) -> np.ndarray:
    """[target tokens and end, subwords] the last layer's attention, averaged over its heads."""
    network = engine.model.network
    watched = _outputs(network, "cross_attention.attend.softmax")
    with watched as seen, autocast(engine.device, engine.dtype):
        network.log_probs(_batch(engine, graph, [np.array(target, np.int64)]))
    weights = [*seen.values()][-1][0].mean(0)[: len(target) + 1]
    # An encoder may give the decoder other states than one a word, with the words' first.
    return (
        weights[:, : len(graph.tokens)].numpy()
        if weights.shape[1] >= len(graph.tokens)
        else np.empty((0, 0))
    )
