"""Damaged input gives a result or an InputError, never another exception."""

import json
import pickle
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from test_graphs import XML

from gmnmt import InputError, Translator
from gmnmt.analysis.positions import Placed
from gmnmt.config_files import load_config, parse_overrides
from gmnmt.corpus.authors import parse_graph_line
from gmnmt.corpus.captions import read_captions
from gmnmt.corpus.pickles import read_arrays
from gmnmt.files import read_text
from gmnmt.scoring.reports import Outputs
from gmnmt.vision.entities import Entities
from gmnmt.vision.store import FeatureStore

STORED = Path(__file__).parent / "stored"
PIECES = [
    *(bytes([n]) for n in b" \n\r\t-:,.[]{}<>/\"'#&*!=@09e\x00\xff"),
    *(b"null", b"-1", b"1e999", b"NaN", b"[]", b"{}", b"9" * 30, b"\\ud800", "²ß\u2028".encode()),
]
CAPTION = "[/EN#1/people A man] and [/EN#2/other a dog] ."
IMAGES = [{"id": n, "file_name": f"{n}.jpg"} for n in range(2)]


def damaged(sample, rng):
    content = bytearray(sample)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        content[start : start + rng.choice([0, 1, 1, 4, 20])] = rng.choice([b"", *PIECES])
    return bytes(content)


def entities(path):
    for name, text in (("Sentences/p.txt", CAPTION), ("Annotations/p.xml", XML)):
        if not (other := path.parents[1] / name).exists():
            other.parent.mkdir(exist_ok=True)
            other.write_text(text)
    return Entities(path.parents[1]).phrases("p", "a man and a dog .")


READERS = {
    "own.yaml": ("base: demo\nmodel: {size: 8}\ntrain:\n  betas: [0.9, 0.98]\n", load_config),
    "overrides": (
        "train.betas=[0.5,0.6] data.images=~/a model.size=8",
        lambda path: load_config("paper", parse_overrides(read_text(path).split(" "))),
    ),
    "graph": ("a.jpg 0-0 1-0 8-1", lambda path: parse_graph_line(read_text(path), 9, "here")),
    "Sentences/p.txt": (CAPTION, entities),
    "Annotations/p.xml": (XML, entities),
    "coco.json": (
        json.dumps(
            {"images": IMAGES, "annotations": [{"image_id": n, "caption": "A."} for n in range(2)]}
        ),
        lambda path: read_captions([path]),
    ),
    "a.pkl": (pickle.dumps({"a": np.ones((2, 2)), "b": [0.5]}, 4), read_arrays),
    "placed": ("black@2", lambda path: Placed.parse(read_text(path))),
    "scored": (
        "ein hund läuft .\nzwei , drei .\n",
        lambda path: Outputs.read([path], [path]).scores(),
    ),
}


def fuzz(path, sample, read, rounds):
    rng, refused = random.Random(1), 0
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(sample)
    read(path)
    for _ in range(rounds):
        path.write_bytes(damaged(sample, rng))
        try:
            read(path)
        except InputError:
            refused += 1
    assert refused


@pytest.mark.parametrize("name", READERS)
def test_parsers(tmp_path, name):
    sample, read = READERS[name]
    fuzz(tmp_path / name, sample if isinstance(sample, bytes) else sample.encode(), read, 400)


@pytest.mark.parametrize("name", ["model.json", "text.json"])
def test_model_folders(tmp_path, name):
    path = shutil.copytree(STORED / "1/run", tmp_path / "run") / name
    fuzz(
        path,
        path.read_bytes(),
        lambda _: Translator.load(path.parent).translate(["A circle."]),
        100,
    )


@pytest.mark.parametrize("name", ["store.json", "index.jsonl"])
def test_feature_stores(tmp_path, name):
    FeatureStore(tmp_path).add({"a": np.ones((2, 3)), "b": np.ones((1, 3))}, {})
    path = tmp_path / name
    fuzz(path, path.read_bytes(), lambda _: FeatureStore(tmp_path)["b"], 300)


def test_any_sentence_translates(trained):
    rng = random.Random(1)
    lines = [
        damaged(b"A circle is above a square.", rng).decode(errors="replace") for _ in range(300)
    ]
    translator, texts = Translator.load(trained), [line for line in lines if "\0" not in line]
    with pytest.raises(InputError, match="not decoded from UTF-8"):
        translator.translate(lines)
    outputs = translator.translate(texts, beam=1)
    assert len(outputs) == len(texts) > 250
    assert not any(mark in "".join(outputs) for mark in ("\n", "@@", "<unk>"))
