import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from gmnmt.analysis import page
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


def select(browser, selector):
    return browser.find_elements("css selector", selector)


def test_words_light_up_their_boxes_on_hover_and_on_focus(trained, cli, browser):
    from selenium.webdriver import ActionChains, Keys

    assert cli("inspect", "--model", trained, "--split", "val", "--samples", 2).code == 0
    browser.get(Path("inspect.html").resolve().as_uri())
    assert [caption.text for caption in select(browser, "section:first-of-type caption")] == [
        "Alignment",
        "Gate strength",
        "Decoder attention, last layer",
    ]
    assert [term.text for term in select(browser, "dt")] == [
        "With the photo",
        "Without a photo",
    ] * 2
    assert select(browser, "img")[0].get_property("naturalWidth") == 256
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0

    boxes = select(browser, ".box")
    ActionChains(browser).move_to_element(select(browser, ".word")[2]).perform()
    assert select(browser, ".box.lit") == [boxes[1]]
    ActionChains(browser).move_to_element(select(browser, "h1")[0]).send_keys(Keys.TAB).perform()
    assert select(browser, ".box.lit") == [boxes[0]]


def test_markup_in_a_sentence_or_a_file_name_stays_text(trained, tmp_path, browser):
    engine, markup = Engine.load([trained]), '"><img src=x onerror=document.title=1>'
    [item] = page.sample_items(open_split(engine.model, trained, "val"), 1, 1)
    photo = Path(shutil.copy(item.photo, tmp_path / f"{markup}.png"))
    item = item._replace(graph=replace(item.graph, text=f"<script> {markup}"), photo=photo)
    page.write_page(engine, [item], tmp_path / "page.html")
    browser.get((tmp_path / "page.html").as_uri())
    assert (browser.title, len(select(browser, "img, script"))) == ("gmnmt inspect", 2)
    assert select(browser, ".sentence")[0].text.startswith(f"<script> {markup}")
    assert select(browser, "figcaption")[0].text == photo.name


def test_a_sentence_without_a_photo(trained, cli):
    assert cli("inspect", "A circle is above a square.", "--model", trained).code == 0
    assert "Kreis ist über" in Path("inspect.html").read_text()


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
