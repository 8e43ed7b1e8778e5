import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import TINY
from test_hints import likeness, seeing
from test_pretrained import folder_of, model_of  # noqa: F401

from gmnmt.analysis.page import write_page
from gmnmt.analysis.page_lines import Line, sampled_lines
from gmnmt.analysis.page_photo import legend
from gmnmt.analysis.photo_effect import Effect, account_of, effects_on
from gmnmt.hints import Hint
from gmnmt.inference import Translator
from gmnmt.inference.engine import Engine
from gmnmt.inference.held_out import open_split
from gmnmt.text.changes import word_changes


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    if not (driver := shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    for flag in [
        *flags.split(),
        "disable-component-update",
        "disable-sync",
        "window-size=1300,900",
    ]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture(scope="module")
def engine(trained):
    return Engine.load([trained])


@pytest.fixture
def show(engine, browser, tmp_path):
    def open_page(*lines, width=1280, model="run"):
        write_page(engine, lines, tmp_path / "page.html", model)
        screen = {"width": width, "height": 667, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get((tmp_path / "page.html").as_uri())

    return open_page


@pytest.fixture
def typed(engine, scenes):
    def line(text, boxes, photo=scenes.folder / "images/val-0.png"):
        [found] = Translator(engine).details([text], [photo], phrases=[boxes])
        return Line(found.graph, photo)

    return line


def select(browser, selector):
    return browser.find_elements("css selector", selector)


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(part => part.textContent)"
    return browser.execute_script(script, selector)


def test_a_split_shows_lines_references_and_marked_words(trained, scenes, cli, browser):
    assert cli("inspect", "--model", trained, "--split", "val", "--samples", 2).code == 0
    browser.get(Path("inspect.html").resolve().as_uri())
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert select(browser, "img")[0].get_property("naturalWidth") == 256
    assert f"Model: {trained} " in texts(browser, "header")[0]
    assert texts(browser, "h3") == ["Alignment", "Gate strength", "Decoder attention"] * 2
    assert texts(browser, "dt") == ["With the photo", "Without a photo", "Reference"] * 2
    row = int(texts(browser, "h2")[0].split()[1]) - 1
    assert texts(browser, ".sentence")[0] == scenes.lines("val.en")[row]
    with_photo, blind, reference = texts(browser, "dd")[:3]
    assert reference == scenes.lines("val.de")[row]
    before, after = zip(*word_changes(blind, with_photo), strict=True)
    assert texts(browser, "section:first-of-type dd mark") == [*after, *before]


def test_changed_lines_are_counted_and_come_first(engine, trained, show, browser):
    lines = sampled_lines(open_split(engine.model, trained, "val"), 6, 1)
    changed = next(effect for effect in effects_on(engine, lines) if effect.changes)
    graph = changed.line.graph
    no_boxes = changed.line._replace(graph=graph.without_photo(), number=1)
    no_edges = changed.line._replace(graph=replace(graph, edges=graph.edges[:0]), number=2)
    show(no_boxes, no_edges, changed.line._replace(number=3))
    assert texts(browser, "h2") == ["Line 3 changed by the photo", "Line 1", "Line 2"]
    assert texts(browser, ".count")[0].startswith("The photo changed 1 of 2 translations.")
    used, unused, needless = texts(browser, ".account")
    assert "used the photo for" in used
    assert unused.startswith("The photo went unused")
    assert needless.startswith("No word needed the photo")


def test_a_colour_is_owed_to_the_phrase_that_it_describes(engine, trained):
    lines = sampled_lines(open_split(engine.model, trained, "val"), 6, 1)
    effect = next(effect for effect in effects_on(engine, lines) if len(effect.changes) == 2)
    graph = effect.line.graph
    assert account_of(engine, effect).rstrip(".").split("; ") == [
        f"“{graph.text[start:stop]}” used the photo for “{effect.with_photo[slice(*new)]}”"
        for (start, stop, *_), (_, new) in zip(graph.phrases, effect.changes, strict=True)
    ]


def test_a_model_without_boxes_is_explained_by_its_gates(scenes, cli):
    changes = {"model.encoder": "gated-fusion", "train.updates": 1}
    run, photo = scenes.train(Path("run"), TINY, changes), scenes.folder / "images/val-0.png"
    assert cli("inspect", "A circle is above.", "--image", photo, "--model", run).code == 0
    page = Path("inspect.html").read_text()
    assert re.search(r"open widest for “\w+” \(0\.\d\d\)", page)
    assert "Alignment" not in page


def test_a_model_that_follows_hints_is_explained_by_them(folder_of, monkeypatch, tmp_path):  # noqa: F811
    monkeypatch.setattr(Engine, "_likeness", staticmethod(likeness))
    engine = Engine(model_of(folder_of("t5"), trained=True, changes={"hints": True}))
    text, tokenizer = "A dog runs. Look at the bat.", engine.model.tokenizer
    lines = [Line(seeing(text, f"unclear {box}", tokenizer), None) for box in ("unclear", "animal")]
    write_page(engine, lines, tmp_path / "page.html", "run")
    hinted, plain = (tmp_path / "page.html").read_text().split("<section>")[1:]
    assert "The photo says that “bat” is “die Fledermaus”.</p>" in hinted
    assert "bat⟦·die·Fledermaus⟧" in "".join(re.findall("<span>(.*?)</span>", hinted))
    assert "The photo settled nothing" in plain
    gendered = Effect(lines[0], "Ein Hund.", "Ein Hund.", [Hint(2, 5, "male")])
    assert "“dog” is male. That changed no word. Gender is guessed" in account_of(engine, gendered)


def test_each_of_overlapping_boxes_lights_its_own_phrase(show, typed, browser):
    from selenium.webdriver import ActionChains, Keys

    def lit_from(part, x=0):
        ActionChains(browser, duration=0).move_to_element_with_offset(part, x, 0).perform()
        return texts(browser, ".phrase.lit")

    small, large = [0.2, 0.2, 0.5, 0.5], [0.2, 0.2, 0.9, 0.9]
    boxes = {"A circle": small, "a square": large, "a star": large}
    show(typed("A circle is above a square and a star.", boxes))
    assert [lit_from(label) for label in select(browser, ".label")] == [[name] for name in boxes]
    shared, own = select(browser, ".box")
    assert (lit_from(own), lit_from(shared, 50)) == (["A circle"], ["a square", "a star"])
    assert lit_from(select(browser, "h1")[0]) == []
    ActionChains(browser).send_keys(Keys.TAB).perform()
    assert select(browser, ".box.lit") == [own]


def test_boxes_show_who_drew_them_and_the_detectors_scores(typed):
    line = typed("A circle.", {"A circle": [[0, 0, 1, 1], [0, 0, 0.5, 0.5]]})
    assert "corpus" in legend(line)
    scored = [line.graph.phrases[0]._replace(scores=[1, 0.875])]
    found = legend(line._replace(graph=replace(line.graph, phrases=scored)))
    assert re.search(r"detector.*1\.00.*0\.88", found)


def test_a_long_sentence_fits_a_screen_and_a_phone(show, typed, browser):
    line = typed("A circle is above a square and " * 6 + "then a star.", {"a star": [0, 0, 1, 1]})
    hidden = "const s = document.querySelector('.scroll'); return s.scrollWidth - s.clientWidth"
    on_screen = """const {x, y, width, height} = arguments[0].getClientRects()[0];
        return arguments[0].contains(document.elementFromPoint(x + width / 2, y + height / 2))"""
    show(line)
    assert browser.execute_script(hidden) == 0
    show(line, width=375)
    browser.execute_script("scrollTo(0, document.querySelector('figure').offsetTop + 40)")
    for part in select(browser, ".label, .phrase"):
        assert browser.execute_script(on_screen, part)
    table, label = select(browser, ".scroll")[0], select(browser, "tbody th")[0]
    browser.execute_script("arguments[0].scrollIntoView(); arguments[0].scrollLeft = 300", table)
    assert table.get_property("scrollLeft") == 300
    assert browser.execute_script(on_screen, label)


def test_markup_in_a_users_text_stays_text(show, typed, scenes, tmp_path, browser):
    markup = '"><img src=x onerror=document.title=1> &amp; $about'
    photo = Path(shutil.copy(scenes.folder / "images/val-0.png", tmp_path / f"{markup}.png"))
    line = typed(f"<script> {markup}", [0, 0, 1, 1], photo)
    show(line._replace(references=[markup]), model=markup)
    assert (browser.title, len(select(browser, "img, script"))) == ("gmnmt inspect", 2)
    assert texts(browser, "figcaption, .sentence") == [photo.name, f"<script> {markup}"]
    assert texts(browser, "dd")[-1] == markup


def test_a_sentence_without_a_photo(trained, cli):
    assert cli("inspect", "A circle is above a square.", "--model", trained).code == 0
    page = Path("inspect.html").read_text()
    assert "Kreis ist über" in page
    assert "There is no photo" in page


@pytest.mark.parametrize(
    ("after", "changes"),
    [
        ("Der Lehrer hält einen Schläger.", []),
        ("Die Lehrerin hält einen Schläger.", [("Der Lehrer", "Die Lehrerin")]),
        ("Der Lehrer hält einen roten Ball.", [("Schläger", "roten Ball")]),
        ("Der alte Lehrer hält Schläger.", [("", "alte"), ("einen", "")]),
    ],
)
def test_changes_are_runs_of_whole_words(after, changes):
    assert word_changes("Der Lehrer hält einen Schläger.", after) == changes
