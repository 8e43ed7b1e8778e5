"""Hints, and how a photo's boxes choose them. A table of log-odds stands in for SigLIP here."""

# ruff: noqa: F811
import random
from dataclasses import replace

import numpy as np
import pytest
from test_pretrained import FEATURES, folder_of, inputs, model_of, tokenizer  # noqa: F401

from gmnmt import lexicon
from gmnmt.config import SearchConfig
from gmnmt.corpus.encoding import training_rows
from gmnmt.corpus.splits import Split
from gmnmt.graph import Example, graph_of
from gmnmt.hints import Hint, marked, unmarked, with_hints
from gmnmt.inference.advisor import Advisor
from gmnmt.inference.engine import Engine
from gmnmt.vision.phrases import noun_phrases

# What each kind of box looks like. All fit any sentence, but for the last three.
LOOKS = {
    "animal": {"Fledermaus": 0},
    "club": {"Schläger": 0},
    "woman": {"a woman teacher": -2, "a woman cyclist": -2},
    "man": {"a man teacher": -2, "a man cyclist": -2},
    "unclear": {},
    "blank": {"Fledermaus": 0, "a blank image": 5},
    "unsuited": {"Fledermaus": 0, "bat": 2},
    "other": {"Fledermaus": 0, "sentence": -20},
}


def likeness(boxes, texts):
    looks = [[*LOOKS.values()][int(box[0])] for box in boxes]
    keys = ["sentence" if text.endswith(".") else text for text in texts]
    return np.array([[{"sentence": -5, **look}.get(key, -12.0) for key in keys] for look in looks])


def seeing(text, kinds, tokenizer):
    phrases = [phrase._replace(boxes=[(0, 0, 1, 1)]) for phrase in noun_phrases(text)]
    nodes = np.array([[[*LOOKS].index(kind)] * FEATURES for kind in kinds.split()], np.float32)
    assert len(nodes) == len(phrases)
    return replace(graph_of(Example(text), tokenizer).joined_to(phrases), nodes=nodes)


@pytest.mark.parametrize(
    ("text", "kinds", "wanted"),
    [
        ("Look at the bat.", "animal", "bat=die Fledermaus"),
        ("Look at the bats.", "animal", "bats=die Fledermaus"),
        ("Look at the bat.", "club", ""),  # as the draft has it
        ("Look at the bat.", "unclear", ""),
        ("Look at the bat.", "blank", ""),
        ("Look at the bat.", "other", ""),
        ("Look at the bat.", "unsuited", ""),
        ("Look at the baseball bat.", "animal", ""),
        ("A bat is on a bat.", "club animal", "bat=die Fledermaus"),
        ("The teacher smiles.", "woman", "teacher=female"),
        ("The teacher smiles.", "unclear", ""),
        ("The teachers are here.", "woman", ""),
        ("A teacher is with a cyclist.", "man woman", "teacher=male cyclist=female"),
        ("His teacher is here.", "woman", "teacher=female"),
        ("A male teacher is here.", "woman", ""),
        ("The teacher is in his car.", "woman unclear", ""),
    ],
)
def test_the_box_of_a_phrase_decides_it_unless_the_text_has(tokenizer, text, kinds, wanted):
    graph, advisor = seeing(text, kinds, tokenizer), Advisor(likeness, "de", SearchConfig())
    hints = advisor.hints(graph, text, "Der Schläger des Lehrers.")
    assert " ".join(f"{text[start:stop]}={hint}" for start, stop, hint in hints) == wanted


@pytest.mark.parametrize(("off", "left"), [("gender", "die Fledermaus"), ("senses", "female")])
def test_each_kind_can_be_turned_off(tokenizer, off, left):
    graph = seeing("The teacher is with a bat.", "woman animal", tokenizer)
    advisor = Advisor(likeness, "de", SearchConfig(**{off: False}))
    assert [hint.text for hint in advisor.hints(graph, graph.text, "Ein Lehrer.")] == [left]


def test_the_lists_keep_gender_out_of_senses():
    assert {"der Kran", "der Kranich"} <= lexicon.senses("cranes", "de").keys()
    assert "der Trainer" in (senses := lexicon.senses("coach", "de"))
    assert "die Trainerin" not in senses
    assert lexicon.senses("crane", "ro") == {}
    words = ["nurse", "kayaker", "king", "actress", "person", "dog"]
    assert [*filter(lexicon.leaves_gender_open, words)] == words[:2]


def test_hints_leave_the_rest_of_a_graph_as_it_is(tokenizer):
    rng, words, pad = random.Random(0), ["dog", "ball", "men", "beach"], tokenizer.specials.pad
    for _ in range(20):
        chosen = [(w, rng.sample(["Hund", "male"], rng.randrange(3))) for w in rng.sample(words, 3)]
        text, hints = unmarked(" ".join(marked(word, *own) for word, own in chosen))
        assert [(text[a:b], h) for a, b, h in hints] == [(w, h) for w, own in chosen for h in own]
        hinted = with_hints(plain := graph_of(Example(text), tokenizer), hints, tokenizer)
        is_pad = hinted.tokens == pad
        is_hint = is_pad | (is_pad.cumsum() % 2 == 1)
        assert hinted.tokens[~is_hint].tolist() == plain.tokens.tolist()
        assert {*map(tuple, hinted.spans[is_hint].tolist())} == {hint[:2] for hint in hints}


def test_only_a_model_that_follows_hints_reads_their_marks(tokenizer):
    split = Split("", [Example("a dog⟦Ball⟧ runs", ["Ein Ball"])], False)
    [plain], [hinted] = (training_rows(split, tokenizer, {}, has) for has in (False, True))
    assert (plain.graph.text, hinted.graph.text) == ("a dog⟦Ball⟧ runs", "a dog runs")
    assert [(row.graph.tokens == tokenizer.specials.pad).sum() for row in (plain, hinted)] == [0, 2]


@pytest.fixture
def engine(folder_of, monkeypatch):
    monkeypatch.setattr(Engine, "_likeness", staticmethod(likeness))
    return Engine(model_of(folder_of("t5"), trained=True, changes={"hints": True}))


def test_messages_reach_only_hidden_words(engine):
    ((graph, *_), (target, *_)), specials = (
        inputs(engine.model.tokenizer),
        engine.model.tokenizer.specials,
    )
    hidden = replace(graph, tokens=np.where(graph.covering(0, 5), specials.hidden, graph.tokens))
    for given, is_same in ((graph, True), (hidden, False)):
        found = engine.log_probs([given, given.without_photo()], [target] * 2)
        assert np.allclose(*found, atol=1e-5) == is_same


def test_a_translation_says_what_its_photo_changed(engine):
    text, tokens, rules = "A dog runs. Look at the bat.", engine.model.tokenizer, engine.rules()
    animal, unclear = (seeing(text, f"unclear {kind}", tokens) for kind in ("animal", "unclear"))
    hidden = replace(
        animal, tokens=np.where(animal.covering(12, 16), tokens.specials.hidden, animal.tokens)
    )
    by_hand = with_hints(animal.without_photo(), [Hint(24, 27, "die Fledermaus")], tokens)
    changed, same, blind, told, masked = engine.translate(
        [animal, unclear, animal.without_photo(), by_hand, hidden], rules
    )
    assert changed.hints == [Hint(24, 27, "die Fledermaus")]
    assert (changed.text, changed.without_photo) == (told.text, blind.text)
    assert changed.changes
    assert (same.text, same.hints, same.changes, masked.hints) == (blind.text, [], [], [])


def test_a_sense_gains_nothing_by_looking_english(tokenizer, monkeypatch):
    monkeypatch.setitem(LOOKS, "animal", {"chauve-souris": -6, "batte": -2})
    graph, advisor = (
        seeing("See a bat.", "animal", tokenizer),
        Advisor(likeness, "fr", SearchConfig()),
    )
    assert not [*advisor.hints(graph, graph.text, "Voyez une chauve-souris.")]


def test_a_plural_for_a_singular_noun_gets_a_hint(tokenizer):
    advisor = Advisor(likeness, "de", SearchConfig())
    for noun, count in (("bat", 1), ("bats", 0)):
        graph = seeing(f"Look at the {noun}.", "animal", tokenizer)
        assert len([*advisor.hints(graph, graph.text, "Sieh die Fledermäuse.")]) == count


def test_another_nouns_word_does_not_defend_the_draft(tokenizer, monkeypatch):
    monkeypatch.setitem(LOOKS, "animal", {"Fledermaus": 0, "Straßen": 3})
    advisor, draft = Advisor(likeness, "de", SearchConfig()), "Ein Ding in den Straßen."
    for other, wanted in (("streets", ["die Fledermaus"]), ("dark", [])):
        graph = seeing(f"A bat is in the {other}.", "animal unclear", tokenizer)
        assert [hint.text for hint in advisor.hints(graph, graph.text, draft)] == wanted


@pytest.mark.parametrize(("word", "hint"), [("Kranich", "der Kranich"), ("Reiher", "Reiher")])
def test_a_score_is_the_mean_over_hints_by_their_odds(engine, monkeypatch, word, hint):
    monkeypatch.setitem(LOOKS, "animal", {"Kran": -11, "Kranich": -10, "Reiher": -10})
    tokens, hinting = engine.model.tokenizer, engine.hinting(engine.rules())
    graph, target = seeing("Look at the crane.", "animal", tokens), np.array([7, 8, 9])
    monkeypatch.setattr(type(tokens), "decode", lambda *_: f"Da ist ein {word}.")
    [shares] = hinting.advisor.options(graph, tokens.decode(target))
    assert [*shares] == [None, Hint(12, 17, hint)]
    weights = np.exp([*shares.values()])
    assert 0.1 < sum(weights) < 1  # "der Kran" has the rest.
    graphs = [graph, with_hints(graph, [Hint(12, 17, hint)], tokens)]
    totals = np.sum(engine.log_probs(graphs, [target] * 2), 1, float)
    wanted = np.log(weights @ np.exp(totals))
    assert hinting.mixed(graph, target, totals[0]) == pytest.approx(wanted, abs=1e-4)
