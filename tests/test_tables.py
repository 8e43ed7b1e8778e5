import csv
import gzip
import io
import json
import random
from pathlib import Path

import pytest
from PIL import Image

from gmnmt.config.data import TableConfig
from gmnmt.config_files import load_config, read_request
from gmnmt.corpus.reading import read_corpus
from gmnmt.corpus.splits import read_table
from gmnmt.corpus.tables import Table, as_text
from gmnmt.errors import InputError
from gmnmt.graph import Phrase
from gmnmt.runs.record import Record
from gmnmt.runs.unused_settings import refuse_unused
from gmnmt.vision.photos import PhotoFolders, open_photo, photo_size

PIXELS = {"box_format": "xywh", "box_units": "pixels"}
BOX = (0.25, 0.5, 0.75, 1.0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (200, 100), "red").save("a.png")


def write(name, text):
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return Path(name)


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def read(name, text, **layout):
    path, photos = write(name, text), PhotoFolders([Path()])
    return read_table(path, TableConfig(**layout), photos, tokenized=False).examples


@pytest.mark.parametrize("seed", range(30))
def test_cells_survive_reading_and_writing(seed):
    draw = random.Random(seed)
    dialect = {"delimiter": draw.choice(",;\t|"), "lineterminator": draw.choice(["\n", "\r\n"])}
    rows = [["x" + "".join(draw.choices("aह ,;\t\"'\n\\\u2028", k=6)) for _ in "ab"] for _ in "abc"]
    mark, name = draw.choice(["", "\ufeff"]), draw.choice(["t.csv", "t.csv.gz"])
    table = Table(write(name, mark + as_csv([["a", "b"], *rows], **dialect)), None)
    out = table.heading(["c"]) + "".join(table.written(r, {"c": r.values["a"]}) for r in table)
    assert out == mark + as_csv([["a", "b", "c"], *([a, b, a] for a, b in rows)], **dialect)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", '\n Source ;TARGET\n"""Hi"", I say";7\n;\n\n'),
        ("t.csv", 'sep=;\nsource;target\n"""Hi"", I say";7'),
        ("t.csv", 'target, source\n7, """Hi"", I say"'),
        ("t.tsv", 'source\ttarget\r\n"Hi", I say\t7\r\n'),
        ("t.tsv", 'source\ttarget\n"""Hi"", I say"\t7\n'),
        ("t.TSV.gz", '"source"\t"target"\n"""Hi"", I say"\t"7"\n'),
        ("t.jsonl", '\n{"source": "\\"Hi\\", I say", "target": 7, "photo": NaN, "boxes": []}\n'),
    ],
)
def test_every_spelling_gives_one_example(name, text):
    assert read(name, text) == [('"Hi", I say', ["7"], "", None)]


def test_stray_quotes_in_tsv_join_no_rows():
    found = read("t.txt", '"a\tb\n"c"\t5" d\n', format="tsv", header=["source", "target"])
    assert [(e.source, *e.targets) for e in found] == [('"a', "b"), ('"c"', '5" d')]


@pytest.mark.parametrize(
    ("cell", "box_format", "box_units", "phrases"),
    [
        ("[50, 50, 100, 50]", "xywh", "pixels", [Phrase(0, 8, [BOX])]),
        ("50,50,150,104", "xyxy", "pixels", [Phrase(0, 8, [BOX])]),
        ("[[0.5, 0.75, 0.5, 0.5]]", "cxcywh", "shares", [Phrase(0, 8, [BOX])]),
        ("{'pes': [(0.25, 0.5, 0.75, 1)]}", "xyxy", "shares", [Phrase(5, 8, [BOX])]),
        ("", "xyxy", "shares", []),
    ],
)
def test_boxes_become_corners_in_shares(cell, box_format, box_units, phrases):
    text = as_csv([["source", "target", "photo", "boxes"], ["Malý  pes", "Hund", "a", cell]])
    assert read("t.csv", text, box_format=box_format, box_units=box_units)[0].phrases == phrases


def test_four_columns_with_decimal_commas_and_a_share_of_bad_boxes():
    text = "source;target;photo;x;y;w;h\na;b;a;0,25;0,5;0,5;0,5\na;b;a;0;0;;1\n"
    layout = {**PIXELS, "boxes": [*"xywh"], "box_units": "shares"}
    with pytest.raises(InputError, match=r"line 3: .* not a box"):
        read("t.csv", text, **layout)
    found = read("t.csv", text, **layout, bad_boxes=0.5)
    assert [example.phrases for example in found] == [[Phrase(0, 1, [BOX])], []]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_a_photos_size_is_upright_and_not_shrunk(suffix, orientation):
    (tags := Image.Exif())[274] = orientation
    Image.new("RGB", (2100, 70)).save(path := Path(f"b.{suffix}"), exif=tags)
    shown = open_photo(path)
    assert photo_size(path) == ((2100, 70) if shown.width > shown.height else (70, 2100))


@pytest.mark.parametrize(
    ("row", "layout", "cause"),
    [
        ("a,b", {}, "2 cells"),
        ('"a,b,a,\nc,d,a,', {}, "quotes"),
        ('a,b,a,"1,2,3,4"', {}, "box_format"),
        ('a,b,a,"1,2,3"', PIXELS, "four numbers"),
        ('a,b,a,"0.1,0.1,0.5,0.5"', PIXELS, "in shares, not pixels"),
        ('a,b,a,"300,0,9,9"', PIXELS, "outside its photo of 200 by 100"),
        ('a,b,a,"9,9,5,5"', {**PIXELS, "box_format": "xyxy"}, "ends before"),
        ('a,b,a,"1,2,3,4"', {**PIXELS, "box_units": "shares"}, "from 0 to 1"),
        ("a,b,a,\"{'c': [1,2,3,4]}\"", PIXELS, "must occur once"),
    ],
)
def test_a_fault_is_named_by_file_and_line(row, layout, cause):
    with pytest.raises(InputError, match=rf"t\.csv, line 4: .*{cause}"):
        read("t.csv", f'source,target,photo,boxes\n"two\nlines",b,,\n{row}\n', **layout)


@pytest.mark.parametrize("layout", [{"source": "en"}, {"photo": "image"}, PIXELS])
def test_a_missing_column_is_named(layout):
    for file in ("t.csv", "source,target\na,b"), ("t.jsonl", '{"source": "a", "target": "b"}'):
        with pytest.raises(InputError, match=r"has no column .* source, target"):
            read(*file, **layout)


def test_a_corpus_of_tables_keeps_its_folder_in_a_record():
    Path("own").mkdir()
    write("own/t.csv", "cs,de\npes,Hund\n")
    write("more.jsonl", '{"source": "kočka", "target": "Katze"}')
    data = {"folder": "own", "files": {"train": "t.csv", "val": "t.csv"}}
    data |= {"table": {"source": "cs", "target": "de"}}
    data |= {"extra": [{"path": "more.jsonl", "table": {}}]}
    Record(load_config("quick", {"data": data}), {}, {}).write(Path("run.json"))
    corpus = read_corpus(Record.read(Path("run.json")).config, Path("data"))
    assert [part.sources for part in corpus.parts] == [["pes"], ["pes"], ["kočka"]]


@pytest.mark.parametrize("key", ["data.folder", "data.table.source"])
def test_settings_for_tables_need_a_table(key):
    with pytest.raises(InputError, match="no effect"):
        refuse_unused([read_request("quick", {key: "a"})])


def test_hindi_visual_genome_reads_as_published(shared):
    data = load_config("hindi-visual-genome").data
    paths = [shared / "hindi-visual-genome" / files.path for files in data.files.values()]
    for line in paths[1].read_text("utf-8").splitlines()[:5]:
        Image.new("1", (1280, 1280)).save(f"{line.split()[0]}.png")
    splits = [read_table(path, data.table, PhotoFolders([Path()]), False) for path in paths]
    assert [len(split.examples) for split in splits] == [28_930, 998, 1_595]
    assert all(e.phrases[0][:2] == (0, len(e.source)) for e in splits[1].examples[:5])


def test_formulas_become_text_and_numbers_stay():
    assert [as_text(c)[0] for c in ("=1+1", " @a", "-1+1", '"=1"', "-1.5", "a=")] == [*"''''-a"]


def test_translate_adds_its_columns_and_overwrites_none(cli):
    def translate(*arguments):
        return cli("translate", *arguments, "--model", "small")

    first, second = translate(write("t.txt", "A dog.\nA man runs.\n")).out.splitlines()
    rows = [["alt", "Translation"], ["A dog.", "=1+1"], [], ["A man\nruns.", "-1"], ["", "x"]]
    out = translate(write("t.csv", as_csv(rows, delimiter=";")), "--column", "alt").out
    assert list(csv.reader(io.StringIO(out), delimiter=";")) == [
        ["alt", "Translation", "new_translation", "new_warning"],
        ["A dog.", "'=1+1", first, ""],
        [],
        ["A man\nruns.", "-1", second, ""],
        ["", "x", "", ""],
    ]
    path = write("t.jsonl", '{"alt": "A dog.", "n": 1.10}\n')
    out = translate(path, "--column", "alt", "--nbest", 2).out
    assert out.startswith('{"alt": "A dog.", "n": 1.10, "translation_1": ')
    assert json.loads(out)["score_1"] >= json.loads(out)["score_2"]


@pytest.mark.parametrize("bad", ["b,gone.png,", "b,t.csv,", "b", 'b,,"1,2,3,4"', "b " * 300 + ",,"])
def test_rows_before_a_bad_one_are_written(cli, trained, bad):
    write("t.csv", f'alt,photo,boxes\n"a\ncircle",a.png,"1,2,30,40"\n{bad}\nc,,\n')
    options = "--column alt --image-column photo --box-format xywh --box-units pixels"
    result = cli("translate", "t.csv", "--model", trained, *options.split())
    assert result.refused("t.csv", "line 4")
    assert [row[0] for row in csv.reader(io.StringIO(result.out))] == ["alt", "a\ncircle"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "--column, one of id, alt"),
        ("--column text", "no column text"),
        ("--column alt --image-dir .", "--image-column"),
        ("--column alt --phrases t.csv", "--phrases"),
        ("--column alt --box-units pixels", "box format"),
        ("--column alt --box-units pixels --box-format xywh", "--image-column"),
    ],
)
def test_translate_uses_or_refuses_each_option(cli, options, cause):
    result = cli(
        "translate", "--model", "small", write("t.csv", "id,alt\n1,A dog.\n"), *options.split()
    )
    assert result.refused(cause)
    assert not result.out
