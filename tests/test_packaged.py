"""The default model, and the warnings that go with any. Both caption files are model-written."""

import csv
import re
import sys
from pathlib import Path

import pytest
from PIL import Image
from test_vision import scene

from gmnmt import Translator, hub
from gmnmt.graph import Example, graph_of
from gmnmt.hints import unmarked, with_hints
from gmnmt.runs.built_in import PACKAGED, SMALL, find_model
from gmnmt.text.lost import lost_parts


def test_the_package_holds_under_25_megabytes_for_it():
    assert 1e6 < sum(path.stat().st_size for path in PACKAGED.iterdir()) < 25e6


def test_built_in_names_give_way_to_a_users_own_model(cli):
    assert [*map(find_model, ("small", "shipped", "packaged"))] == [SMALL, SMALL, PACKAGED]
    assert cli("export", "small", "--output", "packaged").code == 0
    assert find_model("packaged") == Path("packaged")


def test_without_the_extra_or_the_hub_both_ways_on_are_named(cli, monkeypatch):
    Path("in").write_text("A dog runs.")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "transformers", None)
        assert cli("translate", "in").refused('pip install ".[pretrained]"', "--model small")
        assert cli("translate", "in", "--model", "small").out == "Ein Hund rennt.\n"

    def unreachable(*_):
        raise OSError("no connection")

    monkeypatch.setattr(hub, "_cached_config", lambda *_: None)
    monkeypatch.setattr(hub, "_download", unreachable)
    result = cli("translate", "in")
    assert result.refused("connect to huggingface.co", "--model small")
    assert not result.out


@pytest.mark.parametrize(
    ("source", "translation", "lost"),
    [
        ("12 people and 2 dogs.", "Zwölf Leute und zwei Hunde.", []),
        ("12 people.", "Fünf Leute.", ["12"]),
        ("12,500 fans pay $19.99 at 10:45.", "12 500 Fans zahlen um 10.45 Uhr 19,99 $.", []),
        ("At 5 p.m., 9:00 or 11:35 pm.", "Um 17 Uhr, 9 Uhr oder 23:35.", []),
        ("Number 4471.", "Nummer 447.", ["4471"]),
        ("Number 47.", "Nummer 4471.", ["47"]),
        ("Bus 25.", "बस २५", []),
        ("{name} sees www.example.org 😀", "{Name} sieht www . example . org", ["😀"]),
        ("<b>Hi</b> ann@example.org", "&lt; b &gt; hallo", ["</b>", "ann@example.org"]),
        ("a man &apos;s dog", "der hund eines mannes", []),
    ],
)
def test_what_counts_as_lost(source, translation, lost):
    assert lost_parts(source, translation, "de") == lost


def test_losses_and_length_limits_are_reported_by_line(cli, caplog):
    lines = ["A dog runs.", "A runner with the number 4471 😀"]
    fine, faulty = Translator.load("small").details(lines)
    assert (fine.warning, faulty.warning) == ("", "lost 😀 4471")
    assert "Line 2: the translation lost" in caplog.text

    Path("in.csv").write_text("\n".join(["alt", *lines]))
    result = cli("translate", "in.csv", "--column", "alt", "--model", "small")
    assert [row["warning"] for row in csv.DictReader(result.out.splitlines())] == [
        "",
        faulty.warning,
    ]
    assert "Line 3: the translation lost" in result.err

    Path("in").write_text("A dog.\nSkateboarders.")
    result = cli("translate", "in", "--model", "small", "--set", "search.max_ratio=1")
    assert "the translation ran into its length limit" in result.err
    assert "limit" not in cli("translate", "in", "--model", "small").err


@pytest.mark.large
def test_capitals_that_the_base_lacks_are_written(translator):
    assert "Drei Äpfel" in translator.translate(["Three apples lie here."])[0]
    assert translator.translate(["Older men open a door."])[0].startswith("Ältere Männer öffnen")
    assert " âgé" in Translator(translator.engine.into("fr")).translate(["An elderly man."])[0]
    tokenizer = translator.engine.model.tokenizer
    assert tokenizer.decode(tokenizer.encode_target("Eine Ärztin.")) == "Eine Ärztin."


@pytest.fixture(scope="module")
def translator():
    return Translator.load()


@pytest.mark.large
@pytest.mark.parametrize(("name", "misses"), [("captions.tsv", 2), ("fresh-captions.tsv", 3)])
def test_ordinary_captions(translator, name, misses):
    lines = (Path(__file__).parent / name).read_text().splitlines()[1:]
    _, sources, musts, must_nots = zip(*(line.split("\t") for line in lines), strict=True)
    wrong = [
        text
        for text, must, must_not in zip(
            translator.translate(sources), musts, must_nots, strict=True
        )
        if not re.search(must, text, re.I) or (must_not and re.search(must_not, text, re.I))
    ]
    assert len(wrong) <= misses, wrong


@pytest.mark.large
def test_both_languages_with_a_photo_and_without(translator):
    french = Translator(translator.engine.into("fr"))
    for model, word in ((translator, "Ball"), (french, "rouge")):
        seen, unseen = model.details(["A red ball and a blue box."] * 2, [scene(), None])
        assert (word in seen.text, word in unseen.text) == (True, True)
        assert len(seen.graph.edges) > len(unseen.graph.edges) == 0
    with pytest.raises(ValueError, match="only de and fr, not ro"):
        translator.engine.into("ro")


@pytest.mark.large
@pytest.mark.parametrize(
    ("language", "source", "wanted"),
    [
        ("de", "A boy points at a crane⟦der Kranich⟧.", "einen Kranich"),
        ("de", "A girl wears a bow⟦die Schleife⟧.", "eine Schleife"),
        ("de", "Our teacher⟦female⟧ talks to a doctor⟦male⟧.", "Unsere Lehrerin .* einem Arzt"),
        ("fr", "A dancer⟦female⟧ jumps.", "Une danseuse"),
        ("fr", "Look at the seal⟦le phoque⟧!", "le phoque"),
    ],
)
def test_hints_are_followed_and_articles_agree(translator, language, source, wanted):
    engine, (text, hints) = translator.engine.into(language), unmarked(source)
    tokenizer = engine.model.tokenizer
    graph = with_hints(graph_of(Example(text), tokenizer), hints, tokenizer)
    assert re.search(wanted, engine.best_lines([graph])[0])


@pytest.mark.large
def test_the_photo_decides_a_sense_unless_the_text_has(translator, shared):
    animal, club = (shared / "dejavu" / "images" / f"{n}.jpg" for n in (2139199, 2806379))
    lines = ["Look at the bat!"] * 3 + ["Look at the baseball bat!"]
    first, second, blank, told = translator.details(
        lines, [animal, club, Image.new("RGB", (64, 64), "white"), animal]
    )
    assert ("die Fledermaus" in first.text, "den Schläger" in second.text) == (True, True)
    assert first.changes or second.changes
    assert blank.changes == told.changes == []
