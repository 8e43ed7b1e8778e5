"""What an experiment measures beside BLEU, its sweeps and trained models, and the model card."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import pytest
import sacrebleu
import yaml

from gmnmt.analysis import experiment
from gmnmt.analysis.mlt import mlt_accuracy, read_mlt
from gmnmt.analysis.output import Output
from gmnmt.analysis.plan import plan_jobs
from gmnmt.analysis.rendering import Score, Table, as_latex, latex_document
from gmnmt.errors import InputError
from gmnmt.files import read_lines, write_lines
from gmnmt.inference import Translator
from gmnmt.inference.engine import Engine
from gmnmt.models.graph_encoder import GraphEncoder

SOURCES = ["a man &apos;s hat .", "two people sit on the green grass .", "a dog ."]
REFERENCES = ["der hut eines mannes .", "zwei leute sitzen auf dem grünen gras .", "ein hund ."]
LINES = ["ein hut .", "zwei leute sitzen auf der grünen grasfläche .", ""]
OUTPUT = Output(LINES, SOURCES, [[r] for r in REFERENCES], [""] * 3, True, ("en", "de"))


def lengths(sources, hypotheses, references):
    lengths.given = sources[0], hypotheses[0], references[0]
    return [len(line) for line in hypotheses]


def one_number(sources, hypotheses, references):
    return 0.5


@pytest.mark.parametrize("metric", ["chrf", "ter"])
def test_tallies_give_sacrebleus_scores(metric):
    theirs = getattr(sacrebleu, f"corpus_{metric}")(LINES, [REFERENCES])
    assert OUTPUT.tally(metric).score == pytest.approx(theirs.score)


def test_a_users_metric_gets_detokenised_text_and_must_score_each_sentence():
    assert OUTPUT.tally("test_report:lengths").score == pytest.approx((8 + 44 + 0) / 3)
    assert lengths.given == ("a man's hat.", "ein hut.", "der hut eines mannes.")
    with pytest.raises(InputError, match="for each sentence"):
        OUTPUT.tally("test_report:one_number")


def test_sentences_are_grouped_by_their_references_length():
    assert OUTPUT.rows_by_length([2, 5, 6]) == {"2 to 4": [2], "5 to 5": [0], "6 or more": [1]}


def test_mlt_wants_the_whole_word(tmp_path):
    words = [("hat", "hut", 0), ("people", "leute", 1), ("grass", "gras", 1)]
    rows = [
        f"{word} | {right} | {SOURCES[n]} | {REFERENCES[n]} | {n}.jpg" for word, right, n in words
    ]
    write_lines(tmp_path / "test_sets/ende_test2016.txt", rows)
    test_sets = read_mlt(tmp_path, ("en", "de"))
    assert mlt_accuracy(test_sets, "test_2016_flickr", OUTPUT).score == pytest.approx(200 / 3)
    assert mlt_accuracy(test_sets, "val", OUTPUT) is None
    with pytest.raises(InputError, match="enfr_test2016"):
        read_mlt(tmp_path, ("en", "fr"))


@pytest.mark.parametrize(("language", "words"), [("de", 1004), ("fr", 864)])
def test_the_references_have_the_published_mlts_words(shared, language, words):
    sources, references = (
        read_lines(shared / f"multi30k/data/task1/tok/test_2016_flickr.lc.norm.tok.{side}")
        for side in ("en", language)
    )
    output = Output(references, sources, [], [""] * 1000, True, ("en", language))
    tally = mlt_accuracy(read_mlt(shared / "mlt", output.languages), "test_2016_flickr", output)
    assert tally.counts.sum(0) == pytest.approx([words, words], rel=0.01)


def planned(tmp_path, variant, **changes):
    (tmp_path / "plan.yaml").write_text(json.dumps({"variants": {"v": variant}}))
    return plan_jobs(str(tmp_path / "plan.yaml"), tmp_path, changes)


def test_a_list_is_a_sweep_unless_it_is_the_settings_own_value(tmp_path):
    own = {"model": {"size": [40, 80]}, "train.betas": [0.8, 0.9], "data.images": ["a", "b"]}
    jobs = planned(tmp_path, own, **{"model.size": [8, 16], "train.epochs": [1, 2]})
    configs = [job.request.config for job in jobs]
    assert [(c.model.size, c.train.epochs) for c in configs] == [(40, 1), (40, 2), (80, 1), (80, 2)]
    assert {(c.train.betas, len(c.data.images)) for c in configs} == {((0.8, 0.9), 2)}
    assert jobs[1].variant == "v model.size=40 train.epochs=2"
    jobs = planned(tmp_path, {"data.images": [["../a"], ["b", "c"]]})
    assert [len(job.request.config.data.images) for job in jobs] == [1, 2]
    assert {job.run.path.parents[1] for job in jobs} == {tmp_path}


class Tunable(GraphEncoder):
    def __init__(self, config, feature_size, tau: float = 1.0, taps: list[int] | None = None):
        super().__init__(config, feature_size)


def test_an_encoders_own_list_is_no_sweep(tmp_path):
    options = {"tau": [1, 2], "taps": [3, 4]}
    jobs = planned(tmp_path, {"model": {"encoder": "test_report:Tunable", "options": options}})
    assert [job.request.config.model.options for job in jobs] == [
        {"tau": tau, "taps": ["3", "4"]} for tau in "12"
    ]


@pytest.mark.parametrize(
    ("variant", "changes", "cause"),
    [
        ({"model.size": [40, 40]}, {}, "same value twice"),
        ({"seed": [1, 2]}, {}, "seeds"),
        ({"trained": "nowhere"}, {}, "not a trained model"),
        ({"trained": "small", "model.size": 8}, {}, "model.size has no effect"),
        ({"trained": "small"}, {"train.epochs": 1}, "train.epochs has no effect"),
        ("multi30k", {"report.metric": "ter"}, "did you mean report.metrics"),
        ("multi30k", {"report.metrics": "comet"}, "package.module:Name"),
    ],
)
def test_a_faulty_plan_is_refused(tmp_path, variant, changes, cause):
    with pytest.raises(InputError, match=cause):
        planned(tmp_path, variant, **changes)


def test_a_trained_model_gets_the_whole_report_and_is_left_alone(trained, scenes, cli, monkeypatch):
    def in_this_process(jobs, _, data):
        return [experiment._run_job(job, data) for job in jobs]

    monkeypatch.setattr(experiment, "_run_jobs", in_this_process)
    right = scenes.lines("val.de")[:2]
    files = {"src.en": scenes.lines("val.en")[:2], "img.order": scenes.lines("val.photos")[:2]}
    for name, lines in {**files, "correct.de": right, "incorrect.de": right[::-1]}.items():
        write_lines(Path("commute/en-de", name), lines)
    Path("commute/images").symlink_to(scenes.folder / "images")
    monkeypatch.setattr(Translator, "score", lambda _, __, texts, ___: [0, -1] * (len(texts) // 2))
    report = {"splits": "val", "probes": "val", "shuffles": 1, "contrastive": "commute"}
    variants = {"own": {"trained": str(trained), "search.beam": [1, 2]}}
    Path("plan.yaml").write_text(json.dumps({"variants": variants, "report": report}))
    before = sorted(trained.iterdir())
    command = ("experiment", "plan.yaml", "report.metrics=test_report:lengths")
    result = cli(*command, "--data-dir", scenes.data)
    with open("runs/plan/results.csv") as file:
        greedy, wide = csv.DictReader(file)
    assert wide["model"] == "own search.beam=2"
    assert float(greedy["Probes, val, BLEU mean_low"]) > 10
    assert greedy["Probes, val, verdict"] == "uses the photo"
    assert float(wide["CoMMuTE, ranked first, with the photo mean"]) == 100
    assert float(wide["test_report:lengths, val mean"]) > 10
    assert sorted(trained.iterdir()) == before
    monkeypatch.delattr(Engine, "translate")
    monkeypatch.delattr(Translator, "score")
    assert cli(*command, "--data-dir", scenes.data).out == result.out


def test_a_card_has_the_runs_data_and_scores_but_not_its_folders(trained, scenes, cli):
    assert cli("export", trained, "--output", "copy").code == 0
    card = Path("copy/README.md").read_text()
    best = max(json.loads(line)["bleu"] for line in read_lines(trained / "metrics.jsonl"))
    assert yaml.safe_load(card.split("---")[1])["language"] == ["en", "de"]
    assert "| train | 400 | 400 |" in card
    assert f"| BLEU | val | 20 | {best} |" in card
    assert str(scenes.folder) not in card
    assert cli("export", "copy", "--output", "again").code == 0
    assert Path("again/README.md").read_text() == card


def test_stored_scores_open_and_count_only_for_their_own_model(cli):
    stored = Path(__file__).parent / "stored"
    for version in (1, 2):
        shutil.copytree(stored / f"own-files-{version}/run", run := f"run{version}")
        shutil.copy(stored / "scores-1.json", f"{run}/scores.json")
        assert cli("export", run, "--output", f"copy{version}").code == 0
        card = Path(f"copy{version}/README.md").read_text()
        assert ("| MLT | val | 2 | 50.00 [9.45 to 90.55] |" in card) == (version == 2)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX, with booktabs")
def test_the_latex_compiles(tmp_path):
    score = Score(-1, 0.1, -2, -3, 4, best=True)
    rows = [[name, score] for name in ("[a]", "*ä", "\\x{_$&%#~^<|")]
    write_lines(tmp_path / "t.tex", [as_latex(Table(["a_b", "c"], rows, "95% of {", "a:b_c"))])
    write_lines(tmp_path / "report.tex", [latex_document("t.tex")])
    subprocess.run(["pdflatex", "-interaction=batchmode", "report"], cwd=tmp_path, check=True)
