"""Scoring a model's weights on the validation split."""

import numpy as np
import torch

from gmnmt.corpus.dataset import Dataset
from gmnmt.hardware import choose_dtype
from gmnmt.inference.engine import Engine
from gmnmt.runs.model import Model, build_network
from gmnmt.runs.weights import Weights, set_weights
from gmnmt.scoring.cider import cider
from gmnmt.scoring.metrics import bleu_protocol

# So that validating needs no more memory than training, whose chunks are larger on a GPU.
_TOKENS_A_SENTENCE = {"cpu": 32, "cuda": 2}


class Validator:
    """It has a network of its own, so that averaged weights leave the trained ones alone."""

    def __init__(self, model: Model, dataset: Dataset, device: torch.device) -> None:
        self.dataset, self.metric = (
            dataset,
            "cider" if model.spec.model.task == "captioning" else "bleu",
        )
        self._network = build_network(model.spec, model.tokenizer).to(device).eval()
        sentences = max(1, dataset.config.train.batch_tokens // _TOKENS_A_SENTENCE[device.type])
        # A frozen base is shared with training, which holds it in its own precision.
        precision = dataset.config.train.precision if model.spec.model.pretrained else "fp32"
        own = Model(model.spec, model.tokenizer, self._network)
        engine = Engine(own, sentences, choose_dtype(precision, device))
        # Which hints a photo gives is not trained, and takes a further model.
        self._engine = engine.searching(senses=False, gender=False)

    @property
    def protocol(self) -> str:
        data = self.dataset
        form = bleu_protocol(data.tokenized, data.config.data.target, data.references)
        return "CIDEr" if self.metric == "cider" else f"BLEU: {form}"

    def loss(self, weights: Weights) -> float:
        set_weights(self._network, weights, "the checkpoint")
        targets = [row.target for row in self.dataset.rows]
        return round(
            -float(np.concatenate(self._engine.log_probs(self.dataset, targets)).mean()), 4
        )

    def scores(self, weights: Weights) -> dict[str, float]:
        loss, data = self.loss(weights), self.dataset
        lines = self._engine.best_lines(data)
        if self.metric == "cider":
            score = cider(lines, data.references, language=data.config.data.target)
        else:
            score = data.bleu(lines)
        return {"validation_loss": loss, self.metric: round(score, 2)}
