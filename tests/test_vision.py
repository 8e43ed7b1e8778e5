"""The real pretrained models, which are downloaded on first use."""

import shutil
import sys

import numpy as np
import pytest
import torch
from conftest import TINY
from PIL import Image, ImageDraw

from gmnmt import InputError, Translator
from gmnmt.analysis.probes import Probe
from gmnmt.config import VisionConfig
from gmnmt.corpus.prepare import prepare
from gmnmt.hub import Pretrained
from gmnmt.inference.engine import Engine
from gmnmt.inference.held_out import open_split
from gmnmt.vision import detector
from gmnmt.vision.extractor import Extractor

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def hub():
    try:
        for name in (VisionConfig().extractor, VisionConfig().detector):
            Pretrained(name, "vision model", "vision").config(["dinov2", "owlvit"])
    except InputError as error:
        pytest.skip(str(error))


def scene():
    image = Image.new("RGB", (400, 200), "white")
    ImageDraw.Draw(image).ellipse((40, 50, 140, 150), fill="red")
    ImageDraw.Draw(image).rectangle((260, 50, 360, 150), fill="blue")
    return image


def test_the_small_model_without_a_photo():
    translator = Translator.load("small")
    assert translator.translate(["Two dogs play in the snow."]) == ["Zwei Hunde spielen im Schnee."]
    [both] = translator.translate(["A man reads a book... A dog sleeps on the floor."])
    assert both == "Ein Mann liest ein Buch. Ein Hund schläft auf dem Boden."
    tokenizer = translator.engine.model.tokenizer
    written = tokenizer.decode(tokenizer.encode_target("der hund eines mannes rennt."))
    assert written == "Der Hund eines Mannes rennt."


def test_the_small_model_with_a_photo(hub):
    long_phrase = "A " + "very " * 20 + "big ball."
    first, second = Translator.load("small").details(
        ["A red ball and a blue box.", long_phrase], [scene()] * 2
    )
    assert "Ball" in first.text
    ball, box = (np.array(phrase.boxes) for phrase in first.sentences[0].phrases)
    assert detector.iou(np.array([0.1, 0.25, 0.35, 0.75]), ball)[0] > 0.5
    assert detector.iou(np.array([0.65, 0.25, 0.9, 0.75]), box)[0] > 0.5
    assert len(second.sentences[0].graph.edges)


@pytest.mark.parametrize(
    ("name", "layer", "shape"),
    [("facebook/dinov2-small", 2, (16, 16, 384)), ("microsoft/resnet-50", 3, (14, 14, 1024))],
)
def test_extractors_stop_at_their_layer_and_keep_places(hub, name, layer, shape):
    [features] = Extractor(VisionConfig(extractor=name, layer=layer), CPU)([scene()])
    assert features.cells.shape == shape
    red, same, blue = features.pool(
        [(0.15, 0.3, 0.3, 0.5), (0.15, 0.5, 0.3, 0.7), (0.7, 0.3, 0.85, 0.5)]
    )
    assert (red - same).norm() < (red - blue).norm()


def test_prepare_detects_what_entities_lacks_once_and_as_translate_does(
    hub, own_scenes, tmp_path, monkeypatch
):
    for name in ("val-0", "val-1"):
        (own_scenes.folder / f"entities/Sentences/{name}.txt").unlink()
    lines = own_scenes.lines("val.en")
    run = own_scenes.train(tmp_path / "run", TINY)
    engine = Engine.load([run])
    dataset = open_split(engine.model, run, "val")
    assert [example.detected for example in dataset.rows] == [True, True, False, False]
    [live] = Translator(engine).details([lines[1]], [dataset.photo_path(1)])
    assert live.sentences[0].graph.edges.tolist() == dataset[1].edges.tolist()
    np.testing.assert_allclose(live.sentences[0].graph.nodes, dataset[1].nodes, atol=0.02)

    asked, find = [], detector.Detector.find
    monkeypatch.setattr(
        detector.Detector,
        "find",
        lambda s, seen, texts: asked.extend(texts) or find(s, seen, texts),
    )
    prepare(own_scenes.config({"vision.box_threshold": 0.9}), own_scenes.data)
    assert asked == []
    Probe(engine, dataset, shuffles=1).masking()
    assert "a" in asked, "a hidden noun must not reach the detector"


@pytest.mark.parametrize("present", [[], ["vocab.json"], ["merges.txt"]])
def test_a_tokenizer_without_its_files_is_refused(hub, tmp_path, present):
    model = Pretrained(VisionConfig().detector, "detector", "vision")
    assert len(model.tokenizer().tokenize("a red ball")) == 3
    for file in ("config.json", *present):
        shutil.copy(model.load([], lambda _, folder: folder) / file, tmp_path)
    with pytest.raises(InputError, match="cannot load the detector"):
        Pretrained(str(tmp_path), "detector", "vision").tokenizer()


def test_a_missing_extra_is_named_with_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r'transformers: run `pip install ".\[vision\]"`'):
        Translator.load("small").translate(["A dog."], [scene()])
