import random

import numpy as np
import pytest
import torch

from gmnmt.config import TextConfig
from gmnmt.errors import InputError
from gmnmt.files import read_lines
from gmnmt.graph import Example, Phrase, graph_of
from gmnmt.text.moses_bpe import MosesBPE
from gmnmt.text.words import skeleton
from gmnmt.vision.detector import best_distinct, iou
from gmnmt.vision.entities import Entities
from gmnmt.vision.extractor import PhotoFeatures
from gmnmt.vision.phrases import noun_phrases
from gmnmt.vision.store import FeatureStore

XML = (
    "<annotation><size><width>200</width><height>100</height></size>"
    "<object><name>1</name><name>2</name><bndbox>"
    "<xmin>51</xmin><ymin>1</ymin><xmax>100</xmax><ymax>50</ymax></bndbox></object>"
    "<object><name>3</name><nobndbox>1</nobndbox></object></annotation>"
)


def entities_of(folder, caption, xml=XML):
    for name, text in (("Sentences/p.txt", caption), ("Annotations/p.xml", xml)):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return Entities(folder)


@pytest.mark.parametrize("saved", ["{}", "\ufeff{}\r\n\r\n", "\n  {}  ", "\r{}\r"])
def test_entities_phrases_and_boxes(tmp_path, saved):
    caption = "[/EN#1/people A man 's dog] , in [/EN#3/scene/other the yard] ."
    entities = entities_of(tmp_path, saved.format(caption), saved.format(XML))
    expected = [Phrase(0, 11, [(0.25, 0, 0.5, 0.5)]), Phrase(16, 24, [])]
    assert entities.phrases("p.jpg", "A man's dog, in the yard.") == expected
    assert entities.phrases("p.jpg", "A man's dog, on the yard.") == expected
    assert entities.phrases("p.jpg", "something else") == []


def test_a_caption_with_a_typo_is_matched_to_the_nearest(tmp_path):
    captions = (
        "[/EN#3/a A woman] sits on the long bench .\n[/EN#1/a A man] sits on the long bench ."
    )
    [phrase] = entities_of(tmp_path, captions).phrases("p.jpg", "A man sits on the long bnech.")
    assert phrase == Phrase(0, 5, [(0.25, 0, 0.5, 0.5)])


def test_photos_of_one_name_keep_their_own_annotations(tmp_path):
    photos = {"a/p.jpg": "one", "b/p.jpg": "two", "c/p.jpg": "three"}
    for folder, caption in (("a", "[/EN#1/x A dog] runs"), ("b", "A dog [/EN#1/x runs]")):
        (tmp_path / folder).mkdir()
        entities_of(tmp_path / folder, caption)
    entities = Entities(tmp_path, photos)
    assert [entities.phrases(name, "A dog runs")[0][:2] for name in [*photos][:2]] == [
        (0, 5),
        (6, 10),
    ]
    assert "c/p.jpg" not in entities
    with pytest.raises(InputError, match=r"whether Sentences/p\.txt is for b/p\.jpg"):
        Entities(tmp_path / "a", photos).phrases("b/p.jpg", "A dog runs")


def test_a_broken_annotation_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Annotations/p\.xml .* cannot be read"):
        entities_of(tmp_path, "a", XML[:-9]).phrases("p.jpg", "a")


@pytest.mark.parametrize("seed", range(20))
def test_edges_join_exactly_the_subwords_of_each_phrase(tmp_path, seed):
    rng = random.Random(seed)
    pool = ["dog", "Man's", "T-shirt", "café", "7", "blue,", '"big"', "cannot", "R&B"]
    parts = [" ".join(rng.choices(pool, k=rng.randint(1, 3))) for _ in range(5)]
    caption = "{} [/EN#1/a {}] {} [/EN#2/b {}] {} .".format(*parts).replace("'", " '")
    text, config = " ".join(parts) + ".", TextConfig(merges=rng.randint(1, 15))
    tokenizer = MosesBPE.learn(("en", "de"), [text], [text], config)
    phrases = entities_of(tmp_path, caption).phrases("p", text)
    graph = graph_of(Example(text, phrases=phrases), tokenizer)
    subwords, edges = [tokenizer.source_tokens[token] for token in graph.tokens], graph.edges
    for box, phrase in enumerate((parts[1], parts[3])):
        joined = "".join(subwords[word].removesuffix("@@") for word, own in edges if own == box)
        assert skeleton(joined) == skeleton(phrase)


def test_entities_covers_multi30ks_validation_set(shared):
    entities = Entities(shared / "flickr30k-entities/annotations.zip")
    names = read_lines(shared / "multi30k/data/task1/image_splits/val.txt")
    lines = read_lines(shared / "multi30k/data/task1/tok/val.lc.norm.tok.en")
    found = [entities.phrases(name, line) for name, line in zip(names, lines, strict=True)]
    assert np.mean([any(phrase.boxes for phrase in phrases) for phrases in found]) > 0.99
    assert np.mean([len(phrases) for phrases in found]) == pytest.approx(3.4, abs=0.15)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("A man in a red shirt is riding a bike with her.", ["A man", "a red shirt", "a bike"]),
        ("A boy jumps high in a red t-shirt.", ["A boy", "a red t-shirt"]),
        ("The nurse smiles at the pick.", ["The nurse", "the pick"]),
        (
            "The soccer players are at a winter sports club.",
            ["The soccer players", "a winter sports club"],
        ),
    ],
)
def test_noun_phrases(text, wanted):
    assert [text[phrase.start : phrase.stop] for phrase in noun_phrases(text)] == wanted


def test_pooling_weighs_cells_by_their_overlap():
    features = PhotoFeatures(torch.zeros(1), torch.tensor([[[0.0], [3.0]], [[6.0], [9.0]]]))
    boxes = [(0, 0, 1, 1), (0.5, 0, 1, 0.5), (0.25, 0, 1, 0.5), (1, 1, 1, 1)]
    assert features.pool(boxes)[:, 0].tolist() == pytest.approx([4.5, 3, 2, 9], abs=0.02)


def test_the_detector_keeps_the_best_boxes_that_differ():
    rng = np.random.default_rng(0)
    boxes, scores = np.sort(rng.random((200, 2, 2)), 1).reshape(-1, 4), rng.random(200)
    rows = best_distinct(boxes, scores).astype(float)
    assert rows[0] == pytest.approx([*boxes[scores.argmax()], 1], abs=1e-3)
    assert (np.diff(rows[:, 4]) <= 0).all()
    assert all(iou(rows[n, :4], rows[:n, :4]).max() < 0.51 for n in range(1, 5))


def test_the_store_ignores_and_replaces_a_killed_writers_tail(tmp_path):
    FeatureStore(tmp_path).add({"a": np.ones((2, 3))}, {"by": 1})
    for name, tail in (("rows.f16", b"12345"), ("index.jsonl", b'{"b": ')):
        with open(tmp_path / name, "ab") as file:
            file.write(tail)
    assert "b" not in FeatureStore(tmp_path)
    FeatureStore(tmp_path).add({"b": np.full((1, 3), 2)}, {"by": 1})
    store = FeatureStore(tmp_path)
    assert (store["a"].tolist(), store["b"].tolist()) == ([[1] * 3] * 2, [[2] * 3])


@pytest.mark.parametrize(
    ("rows", "maker", "message"),
    [
        (np.ones((1, 4)), 1, "size 3 .* size 4"),
        (np.ones((1, 3)), 2, "'by': 1.*'by': 2"),
        (np.full((1, 3), np.nan), 1, "of b hold NaN"),
        (np.full((1, 3), 1e9), 1, "too large"),
    ],
)
def test_the_store_refuses_other_features(tmp_path, rows, maker, message):
    FeatureStore(tmp_path).add({"a": np.ones((2, 3))}, {"by": 1})
    with pytest.raises(InputError, match=message):
        FeatureStore(tmp_path).add({"b": rows}, {"by": maker})
