"""What users stored with earlier releases must open in this one. Never remake these files."""

import json
import shutil
from pathlib import Path

import pytest

from gmnmt import InputError, Translator
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.prepared import Prepared
from gmnmt.inference.engine import Engine
from gmnmt.runs.checkpoint import Checkpoint
from gmnmt.runs.folder import RunFolder
from gmnmt.training.loop import train

VERSIONS = sorted((Path(__file__).parent / "stored").glob("[0-9]*"))


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))
    return json.loads(Path("expected.json").read_text())


def test_model_prepared_data_and_features(stored):
    prepared = Prepared.open(Path("prepared"), Path("prepared/features"))
    dataset = Dataset(prepared, "val", RunFolder(Path("run")).record().config)
    engine = Engine.load(["run"], device="cpu")
    log_probs = engine.log_probs(dataset, [dataset.target(row) for row in range(len(dataset))])
    assert [float(row.sum()) for row in log_probs] == pytest.approx(stored["log_probs"], abs=1e-3)
    assert Translator.load("run").translate([stored["source"]]) == [stored["translation"]]


def test_the_checkpoint_resumes(stored):
    assert Checkpoint.load(Path("run/last.safetensors")).step == 20
    history = train(RunFolder(Path("run")).record().config, Path("run"))
    assert history[-1]["step"] == 24
    assert history[-1]["validation_loss"] == pytest.approx(stored["validation_loss"], abs=0.01)


def test_a_later_format_is_refused_by_name(stored):
    Path("run/model.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="format 99"):
        Translator.load("run")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("data", ["kept", "deleted", "changed"])
def test_a_run_on_own_files_resumes_by_the_command_that_began_it(cli, data, version):
    """In version 1 that config meant another tokenizer, other bounds and fewer weights for Muon."""
    shutil.copytree(Path(__file__).parent / f"stored/own-files-{version}", ".", dirs_exist_ok=True)
    if data == "deleted":
        shutil.rmtree("data")
    elif data == "changed":
        Path("scenes/val.de").write_text("Anders.\n" * 2)
        assert cli("train", "own.yaml", "--run", "run").refused("other text")
        return
    for _ in range(2):
        assert cli("train", "own.yaml", "--run", "run").code == 0
    expected = json.loads(Path("expected.json").read_text())["validation_loss"]
    last = RunFolder(Path("run")).metrics()[-1]
    assert (last["step"], last["validation_loss"]) == (24, pytest.approx(expected, abs=0.01))
    assert cli("translate", "--model", "run", "--split", "val").out.islower() == (version == 1)


def test_a_seed_added_to_the_first_versions_experiment_is_scored_alike(cli):
    shutil.copytree(Path(__file__).parent / "stored/own-files-1", ".", dirs_exist_ok=True)
    shutil.copytree("run", "runs/plan/own/seed1")
    Path("plan.yaml").write_text("variants: {own: own.yaml}\nseeds: [1, 2]")
    assert "another version of gmnmt: own" in cli("experiment", "plan.yaml").out
    assert len({path.read_text() for path in Path("runs").rglob("val.ref")}) == 1
