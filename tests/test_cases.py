"""Contrastive sets and gender: sentences that only their photo can decide."""

import gzip
import json
from pathlib import Path

import pytest
from PIL import Image

from gmnmt.analysis import contrastive_sets, gender
from gmnmt.analysis.senses import Sense, Senses
from gmnmt.analysis.statistics import share_interval
from gmnmt.config.data import DataConfig
from gmnmt.files import write_bytes, write_lines
from gmnmt.inference import Translator
from gmnmt.inference.viewer import Viewer

SENSES = [
    "photo\tword\tde\tfr",
    "a.png\tseal\tdie Robbe,seehund\tle phoque",
    "b.png\tseal\tdas Siegel\tl'estampille",
    "b.png\tstamp\t\tle tampon",
    "c.png\tstamp\t\tle timbre",
]


def write_files(folder, files):
    for name, lines in files.items():
        write_lines(Path(folder, name), lines)


def draw_photos(folder, names):
    Path(folder).mkdir(parents=True)
    for shade, name in enumerate(names):
        Image.new("RGB", (32, 32), (80 * shade, 0, 0)).save(Path(folder, name))


@pytest.fixture
def dejavu(tmp_path):
    words = ["seal", "seal", "stamp", "stamp"]
    nouns = ["アザラシ", "印章", "判子", "切手"]
    files = {
        "index.txt": ["a.png", "b.png", "b.png", "c.png"],
        "captions/en/template1.en": [f"This is a photo of a {word}." for word in words],
        "captions/en/template6.en": [f"Look at the {word}!" for word in words],
        "captions/ja/template1-1.ja": [f"これは{noun}の写真です。" for noun in nouns],
        "captions/ja/template6-1.ja": [f"{noun}を見て。" for noun in nouns],
        "senses.tsv": SENSES,
    }
    write_files(tmp_path / "dejavu", files)
    draw_photos(tmp_path / "dejavu/images", ["a.png", "b.png", "c.png"])
    return tmp_path / "dejavu"


@pytest.mark.parametrize(
    ("language", "count", "rivals"),
    [
        ("de", 2, ("Schau dir das Siegel an!", "Schau dir die Robbe an!")),
        ("fr", 4, ("Regardez l'estampille !", "Regardez le phoque !")),
        ("ja", 4, ("印章を見て。", "アザラシを見て。")),
    ],
)
def test_dejavu_gives_each_photo_its_sense_and_the_rival(dejavu, language, count, rivals):
    cases = contrastive_sets.read_cases([dejavu], ("en", language), frames=[6])
    assert (len(cases), cases[1].photo.name, cases[1].rivals) == (count, "b.png", rivals)
    assert [*map(cases[1].judge, (*rivals, "seal"))] == [True, False, None]


def test_the_longer_stem_decides_the_sense():
    senses = Senses(Sense("die ", "Tür", ("pforte",)), Sense("die ", "Autotür"))
    assert [*map(senses, ["Eine Autotür.", "Die TÜR.", "Eine Pforte."])] == [False, True, True]


def test_probe_counts_both_measures_with_the_photo_and_without(dejavu, trained, cli, monkeypatch):
    def seen(photo):
        return "Siegel" if photo and photo.name == "b.png" else "Robbe"

    def score(self, sources, targets, photos):
        return [float(seen(photo) in text) for text, photo in zip(targets, photos, strict=True)]

    monkeypatch.setattr(Translator, "score", score)
    monkeypatch.setattr(Translator, "translate", lambda _, __, ps: [p and seen(p) for p in ps])
    command = ("probe", "--model", trained, "--contrastive", dejavu, "--frames", 1)
    ranked, written = json.loads(cli(*command, "--json").out)["accuracy"].values()
    assert [ranked[key]["value"] for key in ("with the photo", "without", "gain")] == [100, 50, 50]
    assert (written["with the photo"]["value"], written["without"]["neither"]) == (100, 2)
    assert "frame 1, written: per cent of 1 cases" in cli(*command, "--limit", 1).out
    assert cli("probe", "--frames", 1).refused("without --contrastive")
    assert cli(*command, 2).refused("template2.en")
    assert cli(*command, "--gender", "val").refused("--gender has no effect with --contrastive")
    write_lines(dejavu / "senses.tsv", [SENSES[0], "a.png\tseal\tRobbe\t", *SENSES[2:]])
    assert cli(*command).refused("line 2", "article")
    write_lines(dejavu / "senses.tsv", SENSES[:-1])
    assert cli(*command).refused("two rows for 'stamp'")


def test_commute_is_ranked_with_each_photo_encoded_once(scenes, cli, monkeypatch):
    run = scenes.train(Path("run"), {"model.encoder": "gated-fusion", "train.updates": 30})
    right, photos = scenes.lines("val.de")[:4], scenes.lines("val.photos")[:2] * 2
    files = {"src.en": scenes.lines("val.en")[:4], "img.order": [*photos[:3], "lost.png"]}
    files |= {"correct.de": right, "incorrect.de": [" ".join(r.split()[::-1]) for r in right]}
    write_files("CoMMuTE/en-de", files)
    command = ("probe", "--model", run, "--contrastive", "CoMMuTE", "--json")
    assert cli(*command).refused("no photo", "CoMMuTE/en-de/images")
    Path("CoMMuTE/images").symlink_to(scenes.folder / "images")
    encoded, look = [], Viewer.look_at_all
    monkeypatch.setattr(Viewer, "look_at_all", lambda v, ps: encoded.extend(ps) or look(v, ps))
    result = cli(*command)
    [found] = json.loads(result.out)["accuracy"].values()
    assert (found["cases"], found["with the photo"]["value"], len(encoded)) == (3, 100, 2)
    assert "1 of 4" in result.err


@pytest.mark.parametrize(
    ("language", "noun", "translation", "written"),
    [
        ("de", "player", "Eine Tennisspielerin in Berlin.", "women"),
        ("de", "officer", "Eine Katze mit einem Polizisten.", "men"),
        ("de", "cyclist", "Eine Radfahrer rastet.", "men"),
        ("de", "chef", "Die Köchin kocht.", "women"),
        ("de", "employee", "Ein junger Angestellter.", "men"),
        ("de", "teacher", "Eine Person lehrt.", None),
        ("de", "teacher", "Eine Pädagogin lehrt.", "women"),
        ("fr", "cyclist", "Un chien et une jeune cycliste.", "women"),
        ("fr", "artist", "L'artiste peint une toile.", None),
        ("fr", "teacher", "Notre professeure.", "women"),
        ("fr", "dancer", "Une scène et un danseur.", "men"),
    ],
)
def test_the_written_gender(language, noun, translation, written):
    forms = gender.neutral_nouns(language)[noun]
    assert gender.written_gender(translation, forms, language, opens=True) == written


def test_gender_comes_from_the_chain_and_never_from_the_sentence(tmp_path):
    captions = [
        ("A cyclist", "passes", "a teacher"),
        ("A young woman", "passes", "a male adult"),
        ("A cyclist", "rings her bell at", "a teacher"),
        ("A biker", "passes", "two cyclists"),
        ("A person", "passes", "a child"),
    ]
    for name in ("train", "val", "test_2016"):
        write_lines(tmp_path / f"data/task2/image_splits/{name}_images.txt", ["1.png"])
        for number, caption in enumerate(captions, 1):
            path = tmp_path / f"data/task2/raw/{name}.{number}.en.gz"
            write_bytes(path, gzip.compress(f"{' '.join(caption)}.".encode()))
    boxes = "".join(
        f"<object><name>{n}</name><bndbox><xmin>{n}</xmin><ymin>1</ymin><xmax>9</xmax>"
        "<ymax>9</ymax></bndbox></object>"
        for n in (1, 2)
    )
    annotations = {
        "Sentences/1.txt": [
            "[/EN#1/people {}] {} [/EN#2/people {}] .".format(*c) for c in captions
        ],
        "Annotations/1.xml": [f"<a><size><width>9</width><height>9</height></size>{boxes}</a>"],
    }
    write_files(tmp_path / "entities", annotations)
    draw_photos(tmp_path / "images", ["1.png"])
    data = DataConfig(multi30k=tmp_path, images=tmp_path / "images", entities=tmp_path / "entities")
    woman, man = gender.read_cases(data, ["val"], ("en", "de"), tmp_path)
    assert (woman.part, man.part) == ("women", "men")
    assert woman.source == man.source == "A cyclist passes a teacher."
    translation = "Eine Radfahrerin überholt eine Lehrerin."
    assert (woman.judge(translation), man.judge(translation)) == (True, False)
    assert (woman.judge("Eine Frau."), man.judge("Eine Frau.")) == (True, None)


def test_a_share_of_nothing_still_has_an_interval():
    assert share_interval(0, 10) == pytest.approx((0, 27.75), abs=0.01)
    assert share_interval(50, 100) == pytest.approx((40.38, 59.62), abs=0.01)


@pytest.mark.parametrize("language", ["de", "fr", "ja"])
def test_the_published_dejavu_has_its_own_senses(shared, language):
    cases = contrastive_sets.read_cases([shared / "dejavu"], ("en", language), frames=[1, 4])
    assert len(cases) > 380
    assert all([*map(case.judge, case.rivals)] == [True, False] for case in cases)
