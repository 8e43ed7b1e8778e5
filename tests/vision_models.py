"""Tiny random vision models, saved as the published ones are."""

import json

import torch
import transformers

from gmnmt.config import VisionConfig
from gmnmt.vision.extractor import Extractor

_LAYERS = {
    **{"hidden_size": 16, "intermediate_size": 16},
    **{"num_hidden_layers": 2, "num_attention_heads": 2},
}
_VISION = {**_LAYERS, "image_size": 32, "patch_size": 8}
_TEXT = {**_LAYERS, "vocab_size": 9, "bos_token_id": 0, "eos_token_id": 2}
_TOWERS = {"text_config": _TEXT, "vision_config": _VISION}
_SETTINGS = {
    "ResNetModel": {"embedding_size": 8, "hidden_sizes": [8, 8], "depths": [1, 1]},
    "Siglip2Model": {**_TOWERS, "vision_config": {**_LAYERS, "patch_size": 8, "num_patches": 36}},
    **dict.fromkeys(("CLIPModel", "SiglipModel", "Owlv2ForObjectDetection"), _TOWERS),
}
SCALING = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.2, 0.1], "resample": 2}


def save_model(folder, name="Dinov2Model", seed=0, dtype=torch.float32, **saving):
    kind = getattr(transformers, name)
    torch.manual_seed(seed)
    model = kind(kind.config_class(**_SETTINGS.get(name, _VISION))).to(dtype).eval()
    model.save_pretrained(folder, **saving)
    (folder / "preprocessor_config.json").write_text(json.dumps(SCALING))
    return model


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def extractor(name, **changes):
    settings = {"extractor": str(name), "layer": None, "resolution": 32, **changes}
    return Extractor(VisionConfig(**settings), torch.device("cpu"))
