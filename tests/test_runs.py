"""Nothing is stale, ignored or lost in silence."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import TINY
from safetensors.torch import load_file
from test_training import fail_at

from gmnmt import Translator
from gmnmt.corpus import caches, prepare
from gmnmt.corpus.dataset import Dataset
from gmnmt.fast import loss as fused
from gmnmt.files import write_lines
from gmnmt.inference.held_out import open_split
from gmnmt.models import layers
from gmnmt.runs import record
from gmnmt.runs.folder import RunFolder
from gmnmt.text.lossless import Lossless
from gmnmt.text.tokenizer import Token
from gmnmt.vision.extractor import PhotoFeatures

FROZEN = ("train.rate=0", "train.muon_rate=0", "train.updates=1")


@pytest.fixture
def tiny(own_scenes, tmp_path):
    return own_scenes.save_config(tmp_path / "tiny.yaml", TINY)


def edit_code(monkeypatch):
    for module in (prepare, caches, record):
        monkeypatch.setattr(module, "code_digest", lambda *_, **__: "edited")


def edit_tokenizer(monkeypatch):
    encode = Lossless.encode
    monkeypatch.setattr(Lossless, "encode", lambda self, text: encode(self, text.lower()))
    edit_code(monkeypatch)


@pytest.mark.parametrize("part", ["text/lossless.py", "vision/phrases.py", "corpus/encoding.py"])
def test_prepared_data_is_filed_under_the_code_that_makes_it(own_scenes, monkeypatch, part):
    from gmnmt import files

    before, digest = prepare.prepare(own_scenes.config(), own_scenes.data), files.file_digest
    monkeypatch.setattr(files, "file_digest", lambda p: "new" if p.match(part) else digest(p))
    after = prepare.prepare(own_scenes.config(), own_scenes.data)
    assert (after.folder != before.folder, after.digest) == (True, before.digest)
    assert after.store.folder == before.store.folder


def test_an_edited_tokenizer_is_noticed_and_an_upgraded_one_costs_no_run(cli, tiny, monkeypatch):
    assert cli("train", tiny, "--run", "unbroken").code == 0
    with monkeypatch.context() as patch:
        fail_at(patch, 5, lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        assert cli("train", tiny, "--run", "run").code == 130
    edit_tokenizer(monkeypatch)
    assert cli("train", tiny, "--run", "run").refused("other code prepared")
    monkeypatch.setattr(record, "VERSION", "9.0")
    assert "keeps its data as it was" in cli("train", tiny, "--run", "run").err
    torch.testing.assert_close(
        *(load_file(f"{run}/last.safetensors") for run in ("run", "unbroken"))
    )

    shutil.rmtree("data")
    assert cli("translate", "--model", "run", "--split", "val").refused("repeat its train command")
    assert cli("train", tiny, "--run", "run").code == 0
    assert cli("translate", "--model", "run", "--split", "val").code == 0
    with monkeypatch.context() as patch:
        for module in (prepare, record):
            patch.setattr(module, "code_digest", lambda *_, **__: "edited again")
        with patch.context() as inner:
            inner.setattr(layers, "add_positions", lambda vectors, _: vectors)
            assert cli("train", tiny, "--run", "run").refused("edited")
        with patch.context() as inner:
            loss = fused.smoothed_kl
            inner.setattr(fused, "smoothed_kl", lambda *given: 2 * loss(*given))
            assert cli("train", tiny, "--run", "run").refused("edited")
        patch.setattr(prepare, "code_digest", lambda *_, **__: "and again")
        patch.setattr(Lossless, "encode", lambda self, text: [Token(9, 0, 1)])
        assert cli("train", tiny, "--run", "run").refused("other code prepared")
    Path("scenes/train.de").write_text("Anders.\n" * 24)
    assert cli("train", tiny, "--run", "run").refused("other text")


def test_features_are_made_again_if_an_edit_changes_them(own_scenes, monkeypatch):
    def nodes():
        config = own_scenes.config()
        return Dataset(prepare.prepare(config, own_scenes.data), "val", config)[0].nodes

    before, pool = nodes(), PhotoFeatures.pool
    monkeypatch.setattr(PhotoFeatures, "pool", lambda self, boxes: -pool(self, boxes))
    edit_code(monkeypatch)
    np.testing.assert_array_equal(nodes(), -before)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (
            "train.muon_rate=0 train.weight_decay=0.1",
            "train.weight_decay has no effect without Muon",
        ),
        ("model.encoder=gated-fusion model.exchange=full", "model.exchange has no effect"),
        ("model.encoder=text vision.resolution=32", "which sees no photo"),
        ("model.encoder=gated-fusion vision.boxes_per_phrase=2", "takes no boxes"),
        ("vision.grid=3", "takes no grid"),
        ("data.images=null data.control=noise", "data.control has no effect without photos"),
        ("data.multi30k=somewhere", "beside another corpus"),
        ("train.hide.only_with_box=true", "no word is hidden"),
        ("train.start_from=shipped text.merges=0", "whose subwords are kept"),
    ],
)
def test_a_setting_without_effect_is_refused(cli, tiny, settings, words):
    for command in ("prepare", "train"):
        base = "demo" if "start_from" in settings else tiny
        assert cli(command, base, *settings.split()).refused(words)
    assert not Path("runs").exists()


def test_a_setting_that_a_change_makes_needless_is_no_fault(cli, tiny):
    Path("mine.yaml").write_text("base: tiny\ntrain.weight_decay: 0.1")
    assert cli("train", "mine.yaml", "train.muon_rate=0", "model.encoder=text").code == 0


def test_search_settings_are_used_when_decoding_and_others_refused(trained, cli):
    command = ("translate", "--model", trained, "--split", "val", "--set")
    usual = cli(*command[:-1]).out
    assert len(cli(*command, "search.max_ratio=1", "search.extra_steps=0").out) < len(usual)
    assert cli(*command, "search.max_ratoi=5").refused("did you mean max_ratio")
    assert cli(*command, "model.size=8").refused("no effect on a trained model")
    assert cli(*command, "vision.grid=3").refused("takes no grid")
    assert cli("translate", "--model", trained, "--set", "data.images=x").refused("without --split")


def shaped_freely(scenes, *changes):
    """A config for the scenes that leaves the model's shape to its base."""
    Path("own.yaml").write_text(json.dumps({"base": "demo", **scenes.settings}, default=str))
    return "own.yaml", "train.device=cpu", *changes


@pytest.mark.parametrize("first", ["text", "graph"])
@pytest.mark.parametrize("second", ["graph", "gated-fusion", "selective-attention"])
def test_a_run_trains_the_encoder_it_names_from_anothers_weights(
    cli, tiny, own_scenes, first, second
):
    assert cli("train", tiny, f"model.encoder={first}", "--run", "first").code == 0
    named = [f"model.encoder={second}"] * (second != "graph")
    settings = shaped_freely(own_scenes, *named, "train.start_from=first")
    assert cli("train", *settings, *FROZEN, "--run", "second").code == 0
    old, new = (Translator.load(run) for run in ("first", "second"))
    spec = new.engine.model.spec
    assert (spec.model.encoder, spec.model.size, spec.feature_size) == (second, 16, 12)
    pair = ["A circle is above a square."], ["Ein Kreis."]
    assert new.score(*pair) == pytest.approx(old.score(*pair), abs=1e-5)


def test_a_start_keeps_its_shape_and_says_so_of_another(cli, tiny, own_scenes):
    assert cli("train", tiny, "model.encoder=gated-fusion", "--run", "first").code == 0
    settings = shaped_freely(own_scenes, "train.start_from=first", *FROZEN)
    assert cli("train", *settings, "model.size=64").refused("model.size is 64", "has 16")
    assert cli("train", *settings, "vision.resolution=32").refused("is 32", "has 64")
    assert cli("train", *settings, "--run", "second").code == 0
    assert RunFolder(Path("second")).record().config.model.encoder == "gated-fusion"


@pytest.mark.parametrize("vocabulary", ["shared", "nested", "separate"])
def test_fine_tuning_adds_the_characters_that_a_model_lacks(cli, tiny, own_scenes, vocabulary):
    first = ("text.tokenizer=moses", f"text.vocabulary={vocabulary}", "model.tie_output=false")
    assert cli("train", tiny, *first, "--run", "first").code == 0
    for name, word in (("train.en", "Łódź"), ("train.de", "São")):
        write_lines(own_scenes.folder / name, [f"{word} {line}" for line in own_scenes.lines(name)])
    settings = shaped_freely(own_scenes, "train.start_from=first", "data.images=null", *FROZEN)
    assert cli("train", *settings, "--run", "second").code == 0
    prepared = RunFolder(Path("second")).record().prepared()
    assert prepared.manifest["left_out"] == {}
    assert prepared.tokenizer.decode(prepared.rows("train")[0].target).lower().startswith("são")
    old, new = (Translator.load(run).engine.model for run in ("first", "second"))
    for table, tokens in (("source_embedding", "source_tokens"), ("output", "target_tokens")):
        rows = [getattr(new.tokenizer, tokens).index(t) for t in getattr(old.tokenizer, tokens)]
        assert torch.equal(getattr(new.network, table)[rows], getattr(old.network, table))


def test_extra_pairs_with_unknown_characters_are_left_out_and_counted(cli, tiny):
    write_lines(Path("more.en"), ["A circle.", "A круг.", "A square."])
    write_lines(Path("more.de"), ["Ein Kreis.", "Ein Kreis.", "Ein 四角."])
    extra = "data.extra=[{source: more.en, target: more.de}]"
    result = cli("train", tiny, "text.tokenizer=moses", extra, "--run", "run")
    assert "25 sentences" in result.err
    assert "left out: 2 with unknown characters" in result.err
    assert RunFolder(Path("run")).record().data["left_out"] == {"with unknown characters": 2}


def test_deleted_weights_are_restored_if_they_can_be_and_named_if_not(cli, tiny):
    assert cli("train", tiny, "train.validate_every=6", "--run", "run").code == 0
    weights = Path("run/weights.safetensors").read_bytes()
    Path("run/weights.safetensors").unlink()
    assert cli("train", tiny, "train.validate_every=6", "--run", "run").code == 0
    assert Path("run/weights.safetensors").read_bytes() == weights

    run = RunFolder(Path("run"))
    (state := run.load_checkpoint()).history.insert(0, {"step": 3, "bleu": 99})
    run.save_checkpoint(state)
    Path("run/weights.safetensors").unlink()
    result = cli("train", tiny, "train.validate_every=6", "--run", "run")
    assert result.refused("best model, of update 3, has been deleted")


@pytest.mark.parametrize("step", [1, 4])
def test_after_a_nan_the_lower_rate_that_is_advised_is_taken(cli, tiny, monkeypatch, step):
    with monkeypatch.context() as patch:
        fail_at(patch, step, lambda _: (torch.tensor(torch.nan), 1))
        assert cli("train", tiny, "--run", "run").refused("lower train.rate and train.muon_rate")
    assert cli("train", tiny, "train.rate=1e-4", "--run", "run").code == 0
    notes = RunFolder(Path("run")).record().notes
    assert notes.get("earlier_rates") == ([{"until": 2, "train.rate": 0.005}] if step > 2 else None)
    assert cli("train", tiny, "train.rate=1e-5", "--run", "run").refused("train.rate = 0.0001")


@pytest.mark.parametrize("encoder", ["gated-fusion", "selective-attention"])
def test_a_sibling_keeps_its_training_features_statistics(cli, tiny, encoder):
    assert cli("train", tiny, f"model.encoder={encoder}", "--run", "run").code == 0
    model = Translator.load("run").engine.model
    training = open_split(model, Path("run"), "train")
    nodes = torch.cat([torch.from_numpy(graph.nodes) for graph in training]).float()
    standard = model.network.encoder.standardise(nodes)
    assert standard.mean(0).abs().max() < 1e-3 < 0.5 < nodes.mean(0).abs().max()
    assert standard.square().mean() == pytest.approx(1, abs=1e-3)
