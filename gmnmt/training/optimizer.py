"""Which weights Adam moves, which Muon, and how their state is named in a checkpoint."""

from collections.abc import Mapping
from typing import cast

import torch
from torch import Tensor

from gmnmt.config import TrainConfig
from gmnmt.runs.model import Model
from gmnmt.training.muon import Muon
from gmnmt.training.schedule import peak_rate
from gmnmt.training.spelling import Spelling

_ADAM_STATE = {"mean": "exp_avg", "square": "exp_avg_sq", "steps": "step"}


class Optimizer:
    """All its state is the flat dict `state`, which goes into a checkpoint as it is."""

    def __init__(
        self,
        model: Model,
        config: TrainConfig,
        dtype: torch.dtype,
        saved: Mapping[str, Tensor] = {},
    ) -> None:
        size, tokenizer = model.spec.model.size, model.tokenizer
        self.config, self.rate = config, peak_rate(config, size)
        weights = {name: w for name, w in model.network.named_parameters() if w.requires_grad}
        hidden = set(model.network.hidden_matrices()) if config.muon_rate else set()
        # A resumed run keeps each weight with the optimiser that it began with.
        adams = {n: w for n, w in weights.items() if w not in hidden or f"mean.{n}" in saved}
        matrices = [weight for name, weight in weights.items() if name not in adams]
        self._muon = Muon(matrices, size, config.weight_decay, dtype)

        # For each embedding table, this step's change to the vectors of its n-grams.
        self._spelt: list[tuple[Tensor, Spelling, Tensor]] = []
        changes = {}
        for side, tokens in (
            ("source", tokenizer.source_tokens),
            ("target", tokenizer.target_tokens),
        ):
            if config.spelling_rate and (table := weights.get(f"{side}_embedding")) is not None:
                spelling = Spelling(tokens, tokenizer.spelling, table.device)
                change = changes[f"{side}_embedding.ngrams"] = table.new_zeros(spelling.count, size)
                self._spelt.append((table, spelling, change))

        groups = [{"params": [*group.values()]} for group in (adams, changes)]
        self._adam = torch.optim.AdamW(
            groups, 0, config.betas, config.epsilon, config.embedding_decay, fused=True
        )
        self.state = {f"momentum.{shape}": tensor for shape, tensor in self._muon.momenta.items()}
        for name, weight in (adams | changes).items():
            for ours, theirs in _ADAM_STATE.items():
                zeros = weight.new_zeros(() if theirs == "step" else weight.shape)
                self.state[f"{ours}.{name}"] = self._adam.state[weight][theirs] = zeros
        for name, tensor in self.state.items() if saved else ():
            tensor.copy_(saved[name])

    @torch.no_grad()
    def step(self, share_of_peak: float) -> None:
        peaks = self.rate, self.config.spelling_rate
        for group, peak in zip(self._adam.param_groups, peaks, strict=True):
            group["lr"] = peak * share_of_peak
        for table, spelling, change in self._spelt:
            change.zero_().grad = spelling.to_ngrams @ cast(Tensor, table.grad)
        self._adam.step()
        for table, spelling, change in self._spelt:
            table += spelling.to_subwords @ change
        self._muon.step(self.config.muon_rate * share_of_peak)
