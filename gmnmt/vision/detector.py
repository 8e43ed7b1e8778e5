"""Grounding phrases in a photo with an OWL-ViT, an open-vocabulary detector."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gmnmt import hub
from gmnmt.config import VisionConfig
from gmnmt.constants import BOXES_PER_PHRASE
from gmnmt.graph import Phrase
from gmnmt.text.words import words_of
from gmnmt.vision.pixels import Normaliser, fastest_precision, narrow_layers

if TYPE_CHECKING:
    from PIL.Image import Image

_PROMPT = "a photo of {}"
_OVERLAP = 0.5


def made_by(config: VisionConfig) -> dict[str, Any]:
    """All that decides which boxes a query gets."""
    detector = hub.identity(config.detector)
    return {"detector": detector, "ranking": [_PROMPT, _OVERLAP]}


def queries(text: str, phrases: Sequence[Phrase]) -> list[str]:
    """What the detector is asked. A hidden word is blank, and so cannot steer it."""
    return [" ".join(word.text for word in words_of(text[p.start : p.stop])) for p in phrases]


def _area(boxes: np.ndarray) -> np.ndarray:
    return np.asarray((boxes[..., 2:] - boxes[..., :2]).clip(min=0).prod(-1))


def iou(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    corners = np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:])
    shared = _area(np.concatenate(corners, 1))
    return np.asarray(shared / (_area(box) + _area(others) - shared + 1e-9))


def best_distinct(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """[5, 5] the best boxes that barely overlap, each followed by its score over the first's."""
    rows, scores = [], scores / scores.max()
    for _ in range(BOXES_PER_PHRASE):
        best = scores.argmax()
        rows.append([*boxes[best], scores[best]])
        scores = np.where(iou(boxes[best], boxes) > _OVERLAP, 0, scores)
        scores[best] = 0
    return np.array(rows, np.float16)


def with_boxes(
    phrases: Sequence[Phrase], found: Sequence[np.ndarray], config: VisionConfig
) -> list[Phrase]:
    """Keep each phrase's boxes that score above the threshold. Its first always stays."""
    grounded = []
    for phrase, rows in zip(phrases, found, strict=True):
        count = max(1, int((rows[: config.boxes_per_phrase, 4] > config.box_threshold).sum()))
        kept = rows[:count].astype(float).round(4).tolist()
        boxes, scores = [tuple(row[:4]) for row in kept], [row[4] for row in kept]
        grounded.append(phrase._replace(boxes=boxes, scores=scores))
    return grounded


class Seen(NamedTuple):
    """A photo, encoded once for any number of queries."""

    states: Tensor  # [1, candidates, size]
    boxes: np.ndarray  # [candidates, 4]


class Detector:
    def __init__(self, config: VisionConfig, device: torch.device) -> None:
        model, self.device = hub.Pretrained(config.detector, "detector", extra="vision"), device
        settings = model.config(["owlvit"])
        self._model = model.network("OwlViTForObjectDetection", settings).to(device)
        narrow_layers(self._model.owlvit.vision_model, device)
        self._tokenizer = model.tokenizer()
        self._normalise = Normaliser(model, settings.vision_config.image_size, bicubic=True)

    @torch.inference_mode()
    def see(self, photo: Image) -> Seen:
        with fastest_precision(self.device):
            cells = self._model.image_embedder(self._normalise([photo]).to(self.device))[0].float()
        states = cells.flatten(1, 2)
        centres, sizes = self._model.box_predictor(states, cells)[0].chunk(2, dim=1)
        corners = torch.cat([centres - sizes / 2, centres + sizes / 2], 1).clamp(0, 1)
        return Seen(states, corners.cpu().numpy())

    @torch.inference_mode()
    def find(self, seen: Seen, texts: Sequence[str]) -> list[np.ndarray]:
        """For each text, the rows of `best_distinct`."""
        tokens = self._tokenizer(
            [_PROMPT.format(text) for text in texts],
            padding=True,
            truncation=True,
            max_length=self._model.config.text_config.max_position_embeddings,
            return_tensors="pt",
        ).to(self.device)
        owl = self._model.owlvit
        embedded = owl.text_projection(owl.text_model(**tokens).pooler_output)
        logits, _ = self._model.class_predictor(seen.states, embedded[None])
        scores = logits[0].T.sigmoid().cpu().numpy()
        return [best_distinct(seen.boxes, row) for row in scores]
