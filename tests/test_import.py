import json
import pickle
import shutil

import numpy as np
import pytest
from conftest import TINY

from gmnmt.config_files import load_config
from gmnmt.corpus.authors import import_authors
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.pickles import read_arrays
from gmnmt.corpus.prepare import prepare
from gmnmt.errors import InputError

ROWS = np.arange(10 * 8, dtype=np.float32).reshape(10, 8)
TYPED = [f"{key}={value}" for key, value in TINY.items()]


@pytest.fixture
def theirs(tmp_path):
    (folder := tmp_path / "theirs").mkdir()
    for split in ("train", "val"):
        (folder / f"{split}.bpe.en").write_text("a do@@ g runs .\na cat .\nthe end .\n")
        (folder / f"{split}.bpe.de").write_text("ein hun@@ d rennt .\neine katze .\ndas ende .\n")
        (folder / f"{split}.bpe.graph").write_text("a.jpg 0-0 1-0 2-0 3-1\nb.jpg\nc.jpg 1-0\n")
        (folder / f"{split}.res.pkl").write_bytes(pickle.dumps({"a.jpg": ROWS, "b.jpg": ROWS}))
    scores = {"a.jpg": [0.1, 0.9, 0.2, 0.2, 0.2] + [0.9] * 5}
    (folder / "boxporbs.pkl").write_bytes(pickle.dumps(scores))
    return folder


def imported(folder, changes=None, split="val"):
    config = load_config("paper", {"data.imported": folder.with_name("ours")}, changes or {})
    import_authors(folder, config.data.imported, config)
    return Dataset(prepare(config), split, config)


def test_graphs_keep_each_phrases_first_box_and_those_over_the_threshold(theirs):
    dataset = imported(theirs, {"vision.box_threshold": 0.5})
    np.testing.assert_array_equal(dataset[0].nodes, ROWS[[0, 1, 5, 6, 7, 8, 9]])
    first_phrase = [[word, box] for word in range(3) for box in range(2)]
    assert dataset[0].edges.tolist() == first_phrase + [[3, box] for box in range(2, 7)]
    assert len(dataset[1].nodes) == len(dataset[2].nodes) == 0
    assert dataset.references[0] == ["ein hund rennt ."]


def add_test_set(folder, name):
    for suffix in ("en", "de", "graph"):
        shutil.copy(folder / f"val.bpe.{suffix}", folder / f"{name}.bpe.{suffix}")


@pytest.mark.parametrize("photo", ["COCO_1.jpg", "COCO_1.jpg#7"])
def test_their_test_sets_have_other_file_names_and_may_be_shaped_by_phrase(theirs, photo):
    add_test_set(theirs, "coco")
    (theirs / "coco.bpe.graph").write_text(f"{photo} 0-0 3-1\nb.jpg\nc.jpg\n")
    (theirs / "coco.resxyxy.pkl").write_bytes(pickle.dumps({photo: ROWS.reshape(2, 5, 8)}))
    with pytest.raises(InputError, match=r"coco\.bpe\.graph, line 1: .* cocoboxprobs\.pkl"):
        imported(theirs, {"vision.box_threshold": 0.5})
    (theirs / "cocoboxprobs.pkl").write_bytes(pickle.dumps({photo: [0, 0, 1, 0, 0] * 2}))
    dataset = imported(theirs, {"vision.box_threshold": 0.5}, "coco")
    np.testing.assert_array_equal(dataset[0].nodes, ROWS[[0, 2, 5, 7]])


def test_a_graph_without_features_is_refused_if_training_has_them(theirs):
    add_test_set(theirs, "test")
    with pytest.raises(InputError, match=r"test\.bpe\.graph has no features: .* test\.resxyxy"):
        imported(theirs)
    (theirs / "test.bpe.graph").unlink()
    assert len(imported(theirs, split="test")[0].nodes) == 0


def test_import_train_and_translate(theirs, cli):
    assert "2 with a photo" in cli("import", "authors", theirs, "--output", "ours").err
    assert cli("train", "paper", "data.imported=ours", *TYPED).code == 0
    assert cli("translate", "--model", "runs/paper", "--split", "val").out.count("\n") == 3
    assert cli("translate", theirs / "val.bpe.en", "--model", "runs/paper").out.count("\n") == 3
    assert cli("import", "authors", theirs, "--output", "ours").refused("already exists")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.jpg 5-0", "graph, line 1: the pair 5-0 .* other BPE codes"),
        ("a.jpg 0-2", "graph, line 1: phrase 2 is past the 2 of a.jpg"),
        ("a.jpg 0:1", "graph, line 1: '0:1' is not a"),
        ("0-0 1-0", "graph, line 1 starts with the pair"),
        ("a.jpg\nextra.jpg", "has 3 lines, but .*graph has 4"),
    ],
)
def test_faulty_graphs_are_named_and_leave_nothing(theirs, line, message):
    (theirs / "val.bpe.graph").write_text(f"{line}\nb.jpg\nc.jpg\n")
    with pytest.raises(InputError, match=message):
        imported(theirs)
    assert [path.name for path in theirs.parent.iterdir()] == ["theirs"]


def test_the_authors_real_graph_file(shared, tmp_path):
    (folder := tmp_path / "theirs").mkdir()
    lines = (shared / "authors-format/test_2016_flickr.bpe.graph").read_text().splitlines()
    phrases = {
        photo: 1 + max((int(pair.split("-")[1]) for pair in pairs), default=0)
        for photo, *pairs in map(str.split, lines)
    }
    features = pickle.dumps({photo: np.ones((5 * count, 2)) for photo, count in phrases.items()})
    for split in ("train", "val"):
        (folder / f"{split}.res.pkl").write_bytes(features)
        for path in (shared / "authors-format").iterdir():
            shutil.copyfile(path, folder / f"{split}.bpe{path.suffix}")
    dataset = imported(folder, {"text.merges": 100})
    assert sum(len(example.graph.edges) for example in dataset.rows) == 5 * 6068


@pytest.mark.parametrize("protocol", range(2, 6))
def test_pickles_of_every_protocol(tmp_path, protocol):
    content = {
        "plain": ROWS,
        "transposed": ROWS.T,
        "big-endian": ROWS.astype(">f8"),
        "scalars": [np.float32(0.5), 1],
        "rows": [ROWS[0], ROWS[1]],
        "empty": np.zeros((0, 8)),
    }
    (path := tmp_path / "a.pkl").write_bytes(pickle.dumps(content, protocol))
    np.testing.assert_equal(read_arrays(path), {k: np.asarray(v) for k, v in content.items()})


@pytest.mark.parametrize(
    ("shape", "encoder", "nodes"),
    [
        ((6,), "gated-fusion", (1, 6)),
        ((4, 6), "selective-attention", (4, 6)),
        ((6, 3, 3), "selective-attention", (9, 6)),
    ],
)
def test_npy_features(own_scenes, cli, tmp_path, shape, encoder, nodes):
    splits = []
    for split, count in (("train", 24), ("val", 4)):
        np.save(tmp_path / f"{split}.npy", np.stack([np.full(shape, n) for n in range(count)]))
        splits += ["--split", f"{split}.npy", own_scenes.folder / f"{split}.photos"]
    assert cli("import", "features", *splits, "--output", "store").code == 0
    changes = {"data.images": None, "data.features": tmp_path / "store", "model.encoder": encoder}
    config = own_scenes.config(changes)
    graph = Dataset(prepare(config, own_scenes.data), "val", config)[3]
    np.testing.assert_array_equal(graph.nodes, np.full(nodes, 3))
    run = own_scenes.train(tmp_path / "run", TINY, changes)
    assert json.loads((run / "model.json").read_text())["feature_size"] == 6


def test_npy_rows_must_match_the_photo_list(own_scenes, cli, tmp_path):
    np.save(tmp_path / "val.npy", np.ones((5, 6)))
    split = ("--split", "val.npy", own_scenes.folder / "val.photos")
    assert cli("import", "features", *split, "--output", "store").refused("5 rows", "has 4")
