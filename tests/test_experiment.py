import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY
from PIL import Image

from gmnmt.analysis.outputs import write_outputs
from gmnmt.analysis.results import Output, _p_value
from gmnmt.analysis.tables import Score, Table, as_csv, as_latex, as_markdown
from gmnmt.inference.engine import Engine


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
    assert text["val p"] == "" != graph["val, with photos p"]
    assert r"text\_only" in Path("runs/plan/results.tex").read_text()
    assert Image.open("runs/plan/curves.png").width > 500

    kept = [*Path("runs").rglob("*.safetensors"), *Path("runs").rglob("*.hyp")]
    stamps = [path.stat().st_mtime_ns for path in kept]
    assert cli("experiment", "plan.yaml").out == result.out
    assert cli("experiment", "plan.yaml", "train.updates=8").refused("updates = 6, not 8")
    assert cli("experiment", "plan.yaml", "data.images=null").refused("graph needs photos")
    assert stamps == [path.stat().st_mtime_ns for path in kept]


@pytest.mark.parametrize("changed", ["nothing", "output", "weights", "search", "features"])
def test_a_run_is_decoded_again_after_any_change(own_scenes, tmp_path, monkeypatch, changed):
    run = own_scenes.train(tmp_path / "run", TINY)
    write_outputs(run, "cpu")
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
    write_outputs(run, "cpu")
    assert ((run / "val.hyp").read_text() == "again\n") == (changed != "nothing")


def test_a_faulty_variant_is_named_before_any_work(cli):
    Path("plan.yaml").write_text("variants: {a: multi30k, b: {modle.size: 8}}")
    assert cli("experiment", "plan.yaml").refused("modle")
    assert not Path("runs").exists()


def test_seeds_must_agree_for_significance():
    references = [[f"a b c d e {n}"] for n in range(50)]
    good = Output([own[0] for own in references], references)
    poor = Output(["a b c d x y"] * 50, references)
    assert _p_value([good, good], [poor, poor]) < 0.01
    assert _p_value([good, poor], [poor, good]) == 1


def test_text_stays_text():
    table = Table(["name", "score"], [["=1+1", Score(1, None, None)], ["<script>|\\x{_$", None]])
    assert as_csv(table).splitlines()[1] == "'=1+1,1,,"
    assert r"\<script\>\|\\x{\_\$" in as_markdown(table)
    assert r"\textless{}script\textgreater{}\textbar{}\textbackslash{}x\{\_\$" in as_latex(table)
