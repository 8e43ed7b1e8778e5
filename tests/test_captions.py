import json

import numpy as np
import pytest
from conftest import QUICK

from gmnmt import Captioner, InputError
from gmnmt.config_files import load_config
from gmnmt.corpus.captions import read_captions
from gmnmt.corpus.multi30k import Multi30k
from gmnmt.training.loop import train

COLOURS = {"red": (255, 0, 0), "green": (0, 160, 0), "blue": (0, 0, 255)}


def coco(captions):
    return {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(captions)],
        "annotations": [
            {"image_id": n, "caption": text}
            for n, own in enumerate(captions.values())
            for text in own
        ],
    }


@pytest.fixture(scope="module")
def captioner(tmp_path_factory):
    from PIL import Image

    folder, captions = tmp_path_factory.mktemp("captions"), {}
    (folder / "photos").mkdir()
    for n in range(30):
        name, colour = list(COLOURS.items())[n % 3]
        Image.new("RGB", (20 + n, 20), colour).save(folder / f"photos/{n:02}.png")
        captions[f"{n:02}.png"] = [f"A {name} wall."] * 4 + [f"The wall is {name}!"]
    (folder / "captions.json").write_text(json.dumps(coco(captions)))
    settings = {
        **{"data.captions": folder / "captions.json", "data.images": folder / "photos"},
        **{"vision.extractor": "pixels", "vision.resolution": 32, "model.size": 32},
        **{"train.epochs": 30, "train.batch_tokens": 200, "train.rate": 0.02, "model.dropout": 0.1},
    }
    history = train(load_config("captioner", QUICK, settings), folder / "run", folder / "data")
    assert history[-1]["cider"] > 100
    return folder


def test_captions_describe_the_photo(captioner, cli):
    lines = cli("caption", captioner / "photos", "--model", captioner / "run").out.splitlines()
    assert [line.split("\t")[1] for line in lines] == [f"A {name} wall" for name in COLOURS] * 10


def test_log_probabilities_on_request(captioner, cli):
    result = cli(
        "caption", captioner / "photos/00.png", "--model", captioner / "run", "--beam", 1, "--json"
    )
    found = json.loads(result.out)
    assert found["tokens"] == ["a", "red", "wall", "</s>"]
    assert np.exp(sum(found["log_probs"])) == pytest.approx(0.8, abs=0.15)


def test_sampling_is_seeded(captioner):
    model, photos = Captioner.load(captioner / "run"), [captioner / "photos/00.png"] * 20
    first, again, other = (model.caption(photos, temperature=1.5, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_a_model_for_the_other_task_is_refused(captioner, trained, cli):
    assert cli("caption", captioner / "photos", "--model", trained).refused("for captioning")
    assert cli("translate", "--model", captioner / "run").refused("for translation")


def test_karpathy_and_coco_files_give_the_same_splits(tmp_path):
    parts = {"train": {"a.jpg": ["One.", "Two."], "b.jpg": ["Three."]}, "val": {"c.jpg": ["Four."]}}
    images = [
        {"filename": name, "split": split, "sentences": [{"raw": text} for text in own]}
        for split, captions in parts.items()
        for name, own in captions.items()
    ]
    images[1]["split"] = "restval"
    (tmp_path / "all").write_text(
        json.dumps({"images": images}, indent=2), "utf-8-sig", newline="\r\n"
    )
    for split, captions in parts.items():
        (tmp_path / split).write_text(json.dumps(coco(captions)))
    splits = read_captions([tmp_path / "all"])
    assert splits == read_captions([tmp_path / "train", tmp_path / "val"])
    assert [e.targets for e in splits["train"].examples] == [["One.", "Two."], ["Three."]]


@pytest.mark.parametrize("text", ["[]", "{", '{"images": [{"id": 1}], "annotations": []}'])
def test_other_json_is_named(tmp_path, text):
    (tmp_path / "own.json").write_text(text)
    with pytest.raises(InputError, match=r"own\.json is not"):
        read_captions([tmp_path / "own.json"])


@pytest.mark.parametrize("language", ["en", "de"])
def test_multi30k_has_five_captions_a_photo(shared, language):
    splits = Multi30k(shared / "multi30k", download=False).captions(language)
    assert [len(split.examples) for split in splits.values()] == [29000, 1014, 1000]
    assert {len(e.targets) for e in splits["train"].examples} == {5}


def test_the_captions_before_a_cut_photo_are_written(captioner, cli, tmp_path):
    photo = captioner / "photos/00.png"
    (tmp_path / "cut.png").write_bytes(photo.read_bytes()[:50])
    result = cli("caption", photo, photo, "cut.png", photo, "--model", captioner / "run")
    assert result.refused("cut.png")
    assert result.out.count("A red wall") == 2
