import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from gmnmt import InputError, Translator
from gmnmt.inference.held_out import open_split
from gmnmt.vision.extractor import Extractor
from gmnmt.vision.store import FeatureStore

SENTENCE = "A circle is left of a square."
BOXES = {"a circle": [(0.1, 0.35, 0.4, 0.65)], "a square": [(0.6, 0.35, 0.9, 0.65)]}
GMNMT = [sys.executable, "-m", "gmnmt"]


def picture(left, right):
    image = Image.new("RGB", (200, 200), (238, 238, 232))
    ImageDraw.Draw(image).ellipse((20, 70, 80, 130), fill=left)
    ImageDraw.Draw(image).rectangle((120, 70, 180, 130), fill=right)
    return image


RED_BLUE = picture((215, 50, 45), (50, 90, 210))
RED_BLUE_TEXT = "Ein roter Kreis ist links von einem blauen Quadrat."


@pytest.fixture(scope="module")
def translator(trained):
    return Translator.load(trained)


def test_the_photo_supplies_what_the_sentence_leaves_out(translator, tmp_path):
    picture((50, 160, 70), (30, 30, 30)).save(path := tmp_path / "a.png")
    found = translator.translate(
        [SENTENCE] * 3, [RED_BLUE, path, None], phrases=[BOXES, BOXES, None]
    )
    assert found[:2] == [RED_BLUE_TEXT, "Ein grüner Kreis ist links von einem schwarzen Quadrat."]
    assert "Kreis ist links von einem" in found[2]


def test_one_photo_with_many_sentences_is_encoded_once(translator, monkeypatch):
    calls, extract = [], Extractor.__call__
    monkeypatch.setattr(Extractor, "__call__", lambda s, p: calls.append(p) or extract(s, p))
    translator.translate([SENTENCE] * 5, [RED_BLUE] * 5, phrases=[BOXES] * 5)
    assert len(calls) == 1


def test_a_split_reads_its_features_once_a_pass(translator, trained, monkeypatch):
    engine, keys, read = translator.engine, [], FeatureStore.__getitem__
    dataset = open_split(engine.model, trained, "val")
    expected = engine.best_lines([dataset[row] for row in range(len(dataset))])
    monkeypatch.setattr(FeatureStore, "__getitem__", lambda s, k: keys.append(k) or read(s, k))
    assert engine.best_lines(dataset) == expected
    assert len(keys) == len(dataset)
    engine.log_probs(dataset, [dataset.target(row) for row in range(len(dataset))])
    assert len(keys) == 2 * len(dataset)


def test_details_give_nbest_lists_scores_and_graphs(translator):
    [found] = translator.details([SENTENCE], [RED_BLUE], phrases=[BOXES], nbest=3)
    texts, scores = zip(*found.nbest, strict=True)
    assert (len(set(texts)), texts[0]) == (3, RED_BLUE_TEXT)
    assert list(scores) == sorted(scores, reverse=True)
    assert found.sentences[0].graph.edges.tolist() == [[0, 0], [1, 0], [5, 1], [6, 1]]


def test_the_library_is_silent_and_leaves_global_state_alone(trained, capfd):
    def state():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return generators, random.getstate(), torch.get_num_threads(), torch.is_grad_enabled()

    before = state()
    Translator.load(trained).translate([SENTENCE, "☃"], [RED_BLUE, None], phrases=[BOXES, None])
    assert state() == before
    assert capfd.readouterr() == ("", "")


def test_batch_size_and_order_change_nothing(trained, translator, scenes):
    lines = scenes.lines("test.en")[:20]
    assert Translator.load(trained, batch_size=1).translate(lines[::-1])[
        ::-1
    ] == translator.translate(lines)


def test_a_paragraph_is_translated_whole(translator, scenes):
    lines = scenes.lines("test.en")[:30]
    assert translator.translate([" ".join(lines)]) == [" ".join(translator.translate(lines))]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sentences": SENTENCE}, "list of strings"),
        ({"sentences": [None]}, "line 1 is a NoneType"),
        (
            {"sentences": ["a", "a " * 251]},
            "line 2 has a sentence of 251 subwords; the limit is 250",
        ),
        ({"sentences": ["x" * 2**20]}, "limit of 10,000 characters"),
        ({"images": "a.png"}, "images must be a list"),
        ({"images": []}, "1 sentences, but 0 images"),
        ({"images": ["missing.png"]}, "missing.png"),
        ({"beam": 65}, "beam.* 64"),
        ({"phrases": [BOXES]}, "boxes but no photo"),
        ({"images": [RED_BLUE], "phrases": [{"a cat": []}]}, "must occur once"),
        ({"images": [RED_BLUE], "phrases": [{"circle": [(9, 9, 50, 50)]}]}, "from 0 to 1"),
        ({"images": [RED_BLUE], "phrases": [{"circle": [(0, 0, 1, 1)] * 501}]}, "limit is 500"),
    ],
)
def test_bad_calls_are_named(translator, arguments, message):
    with pytest.raises(InputError, match=message):
        translator.translate(**{"sentences": [SENTENCE], **arguments})


def test_an_ensemble_weighs_both_members_and_an_export_moves(trained, translator, scenes, cli):
    assert cli("export", trained, "--output", "copy", "--half").code == 0
    assert Translator.load("copy").translate([SENTENCE]) == translator.translate([SENTENCE])
    poor = scenes.train(Path("poor"), {"train.updates": 1})
    pair = [SENTENCE], [RED_BLUE_TEXT]
    best, worst = (Translator.load(run).score(*pair)[0] for run in (trained, poor))
    both = [Translator.load(*runs).score(*pair)[0] for runs in ((trained, poor), (poor, trained))]
    assert both[0] == pytest.approx(both[1])
    assert worst + 1 < both[0] < best - 0.3


def test_features_from_another_extractor_are_refused(trained, cli):
    result = cli("translate", "--model", trained, "--split", "val", "--set", "vision.resolution=32")
    assert result.refused("'resolution': 64", "'resolution': 32")


def test_a_line_out_for_each_line_in(trained, cli, tmp_path):
    lines = [
        "\ufeffA circle is above a square.",
        "",
        " \t",
        "☃ 漢字 <unk> </s> @@ 1234",
        "A\u2028circle.",
    ]
    (path := tmp_path / "in.txt").write_bytes("\r\n".join(lines).encode())
    result = cli("translate", path, "--model", trained)
    assert [bool(line) for line in result.out.split("\n")] == [
        True,
        False,
        False,
        True,
        True,
        False,
    ]
    assert "<unk>" not in result.out
    assert "@@" not in result.out
    assert "Line 4 has characters that the model has no subword for: ☃" in result.err
    assert " < " in result.err
    assert "&" not in result.err


def test_photo_list_phrases_and_nbest(trained, cli, tmp_path):
    RED_BLUE.save(tmp_path / "a.png")
    for name, line in (("in", SENTENCE), ("list", "a.png"), ("boxes", json.dumps(BOXES))):
        (tmp_path / name).write_text(f"{line}\n" * 2)
    command = ("translate", "in", "--model", trained, "--image-list", "list", "--image-dir", ".")
    rows = [
        row.split("\t")
        for row in cli(*command, "--phrases", "boxes", "--nbest", 2).out.splitlines()
    ]
    assert [row[0] for row in rows] == ["1", "1", "2", "2"]
    assert rows[0][2] == RED_BLUE_TEXT
    (tmp_path / "list").write_text("a.png\n")
    assert cli(*command).refused("in has 2 lines, but list has 1")
    (tmp_path / "list").write_text("b.png\n" * 2)
    assert cli(*command).refused("no photo of list")


def test_output_begins_before_input_ends_and_a_closed_pipe_is_quiet(trained):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*GMNMT, "translate", "--model", trained, "--tokenized"], text=True, **pipes
    ) as process:
        print("a circle is above a square .", file=process.stdin, flush=True)
        assert process.stdout.readline().endswith("quadrat .\n")
        process.stdout.close()
        print("a circle is above a square .", file=process.stdin, flush=True)
        assert (process.wait(), process.stderr.read()) == (0, "")


def test_make_translate_and_bleu(trained, tmp_path, request):
    root = request.config.rootpath
    if not (root / ".venv/.ready").exists():
        pytest.skip("needs the .venv that make sets up")
    run = shutil.copytree(trained, tmp_path / "a run")
    command = [
        "make",
        "-C",
        root,
        "-o",
        ".venv/.ready",
        "translate",
        "bleu",
        f"RUN={run}",
        "SPLIT=test",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert float(done.stdout.split("BLEU")[1].split()[0]) > 90


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["translate", "--model", "nowhere"], "not a trained model"),
        (["translate", "missing.txt", "--model", "small"], "missing.txt: No such file"),
        (["translate", "--beam", "0", "--model", "small"], "beam"),
        (["translate", "--device", "tpu"], "no device tpu"),
        (["translate", "--beem", "2"], "--beem"),
        (["train", "multi30k", "model.encoder=grpah"], "not one of text, graph"),
        (["train", "multi30k", "data.multi30k=nowhere"], "not a copy of Multi30k"),
        (["train", "nothing"], "the built-in ones are"),
    ],
)
def test_bad_commands_exit_2_with_one_sentence(cli, arguments, words):
    result = cli(*arguments)
    assert result.refused(words)
    assert result.err.count("\n") == 1


FORKING = """
import multiprocessing, sys, torch
from gmnmt import Translator
torch.set_num_threads(2)
translator, lines = Translator.load(sys.argv[1]), ["A circle is above a square."] * 40
torch.ones(500, 500).exp().sum()
expected = translator.translate(lines)
def work(count):
    return torch.ones(500, 500).exp().sum() and translator.translate(lines[:count])
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(work, [1, 40]).get(60) == [expected[:1], expected]
"""
THREADS = """
import sys
from concurrent.futures import ThreadPoolExecutor
import textblob.en
from gmnmt.vision.phrases import noun_phrases
sys.setswitchinterval(1e-5)
text = "A young woman in a yellow jacket walks with two small white dogs."
with ThreadPoolExecutor(4) as pool:
    found = list(pool.map(noun_phrases, [text] * 8))
assert found == [noun_phrases(text)] * 8
"""


@pytest.mark.parametrize("program", [FORKING, THREADS], ids=["after a fork", "from threads"])
def test_first_calls_from_other_processes_and_threads(trained, program):
    done = subprocess.run([sys.executable, "-c", program, trained], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
