"""Each kind of vision model against transformers' own outputs."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torch.testing import assert_close
from vision_models import SCALING, edit_config, extractor, save_model

from gmnmt import InputError
from gmnmt.config import VisionConfig
from gmnmt.vision import pixels
from gmnmt.vision.detector import Detector

NOISE = np.random.default_rng(0).integers(256, size=(2, 50, 50, 3), dtype=np.uint8)
PHOTOS = [Image.fromarray(values) for values in NOISE]


@pytest.fixture
def exact(monkeypatch):
    monkeypatch.setattr(pixels, "choose_dtype", lambda *_: torch.float32)


def their_inputs(name, **changes):
    if name == "Siglip2Model":
        processor = transformers.Siglip2ImageProcessorPil(patch_size=8, max_num_patches=16)
    else:
        processor = transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})
    return processor(PHOTOS, return_tensors="pt", **SCALING | changes)


@pytest.mark.parametrize(
    "name", ["CLIPModel", "CLIPVisionModel", "SiglipModel", "SiglipVisionModel", "Siglip2Model"]
)
def test_vision_towers_give_their_pooled_output_and_patches(tmp_path, exact, name):
    model = save_model(tmp_path, name)
    tower = getattr(model, "vision_model", model)
    theirs = tower(**their_inputs(name), output_hidden_states=True)
    last, first = (extractor(tmp_path, layer=layer)(PHOTOS)[1] for layer in (None, 1))
    assert_close(last.whole, theirs.pooler_output[1])
    assert_close(last.cells, theirs.last_hidden_state[1, -16:].view(4, 4, 16))

    states = theirs.hidden_states[1][1]
    if name.startswith("CLIP"):
        whole, cells = tower.post_layernorm(states[0]), states[1:]
    else:
        cells = tower.post_layernorm(states)
        whole = cells.mean(0)
    assert_close(first.whole, whole)
    assert_close(first.cells, cells.view(4, 4, 16))
    assert first.nodes("boxes", [(0.3, 0.1, 0.4, 0.2)], 2) == pytest.approx(
        cells[1:2].detach().numpy(), abs=0.01
    )


def test_a_vit_classifier_gives_its_class_token(tmp_path, exact):
    model = save_model(tmp_path, "ViTForImageClassification")
    states = model.vit(**their_inputs("ViT", resample=Image.Resampling.BICUBIC)).last_hidden_state
    assert_close(extractor(tmp_path)(PHOTOS)[0].whole, states[0, 0])


@pytest.mark.parametrize(
    ("name", "message"), [("CLIPModel", "resolution=32"), ("Siglip2Model", "that 8 divides")]
)
def test_a_resolution_that_does_not_fit_is_refused(tmp_path, name, message):
    save_model(tmp_path, name)
    with pytest.raises(InputError, match=message):
        extractor(tmp_path, resolution=36)


@pytest.mark.parametrize("name", ["Dinov2Model", "ResNetModel"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_weights_give_what_their_full_copy_does(tmp_path, name, dtype):
    model = save_model(tmp_path, name, dtype=dtype)
    half = extractor(tmp_path)(PHOTOS)[0].cells
    model.float().save_pretrained(tmp_path)
    assert torch.equal(half, extractor(tmp_path)(PHOTOS)[0].cells)


def test_another_type_of_model_is_refused(tmp_path):
    save_model(tmp_path, "Owlv2ForObjectDetection")
    with pytest.raises(InputError, match="its type is owlv2, but must be owlvit"):
        Detector(VisionConfig(detector=str(tmp_path)), torch.device("cpu"))
    (tmp_path / "config.json").write_text('{"architecture": "resnet18", "pretrained_cfg": {}}')
    with pytest.raises(InputError, match="its type is timm, but must be one of resnet, vit"):
        extractor(tmp_path)


@pytest.mark.parametrize("change", [{"num_hidden_layers": 3}, {"mlp_ratio": 2}])
def test_weights_are_never_left_random(tmp_path, change):
    save_model(tmp_path)
    edit_config(tmp_path, **change)
    with pytest.raises(InputError, match="weights are missing or of another size, such as enc"):
        extractor(tmp_path)


def test_attention_pools_a_box_as_siglip_would_pool_it_alone(tmp_path, exact):
    head = save_model(tmp_path / "siglip", "SiglipModel").vision_model.head
    seen = extractor(tmp_path / "siglip", pooling="attention")(PHOTOS)[0]
    whole, left = seen.pool([(0, 0, 1, 1), (0, 0, 0.49, 1)])
    assert_close(whole, seen.whole, atol=1e-2, rtol=0)
    assert_close(seen.pool([(0.1, 0.1, 0.2, 0.2)]), head(seen.cells[:1, :1].clone()))
    other = replace(seen, cells=torch.cat([seen.cells[:, :2], -seen.cells[:, 2:]], 1))
    assert_close(other.pool([(0, 0, 0.49, 1)])[0], left)
    assert seen.pool([]).shape == (0, 16)
    save_model(tmp_path / "dino")
    with pytest.raises(InputError, match="needs a SigLIP"):
        extractor(tmp_path / "dino", pooling="attention")
