import json
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY

from gmnmt.analysis.keys import count_right, derive_key, find_keys, read_keys
from gmnmt.analysis.probes import Probe
from gmnmt.analysis.statistics import ratio_interval, sign_flip_p
from gmnmt.analysis.verdict import verdict
from gmnmt.corpus.masking import COLOURS, PEOPLE
from gmnmt.errors import InputError
from gmnmt.files import read_lines, write_lines
from gmnmt.inference.engine import Engine
from gmnmt.inference.held_out import open_split


def probe(cli, run):
    return json.loads(
        cli("probe", "--model", run, "--split", "test", "--shuffles", 2, "--json").out
    )


def test_a_model_that_looks_is_found_out(trained, cli):
    report = probe(cli, trained)
    gain = report["bleu_gain"]["gain"]
    assert report["verdict"].startswith(f"uses the photo: +{gain:g} BLEU on whole sentences (95%: ")
    scores = {name: values["bleu"] for name, values in report["incongruent"].items()}
    assert gain == pytest.approx(scores["right"] - scores["wrong"], abs=0.02)
    assert scores.pop("right") > 25 + max(scores.values())
    assert len(report["gates"]["by_layer"]) == 2
    assert "circle" in report["gates"]["by_word"]
    assert "nouns" in report["masking"]
    assert "Verdict: uses the photo: +" in cli("probe", "--model", trained).out


@pytest.mark.parametrize("control", ["noise", "shuffle"])
def test_a_control_shows_no_evidence(scenes, cli, tmp_path, control):
    run = scenes.train(tmp_path / "run", {"data.control": control, "train.updates": 60})
    assert probe(cli, run)["verdict"].startswith("no evidence that it uses the photo: ")
    photo = scenes.folder / "images/val-0.png"
    assert cli("inspect", "A circle.", "--image", photo, "--model", run).refused(control)


@pytest.mark.parametrize(
    ("gain", "low", "p", "finding"),
    [
        (30.8, 24.1, 0.0005, "uses the photo when words are hidden"),
        (0.0, 0.0, 0.0005, "no evidence that it uses the photo enough to matter"),
        (1.8, 0.2, 0.0005, "no evidence that it uses the photo enough to matter"),
        (8.0, -1.0, 0.0005, "no evidence that it uses the photo enough to matter"),
        (8.0, 1.0, 0.3, "no evidence that it uses the photo"),
    ],
)
def test_a_verdict_needs_a_gain_that_matters_and_gives_its_size(gain, low, p, finding):
    whole = {"awareness": {"p": 0.5}, "bleu_gain": {"gain": -0.14, "interval": [-0.9, 0.6]}}
    colours = {**whole, "awareness": {"p": p}, "relaxed": {"gain": gain, "interval": [low, 40]}}
    assert verdict({**whole, "masking": {"colours": colours}}) == (
        f"{finding}: -0.14 BLEU on whole sentences (95%: -0.9 to 0.6); "
        f"+{gain:g} points of accuracy with colours hidden (95%: {low:g} to 40)"
    )


def write_keys(prefix, lines):
    for name in ("restrict.color", "relaxed.color", "restrict.people", "relaxed.people"):
        write_lines(Path(f"{prefix}{name}"), lines)


@pytest.mark.parametrize("language", ["de", "fr"])
@pytest.mark.parametrize(
    ("split", "name"),
    [("test_2016_flickr", "2016"), ("test_2017_flickr", "2017"), ("test_2017_mscoco", "coco")],
)
def test_keys_are_found_as_published_and_under_flat_names(tmp_path, language, split, name):
    theirs = tmp_path / f"repository/accurary/en2{language}/{name}"
    write_keys(f"{theirs}/", [])
    for folder in (theirs, *theirs.parents[:3]):
        found = find_keys(folder, split, "en", language)
        assert found["colours", "relaxed"] == theirs / "relaxed.color"
    with pytest.raises(InputError, match="accurary/en2cs"):
        find_keys(theirs, split, "en", "cs")
    write_keys(f"{tmp_path}/test{name}.{language}.", [])
    assert len(find_keys(tmp_path, split, "en", language)) == 4


def test_keys_are_checked_before_any_decoding_and_then_used(own_scenes, cli, monkeypatch):
    for name in ("train.en", "val.en"):
        write_lines(own_scenes.folder / name, [f"{line} red" for line in own_scenes.lines(name)])
    files = own_scenes.settings["data.files"]
    changes = {"data.files": {**files, "test2017": files["val"]}}
    run = own_scenes.train(Path("run"), TINY, {"model.encoder": "gated-fusion"}, changes)
    command = ("probe", "--model", run, "--shuffles", 1, "--json", "--keys", "keys", "--split")
    with monkeypatch.context() as patch:
        patch.delattr(Engine, "best_lines")
        patch.delattr(Engine, "log_probs")
        assert cli(*command, "val").refused("test_2017_mscoco")
        assert cli(*command, "test2017").refused("accurary/en2de/2017/restrict.color")
        write_keys("keys/accurary/en2de/2017/", ["-"] * 3)
        assert cli(*command, "test2017").refused("has 3 lines, but the split has 4")
    write_keys("keys/accurary/en2de/2017/", ["- -", "-1", "nie/ ", "-"])
    accuracy = json.loads(cli(*command, "test2017").out)["masking"]["colours"]["relaxed"]
    assert (accuracy["words"], accuracy["right"]) == (4, 75)


def masking_with_word(scenes, run, word, files, *changes):
    """The masking report, once the first line of each of these files ends in the word."""
    for name in files:
        first, *rest = scenes.lines(name)
        write_lines(scenes.folder / name, [f"{first} {word}", *rest])
    engine = Engine.load([scenes.train(run, TINY, {"model.encoder": "gated-fusion"}, *changes)])
    return Probe(engine, open_split(engine.model, run, "val"), shuffles=1).masking()


def test_an_unknown_character_is_not_a_hidden_word(own_scenes, tmp_path):
    assert list(masking_with_word(own_scenes, tmp_path / "run", "☃", ["val.en"])) == ["nouns"]


@pytest.mark.parametrize("language", ["de", "fr"])
def test_keys_are_derived_only_from_german(own_scenes, tmp_path, language):
    files, changes = ["train.en", "val.en", "val.de"], {"data.target": language}
    report = masking_with_word(own_scenes, tmp_path / "run", "orange", files, changes)
    assert ("relaxed" in report["colours"]) == (language == "de")


def test_contrastive_files(scenes, cli, tmp_path):
    changes = {"model.encoder": "selective-attention", "vision.grid": 2, "train.updates": 60}
    run = scenes.train(tmp_path / "run", changes)
    Path("wrong").write_text((scenes.folder / "val.de").read_text().replace("Ein", "Einem"))
    command = (
        *("probe", "--model", run, "--source", scenes.folder / "val.en", "--json"),
        *("--image-list", scenes.folder / "val.photos", "--image-dir", scenes.folder / "images"),
    )
    report = json.loads(cli(*command, "--translations", scenes.folder / "val.de", "wrong").out)
    assert (report["accuracy"], np.shape(report["perplexities"])) == (100, (20, 2))
    assert (
        json.loads(cli(*command, "--translations", "wrong", scenes.folder / "val.de").out)[
            "accuracy"
        ]
        == 0
    )


def test_matching_rules():
    key = [{"rot", "roten"}, {"rot", "roten"}, {"blau"}, {"-"}]
    assert count_right("ein blau-roten hut", key) == 3
    assert count_right("rot und roten", key) == 3
    assert count_right("", key) == 1
    assert derive_key(["red", "tan"], "im roten hut", relaxed=False) == [{"roten"}]


@pytest.mark.parametrize(("suffix", "words"), [("color", COLOURS), ("people", PEOPLE)])
def test_our_masks_and_derived_keys_agree_with_the_published_keys(shared, suffix, words):
    sources, references = (
        read_lines(shared / f"multi30k/data/task1/tok/test_2016_flickr.lc.norm.tok.{language}")
        for language in ("en", "de")
    )
    hidden = [[word for word in line.split() if word in words] for line in sources]
    outputs = read_lines(shared / "published-outputs/yao-wan-2020.test2016.de")

    def accuracy(lines, keys):
        return sum(map(count_right, lines, keys, strict=True)) / sum(map(len, keys))

    for kind in ("restrict", "relaxed"):
        keys = read_keys(shared / f"probing-keys/test2016.de.{kind}.{suffix}", 1000)
        assert np.mean([len(a) == len(b) for a, b in zip(keys, hidden, strict=True)]) > 0.98
        assert accuracy(references, keys) > 0.97
        derived = [
            derive_key(*pair, kind == "relaxed") for pair in zip(hidden, references, strict=True)
        ]
        assert accuracy(outputs, derived) == pytest.approx(accuracy(outputs, keys), abs=0.07)


def test_the_paired_test_is_calibrated():
    rng = np.random.default_rng(0)
    assert 0.3 < np.mean([sign_flip_p(rng.standard_normal(30)) for _ in range(20)]) < 0.7
    assert sign_flip_p(rng.standard_normal(100) + 0.5) < 0.002
    assert sign_flip_p(np.zeros(100)) == 1
    assert ratio_interval(np.arange(400) % 2, np.ones(400)) == pytest.approx([45.1, 54.9], abs=0.7)
