import functools
import http.server
import pickle
import runpy
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import TINY
from PIL import Image

from gmnmt.config import HideConfig
from gmnmt.config_files import load_config
from gmnmt.constants import USUAL
from gmnmt.corpus import multi30k, spool
from gmnmt.corpus.caches import fill
from gmnmt.corpus.dataset import Dataset, other_photos
from gmnmt.corpus.masking import Masker
from gmnmt.corpus.prepare import prepare
from gmnmt.errors import InputError
from gmnmt.files import read_lines
from gmnmt.vision.store import FeatureStore


def prepared_of(scenes, *changes):
    return prepare(scenes.config(*changes), scenes.data)


@pytest.fixture
def server(shared, tmp_path, monkeypatch):
    """A copy of Multi30k's repository on a local web server."""
    served = shutil.copytree(
        shared / "multi30k", tmp_path / "served", copy_function=shutil.copyfile
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    monkeypatch.setattr(multi30k, "_TEST_SETS", multi30k._TEST_SETS[:3])
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as web:
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(multi30k, "URL", f"http://127.0.0.1:{web.server_port}")
        yield served
        web.shutdown()


def test_download_gives_the_local_copy_and_mends_a_damaged_file(server, tmp_path):
    online = multi30k.Multi30k(tmp_path / "downloaded", download=True)
    splits = online.translations("en", "cs")
    assert {name: len(split.sources) for name, split in splits.items()} == {
        "train": 29000,
        "val": 1014,
        "test_2016_flickr": 1000,
    }
    (online.folder / "data/task1/tok/val.lc.norm.tok.cs").write_text("cut")
    local = multi30k.Multi30k(server, download=False).translations("en", "cs")
    assert online.translations("en", "cs")["val"].targets == local["val"].targets


def test_a_wrong_download_leaves_nothing_and_says_what_to_do(server, tmp_path):
    (server / "data/task1/tok/train.lc.norm.tok.en").write_text("tampered")
    with pytest.raises(InputError, match=r"checksum is wrong.*MULTI30K=DIR"):
        multi30k.Multi30k(tmp_path / "downloaded", download=True).translations("en", "de")
    assert list((tmp_path / "downloaded").rglob("*train*")) == []


def test_mscoco_photo_names_lose_their_number(shared):
    splits = multi30k.Multi30k(shared / "multi30k", download=False).translations("fr", "de")
    assert all(e.photo.endswith(".jpg") for e in splits["test_2017_mscoco"].examples)


def test_task2_lists_only_captions_without_a_translation(shared, request):
    script = request.config.rootpath / "scripts/task2.py"
    corpus = multi30k.Multi30k(shared / "multi30k", download=False)
    captions = runpy.run_path(script)["untranslated"](corpus)
    translated = read_lines(corpus.folder / "data/task1/raw/train.en.gz")
    assert 3.9 * len(translated) < len(captions) < 4.1 * len(translated)
    assert not set(captions) & set(translated)


def test_the_papers_vocabulary_has_the_known_size(shared, tmp_path):
    config = load_config("paper", {"data.multi30k": shared / "multi30k"})
    prepared = prepare(config, tmp_path)
    assert len(prepared.tokenizer.source_tokens) == pytest.approx(9712, abs=10)
    assert len({n for e in prepared.rows("train") for n in e.target}) == pytest.approx(7060, abs=10)


def test_files_of_different_lengths_are_named_before_any_work(own_scenes):
    (own_scenes.folder / "val.photos").write_text("val-0.png\n")
    with pytest.raises(InputError, match=r"val\.en has 4 lines, but .*val\.photos has 1"):
        prepared_of(own_scenes)
    assert not own_scenes.data.exists()


def test_missing_photos_are_counted_and_training_goes_on(own_scenes, cli, tmp_path):
    for number in range(6):
        (own_scenes.folder / f"images/train-{number}.png").unlink()
    result = cli("train", own_scenes.save_config(tmp_path / "own.yaml", TINY))
    assert "train: 24 sentences, 18 with a photo (75%)" in result.err
    assert '"with_photo": 18' in (tmp_path / "runs/own/run.json").read_text()


def test_without_photos_training_says_so(own_scenes, cli, tmp_path):
    result = cli("train", own_scenes.save_config(tmp_path / "own.yaml", TINY), "data.images=null")
    assert result.code == 0
    assert "trains on text alone" in result.err


def test_a_folder_in_which_no_name_matches_is_an_error(own_scenes):
    with pytest.raises(InputError, match=r"no photo of the train .* starts with train-0\.png"):
        prepared_of(own_scenes, {"data.images": own_scenes.folder / "entities"})


def test_annotations_that_fit_no_sentence_are_an_error(own_scenes):
    (own_scenes.folder / "train.en").write_text("Something quite different.\n" * 24)
    with pytest.raises(InputError, match="no training sentence has a box"):
        prepared_of(own_scenes)


def test_one_photo_may_serve_several_sentences(own_scenes):
    folder = own_scenes.folder
    with open(folder / "entities/Sentences/val-0.txt", "a") as file:
        file.write("\nLook at [/EN#2/other that thing] .")
    for name, line in (("en", "Look at that thing."), ("de", "Schau."), ("photos", "val-0.png")):
        with open(folder / f"val.{name}", "a") as file:
            file.write(line)
    dataset = Dataset(prepared_of(own_scenes), "val", own_scenes.config())
    np.testing.assert_array_equal(dataset[4].nodes, dataset[0].nodes[1:])


def test_changed_inputs_are_noticed(own_scenes):
    def first_graph(*changes):
        config = own_scenes.config(*changes)
        graph = Dataset(prepare(config, own_scenes.data), "val", config)[0]
        return graph.tokens.tolist(), graph.nodes.tolist()

    seen = [first_graph(), first_graph({"text.merges": 5}), first_graph({"vision.resolution": 32})]
    assert first_graph() == seen[0]
    Image.new("RGB", (9, 9), "teal").save(own_scenes.folder / "images/val-0.png")
    seen.append(first_graph())
    annotation = own_scenes.folder / "entities/Annotations/val-0.xml"
    annotation.write_text(annotation.read_text().replace("<name>2", "<name>3"))
    seen.append(first_graph())
    (own_scenes.folder / "val.en").write_text("A square.\n" * 4)
    seen.append(first_graph())
    assert len(set(map(str, seen))) == len(seen)


def test_a_broken_photo_is_named_and_earlier_features_are_kept(own_scenes):
    photo = own_scenes.folder / "images/train-20.png"
    photo.write_bytes(photo.read_bytes()[:200])
    with pytest.raises(InputError, match=r"train-20\.png cannot be read"):
        prepared_of(own_scenes)
    [store] = (own_scenes.data / "features").iterdir()
    assert len(FeatureStore(store)._spans) == 2 * 16


def test_blank_and_long_pairs_are_left_out_of_training_only(own_scenes):
    for split in ("train", "val"):
        lines = own_scenes.lines(f"{split}.en")
        lines[1:3] = [" ", "circle " * 101]
        (own_scenes.folder / f"{split}.en").write_text("\n".join(lines))
    coverage = (prepared := prepared_of(own_scenes)).coverage
    assert prepared.manifest["left_out"] == {"blank": 1, "too long": 1}
    assert (coverage["train"]["sentences"], coverage["val"]["sentences"]) == (22, 4)


@pytest.mark.parametrize("control", ["noise", "shuffle"])
def test_controls_change_the_features_and_nothing_else(scenes, control):
    prepared = prepared_of(scenes)
    real = Dataset(prepared, "val", scenes.config())
    fake = Dataset(prepared, "val", scenes.config({"data.control": control}))
    for row in range(len(real)):
        assert real[row].edges.tolist() == fake[row].edges.tolist()
        assert real[row].nodes.shape == fake[row].nodes.shape
        assert real[row].nodes.tolist() != fake[row].nodes.tolist() == fake[row].nodes.tolist()


@pytest.mark.parametrize("seed", range(5))
def test_a_wrong_photo_is_never_the_right_one(seed):
    rng = np.random.default_rng(seed)
    photos = rng.choice(["", "a", "b", "c"], 30).tolist()
    donors = other_photos(photos, rng)
    assert sorted(donors) == [row for row, photo in enumerate(photos) if photo]
    assert all(photos[donor] not in ("", photos[row]) for row, donor in donors.items())


def test_each_subword_of_a_hidden_word_becomes_one_mask(scenes):
    config = scenes.config({"text.merges": 5})
    prepared = prepare(config, scenes.data)
    graph = Dataset(prepared, "val", config)[0]
    masker = Masker(HideConfig(others=1, only_with_box=True), USUAL.hidden)
    masked = masker(graph, np.random.default_rng(0))
    assert np.flatnonzero(masked.tokens == USUAL.hidden).tolist() == sorted(set(graph.edges[:, 0]))
    assert (masked.tokens == USUAL.hidden).sum() > 4
    rng = np.random.default_rng(0)
    assert (masker(graph.joined_to(()), rng).tokens[:-1] == USUAL.hidden).all()
    assert (masker(graph.without_photo(), rng).tokens != USUAL.hidden).all()


@pytest.mark.parametrize("tokenizer", ["lossless", "moses"])
def test_a_corpus_too_large_for_memory_is_prepared_alike(scenes, tmp_path, monkeypatch, tokenizer):
    config = scenes.config({"text.tokenizer": tokenizer})
    in_memory = prepare(config, tmp_path / "small")
    monkeypatch.setattr(spool, "_MOST_IN_MEMORY", 3)
    assert prepare(config, tmp_path / "large").manifest == in_memory.manifest


def test_a_dataset_can_go_to_a_worker_process(scenes):
    dataset = Dataset(prepared_of(scenes), "val", scenes.config())
    copied = pickle.loads(pickle.dumps(dataset))
    assert copied[3].nodes.tobytes() == dataset[3].nodes.tobytes() != b""


def test_processes_share_the_filling_of_a_store(tmp_path):
    missing, done, both = {n: [f"key {n}"] for n in range(400)}, [], threading.Barrier(2)

    def work(_):
        store, first = FeatureStore(tmp_path), iter([True])

        def compute(photos):
            if next(first, False):
                both.wait(10)
            done.extend(photos)
            return [np.full((1, 2), photo) for photo in photos]

        fill(store, missing, compute, "Features", {})
        return [int(store[f"key {n}"][0, 0]) for n in missing]

    with ThreadPoolExecutor(2) as pool:
        assert [*pool.map(work, range(2))] == [[*missing]] * 2
    assert len(done) < 1.5 * len(missing)
