"""What users stored with earlier releases must open in this one. Never remake these files."""

import json
import shutil
from pathlib import Path

import pytest

from gmnmt import InputError, Translator
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.prepared import Prepared
from gmnmt.corpus.record import Record
from gmnmt.inference.engine import Engine
from gmnmt.training.loop import train
from gmnmt.training.state import TrainingState

VERSIONS = sorted((Path(__file__).parent / "stored").glob("[0-9]*"))


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))
    return json.loads(Path("expected.json").read_text())


def test_model_prepared_data_and_features(stored):
    prepared = Prepared.open(Path("prepared"), Path("prepared/features"))
    dataset = Dataset(prepared, "val", Record.read(Path("run")).config)
    engine = Engine.load(["run"], device="cpu")
    log_probs = engine.log_probs(dataset, [dataset.target(row) for row in range(len(dataset))])
    assert [float(row.sum()) for row in log_probs] == pytest.approx(stored["log_probs"], abs=1e-3)
    assert Translator.load("run").translate([stored["source"]]) == [stored["translation"]]


def test_the_checkpoint_resumes(stored):
    assert TrainingState.load(Path("run/last.safetensors")).step == 20
    history = train(Record.read(Path("run")).config, Path("run"))
    assert history[-1]["step"] == 24
    assert history[-1]["validation_loss"] == pytest.approx(stored["validation_loss"], abs=0.01)


def test_a_later_format_is_refused_by_name(stored):
    Path("run/model.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="format 99"):
        Translator.load("run")
