"""A stranger's files cannot run code or write outside their folder."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY

from gmnmt import InputError, Translator
from gmnmt.config import VisionConfig
from gmnmt.config_files import load_config
from gmnmt.corpus.pickles import read_arrays
from gmnmt.corpus.prepare import prepare
from gmnmt.vision.extractor import Extractor


class Touch:
    """Unpickling this makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture
def marker(tmp_path):
    yield tmp_path / "marker"
    assert not (tmp_path / "marker").exists()


def test_a_pickle_runs_nothing(tmp_path, marker):
    for content in (Touch(marker), np.array([Touch(marker)], object), "text"):
        (path := tmp_path / "a.pkl").write_bytes(pickle.dumps({"a.jpg": content}))
        with pytest.raises(InputError, match="not a pickled dict of arrays"):
            read_arrays(path)


def test_an_npy_file_runs_nothing(cli, marker):
    np.save("a.npy", np.array([Touch(marker)], object))
    Path("list").write_text("a.jpg")
    assert cli("import", "features", "--split", "a.npy", "list", "--output", "out").refused("a.npy")


def test_a_config_runs_nothing_and_names_no_place_to_write(tmp_path, marker):
    split = {"source": "a", "target": "b"}
    climbing = {"data": {"files": {"train": split, "val": split, "../marker": split}}}
    for text in (f"seed: !!python/object/apply:os.mkdir [{marker}]", json.dumps(climbing)):
        (path := tmp_path / "own.yaml").write_text(text)
        with pytest.raises(InputError):
            load_config(path)


@pytest.mark.parametrize("name", ["weights.safetensors", "text.json", "model.json"])
def test_a_model_folder_runs_nothing(trained, tmp_path, marker, name):
    folder = shutil.copytree(trained, tmp_path / "model")
    (folder / name).write_bytes(pickle.dumps(Touch(marker)))
    with pytest.raises(InputError, match=name):
        Translator.load(folder)


def test_a_checkpoint_runs_nothing(scenes, tmp_path, marker):
    run = scenes.train(tmp_path / "run", TINY)
    (run / "last.safetensors").write_bytes(pickle.dumps(Touch(marker)))
    with pytest.raises(InputError, match=r"last\.safetensors is damaged"):
        scenes.train(run, TINY)


def test_links_in_a_run_folder_are_not_written_through(scenes, tmp_path, marker):
    run = scenes.train(tmp_path / "run", TINY)
    (run / "last.safetensors").unlink()
    (outside := tmp_path / "outside").mkdir()
    (run / "tensorboard").symlink_to(outside)
    for name in ("metrics.jsonl", ".run.json.partial", "val.ref", "weights.safetensors"):
        (run / name).unlink(missing_ok=True)
        (run / name).symlink_to(marker)
    scenes.train(run, TINY, {"train.tensorboard": True})
    assert list(outside.iterdir()) == []


def test_imported_data_names_no_place_to_write(scenes, tmp_path):
    folder = shutil.copytree(prepare(scenes.config(), scenes.data).folder, tmp_path / "theirs")
    manifest = json.loads((folder / "prepared.json").read_text())
    manifest["coverage"]["../marker"] = manifest["coverage"]["val"]
    (folder / "prepared.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="marker"):
        prepare(load_config("paper", {"data.imported": folder}), tmp_path)


def test_a_vision_model_runs_no_code_of_its_own(tmp_path, marker):
    (tmp_path / "own.py").write_text(f"open({str(marker)!r}, 'w')")
    settings = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(settings))
    with pytest.raises(InputError, match="cannot load the vision model"):
        Extractor(VisionConfig(extractor=str(tmp_path)), "cpu")


def test_an_archive_is_never_unpacked(own_scenes, tmp_path, marker):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        for path in (own_scenes.folder / "entities").rglob("*.*"):
            archive.write(path, path.relative_to(own_scenes.folder))
        archive.writestr("../marker", "")
        archive.writestr(str(marker), "")
    prepared = prepare(own_scenes.config({"data.entities": tmp_path / "data.zip"}), own_scenes.data)
    assert prepared.coverage["train"]["with_boxes"] == 24
