"""Text and photos as users bring them, through make, the command line and Python."""

import gzip
import json
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from conftest import TINY, Gmnmt, Make, Result
from PIL import Image
from test_photos import SAVERS
from test_translate import BOXES, RED_BLUE, RED_BLUE_TEXT, SENTENCE

from gmnmt import InputError, Translator
from gmnmt.corpus.prepare import prepare
from gmnmt.inference.streaming import windows

CLEAN = 'A circle is "left" of a squäre\'s hexagon.'
TYPED = [
    f"\ufeff{CLEAN}",
    f"  {CLEAN.replace(' ', '  ')} \t",
    *(CLEAN.replace(" ", space) for space in "\t\u00a0\u2028\x85\x0c\r"),
    CLEAN.replace("ir", "i\u200br"),
    unicodedata.normalize("NFD", CLEAN),
    CLEAN.replace('"left"', "\u201cleft\u201d").replace("'", "\u2019"),
]
ODD = ["A <unk> </s> <pad> circle@@ @@ &apos;", "A circle 🐶", "круг", "Zbigniew has 48213"]


@pytest.fixture(params=["make", "gmnmt", "python"])
def translate(request, trained, cli, caplog):
    """Translates a file's bytes, which in Python the caller has split into lines."""
    user = {"make": Make, "gmnmt": Gmnmt}.get(request.param, lambda _: None)(cli)

    def in_python(content):
        lines = content.decode(errors="surrogateescape").removesuffix("\n").split("\n")
        try:
            found = Translator.load(trained).translate(lines)
        except InputError as error:
            return Result(2, "", f"my text: {error}")
        return Result(0, "".join(f"{line}\n" for line in found), caplog.text)

    def from_a_file(content):
        Path("my text").write_bytes(content)
        return user.translate(trained, "my text")

    return from_a_file if user else in_python


def test_typing_habits_and_blank_lines_change_nothing(translate):
    clean = translate(f"{CLEAN}\n".encode()).out
    assert "Kreis" in clean
    result = translate("\r\n".join([*TYPED, "", " \t\u00a0", CLEAN]).encode())
    assert result.out == clean * len(TYPED) + "\n\n" + clean


def test_odd_words_are_text_and_unseen_characters_are_reported(translate):
    result = translate("\n".join([SENTENCE, *ODD]).encode())
    assert [bool(line) for line in result.out.splitlines()] == [True] * (1 + len(ODD))
    assert not any(mark in result.out for mark in ("<unk>", "<pad>", "</s>", "@@"))
    reported = [f"Line {number} has characters" in result.err for number in range(1, 6)]
    assert reported == [False, True, True, True, True]


def test_a_paragraph_and_another_order_give_the_same_sentences(translate, scenes):
    lines = scenes.lines("test.en")[:12]
    found = translate("\n".join([" ".join(lines), *lines[::-1]]).encode()).out.splitlines()
    assert found[0] == " ".join(found[:0:-1])
    assert len(set(found)) > 9


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a\nä\n".encode("latin-1"), ("my text", "line 2", "UTF-8")),
        ("a\nb\n".encode("utf-16"), ("my text", "line 1", "UTF-8")),
        (b"a\n" + b"x" * 2**20, ("line 2", "10,000 characters")),
        (b"a\n" + b"circle " * 251, ("line 2", "the limit is 250")),
    ],
    ids=["latin-1", "utf-16", "megabyte", "endless sentence"],
)
def test_unusable_lines_are_named(translate, content, words):
    assert translate(content).refused(*words)


def test_gzip_is_translated(shell, trained):
    Path("in.gz").write_bytes(gzip.compress(SENTENCE.encode()))
    assert "Kreis ist links von" in shell.translate(trained, "in.gz").out


def test_batch_size_changes_nothing(trained, scenes, cli):
    command = ("translate", scenes.folder / "val.en", "--model", trained)
    assert cli(*command, "--batch-size", 1).out == cli(*command).out != ""


def test_make_streams_an_endless_pipe_and_ends_quietly(make, trained):
    pipeline = f'(echo "{SENTENCE}"; yes "") | ("$@"; echo $? >&2) | head -n 1'
    command = make.command("translate", f"RUN={trained}", "INPUT=/dev/stdin")
    done = subprocess.run(["sh", "-c", pipeline, "sh", *command], capture_output=True, text=True)
    assert ("Kreis" in done.stdout, done.stderr) == (True, "0\n")


def test_reading_stays_a_window_ahead():
    lines = iter(["a"] * 1_000_000)
    next(windows(lines, 10))
    assert len(list(lines)) > 999_970


def test_a_split_keeps_blank_lines_and_reports_unseen_characters(make, own_scenes, tmp_path):
    (own_scenes.folder / "val.en").write_text(f"{SENTENCE}\n\nA circle 🐶\n{SENTENCE}\n")
    own_scenes.train(tmp_path / "run", TINY)
    command = make.command("translate", "RUN=run", "SPLIT=val")
    messages = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert [line[:6] for line in messages.splitlines() if "characters" in line] == ["Line 3"]
    lines = Path("run/val.hyp").read_text().splitlines()
    assert [bool(line) for line in lines] == [True, False, True, True]


def with_photos(cli, trained, lines, photos, boxes):
    for name, rows in (("in", lines), ("list", photos), ("boxes", map(json.dumps, boxes))):
        Path(name).write_text("".join(f"{row}\n" for row in rows))
    options = ("--image-list", "list", "--image-dir", ".", "--phrases", "boxes")
    return cli("translate", "in", "--model", trained, *options)


def test_blank_lines_at_the_end_stay_beside_a_photo_list(trained, cli):
    Image.new("RGB", (9, 9)).save("a.png")
    result = with_photos(cli, trained, [SENTENCE, "", " "], ["a.png"], [BOXES])
    assert [bool(line) for line in result.out.splitlines()] == [True, False, False]


def test_each_kind_of_photo_gives_the_nodes_of_the_plain_one(trained, cli):
    names = [name for name in SAVERS if name != "tiny.png"]  # Scaling up would blur its halves.
    for name in names:
        SAVERS[name](Path(name))
    lines, boxes = [SENTENCE] * len(names), [BOXES] * len(names)
    translator = Translator.load(trained)
    for photos in (names, [Image.open(name) for name in names]):
        found = translator.details(lines, photos, phrases=boxes)
        plain, *others = (line.sentences[0].graph.nodes for line in found)
        assert others == [pytest.approx(plain, abs=0.1)] * len(others)
    assert with_photos(cli, trained, lines, names, boxes).out.splitlines() == [
        line.text for line in found
    ]


def test_a_cut_photo_is_named(trained, scenes, cli):
    Path("cut.png").write_bytes((scenes.folder / "images/val-0.png").read_bytes()[:200])
    assert with_photos(cli, trained, [SENTENCE], ["cut.png"], [BOXES]).refused("cut.png")
    with Image.open(shutil.copy(scenes.folder / "images/val-0.png", "closed.png")) as closed:
        pass
    with Image.open("cut.png") as cut:
        for photo, name in (("cut.png", "cut"), (cut, "cut"), (closed, "closed")):
            with pytest.raises(InputError, match=rf"{name}\.png cannot be read"):
                Translator.load(trained).translate([SENTENCE], [photo], phrases=[BOXES])


def test_a_model_refuses_a_photo_from_another_extractor(trained, tmp_path):
    path = shutil.copytree(trained, tmp_path / "model") / "model.json"
    settings = json.loads(path.read_text())
    settings["vision"]["resolution"] = 32
    path.write_text(json.dumps(settings))
    with pytest.raises(InputError, match=r"'resolution': 64.*'resolution': 32"):
        Translator.load(path.parent).translate([SENTENCE], [RED_BLUE], phrases=[BOXES])


def test_prepare_counts_missing_photos(own_scenes, caplog):
    (own_scenes.folder / "images/val-0.png").unlink()
    with caplog.at_level("INFO", "gmnmt"):
        assert prepare(own_scenes.config(), own_scenes.data).coverage["val"]["with_photo"] == 3
    assert "val: 4 sentences, 3 with a photo" in caplog.text


def test_a_sentence_typed_for_a_page_stays_text(trained, cli):
    assert cli("inspect", "A circle <script>=1+1", "--model", trained).code == 0
    page = Path("inspect.html").read_text()
    assert (page.count("<script"), "&lt;" in page) == (1, True)
    latin = "A café".encode("latin-1").decode(sys.getfilesystemencoding(), "surrogateescape")
    assert cli("inspect", latin, "--model", trained).refused("UTF-8")


REFERENCE = "ein mann &apos;s hund läuft im t-shirt .\nzwei kinder spielen am strand .\n"


def scored(shell, hypothesis, reference=REFERENCE):
    Path("a run").mkdir()
    Path("a run/val.hyp").write_bytes(hypothesis.encode(errors="surrogateescape"))
    Path("a run/val.ref").write_text(reference)
    return shell.score("a run")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("strand .", "strand .\nmehr .", "val.hyp has 3 lines, but a run/val.ref has 2"),
        ("ä", "\udce4", "val.hyp, line 1, is not UTF-8"),
        ("hund", "hu@@ nd", "val.hyp is still in BPE"),
        (" ", " \u2581", "val.hyp is still in subwords"),
        ("hund", "hu\uffed nd", "val.hyp is still in subwords"),
        ("hund", "hu ##nd", "val.hyp is still in subwords"),
        ("-", " @-@ ", "val.hyp has its hyphens split"),
        (" .", ".", "val.ref is tokenised"),
        ("ei", "Ei", "val.hyp has capitals"),
        ("&apos;", "'", "val.ref has escapes"),
        ("&apos;", "&amp; apos ;", "val.hyp was escaped twice"),
    ],
)
def test_a_hypothesis_in_another_form_is_named(shell, old, new, cause):
    assert scored(shell, REFERENCE.replace(old, new)).refused(cause)


def test_subwords_on_both_sides_are_refused(shell):
    subwords = REFERENCE.replace("hund", "hu@@ nd")
    assert scored(shell, subwords, subwords).refused("val.hyp is still in BPE")


@pytest.mark.parametrize(
    ("text", "protocol"),
    [
        (f"{REFERENCE}h &amp; amp ; m .\n", "Multi30k's protocol"),
        ("Er schreibt a@@ b ##c an die Tafel.\n", "tok:13a"),
    ],
    ids=["tokenised", "ordinary"],
)
def test_a_score_ignores_typing_habits_and_names_its_protocol(shell, text, protocol):
    typed = unicodedata.normalize("NFD", text).replace(" ", "\u00a0 ").replace("\n", "\r\n")
    shown = scored(shell, f"\ufeff{typed}".rstrip(), text).out
    assert (shown.split()[:2], protocol in shown) == (["BLEU", "100.00"], True)


@pytest.mark.parametrize("listed", [False, True], ids=["streamed", "with a photo list"])
@pytest.mark.parametrize("fault", [b"circle " * 251, b"x" * 20_000, b"\xe4"], ids=len)
def test_the_lines_before_a_faulty_one_are_written(trained, cli, fault, listed):
    Path("in").write_bytes(b"\n".join([*[SENTENCE.encode()] * 3, fault, SENTENCE.encode()]))
    RED_BLUE.save("a.png")
    Path("list").write_text("a.png\n" * 5)
    Path("boxes").write_text(f"{json.dumps(BOXES)}\n" * 5)
    photos = ("--image-list", "list", "--image-dir", ".", "--phrases", "boxes") * listed
    result = cli("translate", "in", "--model", trained, *photos)
    assert result.refused("in", "line 4")
    assert result.out.count("Kreis") == result.out.count("\n") == 3


def test_the_lines_before_a_cut_photo_are_kept(trained, cli):
    for name in ("a.png", "b.png"):
        RED_BLUE.save(name)
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:200])
    photos = ["a.png", "b.png", "a.png", "cut.png", "b.png", "cut.png"]
    result = with_photos(cli, trained, [SENTENCE] * 6, photos, [BOXES] * 6)
    assert result.refused("line 4", "cut.png")
    assert result.out == f"{RED_BLUE_TEXT}\n" * 3
    with pytest.raises(InputError, match="line 4") as caught:
        Translator.load(trained).translate([SENTENCE] * 6, photos, phrases=[BOXES] * 6)
    assert [line.text for line in caught.value.finished] == [RED_BLUE_TEXT] * 3
