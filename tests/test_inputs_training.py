"""Corpora and runs as users bring them, through make and the command line."""

import gzip
import os
import pickle
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import TINY
from test_corpus import server  # noqa: F401
from test_import import ROWS, TYPED, theirs  # noqa: F401
from test_photos import SAVERS
from test_training import assert_same, fail_at, last
from test_trust import Touch

from gmnmt import fast
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.prepare import prepare
from gmnmt.files import locked
from gmnmt.runs.checkpoint import Checkpoint
from gmnmt.runs.folder import RunFolder
from gmnmt.vision.store import FeatureStore

# ruff: noqa: F811 (fixtures of other files)


@pytest.fixture
def own(own_scenes, tmp_path):
    """A config for one update on the files in `scenes`."""
    return own_scenes.save_config(tmp_path / "my own.yaml", TINY, {"train.updates": 1})


def validation(run="run"):
    record = RunFolder(Path(run)).record()
    return Dataset(record.prepared(), "val", record.config)


def test_a_corpus_saved_on_windows_and_gzipped_is_the_clean_one(shell, own, own_scenes):
    clean = prepare(own_scenes.config(), Path("clean")).digest
    for path in Path("scenes").glob("*.*"):
        typed = path.read_text().replace(" ", "\u00a0\t").replace("\n", " \r\n").rstrip()
        Path(f"{path}.gz").write_bytes(gzip.compress(f"\ufeff{typed}".encode()))
        own.write_text(own.read_text().replace(path.name, f"{path.name}.gz"))
        path.unlink()
    assert shell.train(own).code == 0
    assert RunFolder(Path("run")).record().data["digest"] == clean


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"Eins.\n", ("val.en has 4 lines", "val.de has 1")),
        ("a\nä\n".encode("latin-1"), ("val.de, line 2", "UTF-8")),
        (b"x" * 2**20, ("val.de, line 1", "10,000")),
    ],
    ids=["short", "latin-1", "megabyte"],
)
def test_faulty_text_is_named_before_any_work(shell, own, content, words):
    Path("scenes/val.de").write_bytes(content)
    assert shell.train(own).refused(*words)
    assert not Path("data").exists()


def test_each_sentence_gets_its_own_graph_or_none(shell, own):
    with open("scenes/entities/Sentences/val-0.txt", "a") as file:
        file.write("\nLook at [/EN#2/other that] .\nSee [/EN#9/other it] there .")
    for name, lines in (("en", "Look at that.\nSee it there."), ("de", "Schau.\nSieh.")):
        with open(f"scenes/val.{name}", "a") as file:
            file.write(lines)
    with open("scenes/val.photos", "a") as file:
        file.write("val-0.png\n" * 2)
    for name in ("train-0", "val-1", "val-2"):
        Path(f"scenes/images/{name}.png").unlink()
    messages = shell.train(own, images=Path("scenes/images").rename("Ann's photos")).err
    assert "train: 24 sentences, 23 with a photo" in messages
    assert "val: 6 sentences, 4 with a photo" in messages
    assert RunFolder(Path("run")).record().data["coverage"]["val"]["with_photo"] == 4
    graphs = validation()
    assert [len(graphs[row].nodes) for row in range(6)] == [2, 0, 0, 2, 1, 0]
    np.testing.assert_array_equal(graphs[4].nodes, graphs[0].nodes[1:])


def test_make_takes_several_photo_folders(make, own):
    Path("2017").mkdir()
    Path("scenes/images/val-0.png").rename("2017/val-0.png")
    assert "val: 4 sentences, 4 with a photo" in make.train(own, images="scenes/images 2017").err


def test_a_folder_in_which_no_name_matches_is_refused(shell, own):
    assert shell.train(own, images="scenes/entities").refused("no photo of", "scenes/entities")
    assert not Path("run/model.json").exists()


def test_each_kind_of_photo_gives_the_features_of_the_plain_one(shell, own):
    for name, save in SAVERS.items():
        save(Path("scenes/images", name))
    for suffix in ("en", "de", "photos"):
        Path(f"scenes/val.{suffix}").write_text("\n".join(SAVERS))
    assert shell.train(own, "model.encoder=selective-attention", "vision.grid=4").code == 0
    graphs = validation()
    plain, *others = (graphs[row].nodes[[0, -1]] for row in range(len(SAVERS)))
    # Dark and white lie 3 apart, and scaling up the tiny photo overshoots.
    assert others == [pytest.approx(plain, abs=0.3)] * (len(SAVERS) - 1)


def test_a_cut_photo_is_named_and_earlier_features_are_kept(shell, own):
    os.truncate("scenes/images/train-20.png", 200)
    assert shell.train(own).refused("train-20.png cannot be read")
    [store] = Path("data/features").iterdir()
    assert len(FeatureStore(store)._spans) == 2 * 16


def test_changed_inputs_are_rebuilt(shell, own):
    seen = []

    def train(*settings):
        run = f"run{len(seen)}"
        assert shell.train(own, *settings, run=run).code == 0
        graph = validation(run)[0]
        seen.append(str((graph.tokens.tolist(), graph.nodes.tolist())))

    train()
    train("text.merges=5")
    train("vision.resolution=32")
    shutil.copy("scenes/images/val-1.png", "scenes/images/val-0.png")
    train()
    Path("scenes/val.en").write_text("A square.\n" * 4)
    train()
    assert len(set(seen)) == len(seen)


def test_other_features_than_the_models_are_refused(shell, own, trained, cli):
    np.save("a.npy", rows := np.ones((24, 6)))
    importing = ("import", "features", "--split", "a.npy", "scenes/train.photos", "--output")
    assert cli(*importing, "store").code == 0
    settings = ("data.images=null", "model.encoder=gated-fusion")
    assert shell.train(own, *settings, "data.features=store", run="first").code == 0
    result = shell.train(own, "train.start_from=first")
    assert result.refused("size 6", "imported", "size 12", "pixels")
    rows[3, 0] = np.nan
    np.save("a.npy", rows)
    assert cli(*importing, "other").refused("train-3.png", "NaN")


def test_the_authors_graphs_without_pairs_train(shell, theirs, cli):
    assert cli("import", "authors", theirs, "--output", "ours").code == 0
    assert shell.train("paper", "data.imported=ours", *TYPED, "train.updates=1").code == 0
    assert [len(validation()[row].nodes) for row in range(3)] == [10, 0, 0]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("val.bpe.graph", b"a.jpg 5-0\nb\nc", ("val.bpe.graph, line 1", "other BPE codes")),
        ("val.bpe.graph", b"a.jpg 0-2\nb\nc", ("val.bpe.graph, line 1", "phrase 2 is past")),
        ("val.bpe.graph", b"a.jpg", ("val.bpe.en has 3 lines", "val.bpe.graph has 1")),
        ("val.res.pkl", pickle.dumps({"a.jpg": Touch(Path("ran"))}), ("val.res.pkl", "asks for")),
        ("val.res.pkl", pickle.dumps({"a.jpg": ROWS[:, :4]}), ("size 8", "size 4")),
        ("val.res.pkl", pickle.dumps({"a.jpg": ROWS * np.nan}), ("a.jpg", "NaN")),
    ],
    ids=["word", "phrase", "length", "code", "size", "nan"],
)
def test_the_authors_faulty_files_are_named_and_leave_nothing(theirs, cli, name, content, words):
    (theirs / name).write_bytes(content)
    assert cli("import", "authors", theirs, "--output", "ours").refused(*words)
    assert [path.name for path in Path().iterdir()] == ["theirs"]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("model.dropuot=0.1", "did you mean model.dropout"),
        ("train.epochs=many", "train.epochs"),
        ("model.heads=7", "heads (7) must divide size (16)"),
    ],
)
def test_a_faulty_setting_is_named_before_any_work(shell, own, setting, words):
    assert shell.train(own, setting).refused(words)
    assert not Path("run").exists()


def test_the_seed_decides_the_weights_and_a_run_is_never_overwritten(shell, own):
    for run, seed in (("run", 1), ("again", 1), ("other", 2)):
        assert shell.train(own, f"seed={seed}", "train.rate=1e-3", run=run).code == 0
    assert RunFolder(Path("run")).record().config.train.rate == 0.001
    assert not torch.equal(*(last(Path(run))["0/source_embedding"] for run in ("run", "other")))
    assert shell.train(own, "seed=2", "train.rate=1e-3").refused("seed = 1, not 2")
    with locked(Path("run/.lock"), wait=False):
        assert shell.train(own, "train.rate=1e-3").refused("run is in use")
    assert_same(Path("run"), Path("again"))


def test_a_nan_loss_and_ctrl_c_keep_the_checkpoint(shell, own, monkeypatch):
    assert shell.train(own, "train.updates=4", run="unbroken").code == 0
    with monkeypatch.context() as patch:
        fail_at(patch, 3, lambda _: (torch.tensor(torch.nan), 1))
        assert shell.train(own, "train.updates=4").refused("NaN at update 3", "update 2 stays")
    with monkeypatch.context() as patch:
        fail_at(patch, 4, lambda _: signal.raise_signal(signal.SIGINT))
        assert shell.train(own, "train.updates=4").code == 130
    assert Checkpoint.load(Path("run/last.safetensors")).step == 2
    assert shell.train(own, "train.updates=4").code == 0
    assert_same(Path("run"), Path("unbroken"))


def test_make_resumes_after_sigterm_and_a_full_disk(make, own):
    settings = ("train.updates=24", "train.validate_every=2")
    command = make.command("train", f"CONFIG={own}", "RUN=run", f"SET={' '.join(settings)}")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "validation_loss" in line)
        process.terminate()
        assert "Best validation" not in process.stderr.read()
    full = subprocess.run(
        command,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000)),
    )
    assert "safetensors: File too large" in full.stderr
    for run in ("run", "unbroken"):
        assert make.train(own, *settings, run=run).code == 0
    assert_same(Path("run"), Path("unbroken"))


def test_validation_holds_no_more_at_once_than_a_training_batch(shell, own, monkeypatch):
    held, collate = [], fast.Collator.__call__

    def counting(self, graphs, targets=(), layout=None):
        if not layout:
            held.append(sum(map(len, targets)) if targets else 4 * len(graphs))
        return collate(self, graphs, targets, layout)

    monkeypatch.setattr(fast.Collator, "__call__", counting)
    for suffix in ("en", "de", "photos"):
        Path(f"scenes/val.{suffix}").write_text(Path(f"scenes/val.{suffix}").read_text() * 40)
    assert shell.train(own, "search.beam=4", "train.batch_tokens=256").code == 0
    assert max(held) <= 64


@pytest.mark.parametrize("cause", ["checksum is wrong", "404"])
def test_a_failed_download_says_what_to_do_and_leaves_nothing(shell, server, cause):
    (path := server / "data/task1/tok/train.lc.norm.tok.en").write_text("changed")
    if cause == "404":
        path.unlink()
    result = shell.train("multi30k")
    assert result.refused(cause, "github.com/multi30k/dataset", "MULTI30K=", "data.multi30k=")
    assert list(Path("data").rglob("*train*")) == []
