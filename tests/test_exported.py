"""What ONNX Runtime computes, against the models as they are written."""

import os
import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from test_pretrained import folder_of, inputs, model_of  # noqa: F401
from translators import LANGUAGES, TEXT

from gmnmt import Translator, hub
from gmnmt.fast import int8, lowering, runtime
from gmnmt.graph import Example, graph_of
from gmnmt.inference.engine import Engine
from gmnmt.inference.held_out import open_split
from gmnmt.models import layers
from gmnmt.runs import quantised
from gmnmt.runs.built_in import SMALL
from gmnmt.runs.model import Model, write_model
from gmnmt.runs.weights import weights_of

pytestmark = pytest.mark.skipif(not runtime.AVAILABLE, reason="needs ONNX Runtime")
LINES = ["Two dogs play in the snow.", "A man in a red hat rides his bicycle down a hill.", "Hi"]


def is_exported(engine):
    return isinstance(engine.model.network.advance, runtime.Program)


def assert_same_search(engine, plain, graphs, rules, tolerance=1e-4):
    for ours, theirs in zip(engine.search(graphs, rules), plain.search(graphs, rules), strict=True):
        assert [found.tokens for found in ours] == [found.tokens for found in theirs]
        assert np.allclose(ours[0].log_probs, theirs[0].log_probs, atol=tolerance)


def saved(model, folder):
    write_model(folder, model.spec, model.tokenizer, weights_of(model.network))
    return folder


def test_an_exported_step_searches_as_the_written_one(trained):
    for folder in (SMALL, trained):
        engine, plain = Engine.load([folder]), Engine(Model.load(folder))
        graphs = [graph_of(Example(line), engine.model.tokenizer) for line in LINES]
        graphs += [open_split(engine.model, folder, "val")[0]] if folder is trained else []
        assert (is_exported(engine), is_exported(plain)) == (True, False)
        assert_same_search(engine, plain, graphs, engine.rules(nbest=3))


@pytest.mark.parametrize("change", [torch.tanh, lambda x: x * len(x)], ids=["unknown", "sized"])
def test_an_edited_decoder_runs_as_written(monkeypatch, change):
    swiglu = layers.swiglu
    monkeypatch.setattr(layers, "swiglu", lambda x: change(swiglu(x)))
    assert not is_exported(Engine.load(["small"]))


@pytest.mark.parametrize("kind", LANGUAGES)
def test_a_pretrained_model_is_exported_whole(kind, folder_of, tmp_path, monkeypatch):  # noqa: F811
    model = model_of(folder_of(kind), trained=True)
    plain, (graphs, targets) = Engine(model), inputs(model.tokenizer)
    wanted = np.concatenate(plain.log_probs(graphs, targets))
    rounded = Translator.load(saved(model, tmp_path)).engine.log_probs(graphs, targets)
    assert 1e-4 < np.abs(np.concatenate(rounded) - wanted).mean() < 0.15

    monkeypatch.setattr(int8, "INT8", lowering.FLOAT32)
    monkeypatch.setattr(hub, "cache_folder", lambda kind: tmp_path / kind)
    exact = Translator.load(tmp_path).engine
    assert np.allclose(np.concatenate(exact.log_probs(graphs, targets)), wanted, atol=1e-3)
    assert_same_search(exact, plain, graphs, model.spec.search, 1e-3)


def test_in_int8_a_batch_changes_not_one_bit(folder_of, tmp_path):  # noqa: F811
    engine = Translator.load(saved(model_of(folder_of("t5"), trained=True), tmp_path)).engine
    rng, words, tokenizer = random.Random(0), TEXT[0].split(), engine.model.tokenizer
    lines = [" ".join(rng.choices(words, k=rng.randint(1, 12))) for _ in range(12)]
    graphs = [*inputs(tokenizer)[0], *(graph_of(Example(line), tokenizer) for line in lines)]
    rules = engine.model.spec.search
    assert engine.search(graphs, rules) == replace(engine, batch_size=1).search(graphs, rules)


def test_the_int8_form_is_made_once_for_each_set_of_weights(folder_of, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(hub, "cache_folder", lambda kind: tmp_path / kind)
    monkeypatch.setattr(quantised, "_MODELS_KEPT", 1)

    def score():
        return Translator.load(tmp_path).score(["a dog"], ["Hund"])

    saved(model_of(folder_of("t5")), tmp_path)
    before = score()
    saved(model_of(folder_of("t5"), trained=True), tmp_path)
    assert (after := score()) != before
    assert len([*(tmp_path / "int8").glob("*/")]) == 1
    monkeypatch.setattr(Model, "load", None)
    assert score() == after


def test_the_cache_may_go_or_be_unwritable(folder_of, tmp_path, monkeypatch, caplog):  # noqa: F811
    monkeypatch.setattr(hub, "cache_folder", lambda kind: tmp_path / "cache" / kind)
    saved(model_of(folder_of("t5"), trained=True), tmp_path)
    in_use = Translator.load(tmp_path)
    assert len({path.stat().st_mode for path in tmp_path.glob("cache/int8/*/*/*")}) == 1
    for weights in tmp_path.glob("cache/int8/*/*/weights"):
        weights.unlink()
    before = in_use.score(["a dog"], ["Hund"])
    assert Translator.load(tmp_path).score(["a dog"], ["Hund"]) == before

    monkeypatch.setattr(hub, "cache_folder", lambda kind: tmp_path / "model.json" / kind)
    assert Translator.load(tmp_path).score(["a dog"], ["Hund"]) == pytest.approx(before, abs=0.5)
    assert "Using fp32" in caplog.text


def test_int8_needs_a_pretrained_base(cli):
    assert cli("translate", "--model", "small", "--precision", "int8").refused("pretrained base")


def test_the_runtime_keeps_no_record_of_its_user(tmp_path):
    command = [sys.executable, "-m", "gmnmt", "translate", "--model", "small"]
    bare = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    assert subprocess.check_output(command, input=b"A dog runs.", env=bare) == b"Ein Hund rennt.\n"
    assert not [*tmp_path.iterdir()]
