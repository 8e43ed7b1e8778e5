import csv
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY
from PIL import Image

from gmnmt.analysis.evaluation import Sheet
from gmnmt.analysis.output import Output
from gmnmt.analysis.rendering import Score, Table, as_csv, as_latex, as_markdown
from gmnmt.analysis.results import Results, results_tables, score_cell
from gmnmt.analysis.subject import Subject
from gmnmt.inference.engine import Engine
from gmnmt.runs.folder import RunFolder


def test_an_experiment_runs_once_and_writes_its_tables(own_scenes, cli, tmp_path):
    (own_scenes.folder / "images/val-0.png").unlink()
    own_scenes.save_config(tmp_path / "tiny.yaml", TINY)
    variants = {"text_only": {"base": "tiny", "model": {"encoder": "text"}}, "graph": "tiny"}
    Path("plan.yaml").write_text(json.dumps({"variants": variants, "seeds": [1, 2]}))
    result = cli("experiment", "plan.yaml")
    assert result.out == Path("runs/plan/results.md").read_text()
    with open("runs/plan/results.csv") as file:
        text, graph = csv.DictReader(file)
    assert (text["training photos"], graph["training photos"]) == ("0%", "100%")
    assert int(text["parameters"]) < int(graph["parameters"])
    assert text["val difference"] == "" != graph["val, with photos p"]
    low, gap, high = (float(graph[f"val {field}"]) for field in ("low", "difference", "high"))
    assert low <= gap <= high
    assert gap == pytest.approx(float(graph["val mean"]) - float(text["val mean"]), abs=1e-3)
    assert "covers seeds and sentences" in result.out
    assert float(graph["chrF, val mean_low"]) < float(graph["chrF, val mean_high"])
    cli("export", "runs/plan/graph/seed2", "--output", "copy")
    assert "| TER | val | 4 |" in Path("copy/README.md").read_text()
    assert r"text\_only" in Path("runs/plan/results.tex").read_text()
    assert Image.open("runs/plan/curves.png").width > 500

    kept = [*Path("runs").rglob("*.safetensors"), *Path("runs").rglob("*.hyp")]
    stamps = [path.stat().st_mtime_ns for path in kept]
    assert cli("experiment", "plan.yaml").out == result.out
    assert cli("experiment", "plan.yaml", "train.updates=8").refused("updates = 6, not 8")
    assert cli("experiment", "plan.yaml", "data.images=null").refused("graph needs photos")
    assert stamps == [path.stat().st_mtime_ns for path in kept]


def test_statistics_in_buffers_are_not_counted_as_parameters(scenes, tmp_path):
    run = scenes.train(tmp_path / "run", TINY, {"model.encoder": "gated-fusion"})
    network = Engine.load([run]).model.network
    counted = Subject(RunFolder(run)).parameters
    assert counted == sum(weight.numel() for weight in network.parameters())
    assert counted < sum(tensor.numel() for tensor in network.stored().values())


def decode(run):
    subject = Subject(RunFolder(run), device="cpu")
    subject.lines("val", subject.open("val"))


@pytest.mark.parametrize("changed", ["nothing", "output", "weights", "search", "features"])
def test_a_run_is_decoded_again_after_any_change(own_scenes, tmp_path, monkeypatch, changed):
    run = own_scenes.train(tmp_path / "run", TINY)
    decode(run)
    if changed == "output":
        (run / "val.hyp").write_text("another beam\n" * 4)
    elif changed == "weights":
        other = own_scenes.train(tmp_path / "other", TINY, {"seed": 2})
        shutil.copy(other / "weights.safetensors", run)
    elif changed == "search":
        settings = json.loads((run / "model.json").read_text())
        settings["search"]["beam"] = 2
        (run / "model.json").write_text(json.dumps(settings))
    elif changed == "features":
        [rows] = own_scenes.data.rglob("rows.f16")
        (-np.fromfile(rows, np.float16)).tofile(rows)
    monkeypatch.setattr(Engine, "best_lines", lambda *_: ["again"])
    decode(run)
    assert ((run / "val.hyp").read_text() == "again\n") == (changed != "nothing")


def test_a_faulty_variant_is_named_before_any_work(cli):
    Path("plan.yaml").write_text("variants: {a: multi30k, b: {modle.size: 8}}")
    assert cli("experiment", "plan.yaml").refused("modle")
    assert not Path("runs").exists()


def output(wrong, word="x", copies=1, one_photo=True, metric="bleu"):
    """Of 50 sentences, the first `wrong` end in the wrong word."""
    numbers = [n for n in range(50) for _ in range(copies)]
    lines = [f"a b c d e {word if n < wrong else n}" for n in numbers]
    photos = [f"{n}.jpg" * one_photo for n in numbers]
    references = [[f"a b c d e {n}"] for n in numbers]
    return Output(lines, lines, references, photos, True, ("en", "de")).tally(metric)


@pytest.mark.parametrize("seeds", [1, 3])
def test_equal_bleu_is_no_difference(seeds):
    cell = score_cell([output(20, "x")] * seeds, [output(20, "y")] * seeds)
    assert (cell.difference, cell.p) == (0, 1)


def test_a_difference_must_outweigh_the_spread_of_seeds():
    steady = score_cell([output(0), output(2)], [output(40), output(42)])
    assert 0 < steady.low < steady.difference < steady.high
    one_lucky_seed = score_cell([output(0), output(40)], [output(40), output(42)])
    assert one_lucky_seed.low < 0 < one_lucky_seed.difference


def test_repeating_a_photos_sentence_adds_no_certainty():
    def reach(**options):
        cell = score_cell([output(10, **options)], [output(20, **options)])
        return cell.high - cell.difference

    assert reach(copies=4) == pytest.approx(reach())
    assert reach(copies=4, one_photo=False) == pytest.approx(reach() / 2, rel=0.1)


def test_one_model_is_compared_with_several_seeds():
    cell = score_cell([output(0), output(30), output(40)], [output(40)])
    assert cell.low < 0 < cell.difference
    assert score_cell([output(30)], [output(40)]).low > 0


def test_the_best_is_marked_and_for_ter_is_the_lowest():
    def results(wrong):
        sheets = [Sheet(m.upper(), {"val": output(wrong, metric=m)}) for m in ("bleu", "ter")]
        return [Results(sheets, parameters=1)]

    tables = results_tables({"worse": results(30), "better": results(3)})
    assert [[row[1].best for row in table.rows] for table in tables] == [[False, True]] * 2
    assert "covers sentences only" in tables[0].note
    assert "| better | **1.00** (-9.00, " in as_markdown(tables[1])
    assert r"better & \textbf{1.00}" in as_latex(tables[1])


@pytest.fixture
def simulation(request):
    return runpy.run_path(str(request.config.rootpath / "scripts/calibration.py"))


@pytest.mark.parametrize(
    "world", [{}, {"seed": 0.15}, {"sentences_a_photo": 5, "taste": 0.4}], ids=str
)
def test_the_interval_errs_about_5_percent_of_the_time(simulation, world):
    world = simulation["World"](photos=40, **world)
    assert 0.02 < np.mean([simulation["share_found"](world, n, 120) for n in (2, 3, 5)]) < 0.08


def test_more_seeds_find_a_real_difference_more_often(simulation):
    world = simulation["World"](photos=40, gain=0.2, seed=0.08)
    two, five, ten = (simulation["share_found"](world, seeds, 50) for seeds in (2, 5, 10))
    assert two + 0.1 < five < ten - 0.1


def test_a_cell_shows_the_difference_and_its_interval():
    assert (
        str(Score(38.07, 0.15, -0.001, -0.8, 0.8, 0.99)) == "38.07 ± 0.15 (+0.00, -0.80 to +0.80)"
    )


def test_text_stays_text():
    table = Table(["name", "score"], [["=1+1", Score(1)], ["<script>|\\x{_$", None]])
    assert as_csv(table).splitlines()[1] == "'=1+1,1,,,,,,,,"
    assert r"\<script\>\|\\x{\_\$" in as_markdown(table)
    assert r"\textless{}script\textgreater{}\textbar{}\textbackslash{}x\{\_\$" in as_latex(table)
