"""How well texts describe boxes, by the SigLIP that made the boxes' features."""

import threading
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F

from gmnmt import hub
from gmnmt.config import VisionConfig
from gmnmt.vision.pixels import fastest_precision, narrow_layers

_TEXTS_REMEMBERED = 20_000


class Likeness:
    def __init__(self, config: VisionConfig, device: torch.device) -> None:
        model, self.device = hub.Pretrained(config.extractor, "vision model", "vision"), device
        settings = model.config(["siglip", "siglip2"])
        settings.vision_config.num_hidden_layers = 0  # The extractor has those.
        self._model = model.network("AutoModel", settings).to(device)
        narrow_layers(self._model, device)
        self._tokenizer, self._length = (
            model.tokenizer(),
            settings.text_config.max_position_embeddings,
        )
        self._known: dict[str, np.ndarray] = {}
        self._lock = threading.Lock()

    @torch.inference_mode()
    def _embed(self, texts: list[str]) -> np.ndarray:
        # It was trained on lowercase text, always padded to its full length.
        lowercase, options = [*map(str.lower, texts)], {"padding": "max_length", "truncation": True}
        ids = self._tokenizer(lowercase, max_length=self._length, **options)["input_ids"]
        with fastest_precision(self.device):
            states = self._model.text_model(torch.tensor(ids, device=self.device)).pooler_output
        return (F.normalize(states.float()) * self._model.logit_scale.exp()).cpu().numpy()

    def __call__(self, boxes: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """[boxes, texts] the log-odds that a text is a box's caption, from [boxes, features]."""
        with self._lock:
            if len(self._known) > _TEXTS_REMEMBERED:
                self._known.clear()
            if new := sorted({*texts} - self._known.keys()):
                self._known.update(zip(new, self._embed(new), strict=True))
            embedded = np.stack([self._known[text] for text in texts])
        units = F.normalize(torch.tensor(boxes, dtype=torch.float32)).numpy()
        return np.asarray(units @ embedded.T + self._model.logit_bias.item())
