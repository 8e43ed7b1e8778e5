import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gmnmt.scoring.cider import cider

REFERENCE = "ein mann &apos;s hund läuft über das gras .\nzwei kinder spielen am strand .\n"


def reference(shared, language):
    return shared / f"multi30k/data/task1/tok/test_2016_flickr.lc.norm.tok.{language}"


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("yao-wan-2020.test2016.de", 39.48),
        ("ikd-mmt.test2016.fr", 62.52),
        ("ikd-mmt-baseline.test2016.fr", 62.05),
    ],
)
def test_known_scores(shared, cli, name, known):
    result = cli(
        "score", shared / "published-outputs" / name, reference(shared, name[-2:]), "--json"
    )
    scores = json.loads(result.out)
    assert scores["bleu"] == known
    assert 0 < scores["ter"] < scores["chrf"] < 100
    assert "Multi30k's protocol" in scores["protocol"]


def test_known_p_value(shared, cli):
    base, system = (shared / f"published-outputs/ikd-mmt{n}.test2016.fr" for n in ("-baseline", ""))
    result = cli("compare", reference(shared, "fr"), base, system, base, "--json")
    first, second, same = json.loads(result.out)["systems"]
    assert (first["bleu"], first["p"], second["bleu"], same["p"]) == (62.05, None, 62.52, 1)
    assert second["p"] == pytest.approx(0.099, abs=0.001)
    assert second["interval"][0] < 62.52 < second["interval"][1]


@pytest.mark.parametrize(
    ("hypothesis", "cause"),
    [
        (REFERENCE.replace("hund", "hu@@ nd"), "hyp is still in BPE"),
        (REFERENCE.replace(" .", "."), "ref is tokenised"),
        (REFERENCE.replace("ein", "Ein").replace("zwei", "Zwei"), "hyp has capitals"),
        (REFERENCE.replace("&apos;", "'"), "ref has escapes"),
        (REFERENCE + "mehr .\n", "hyp has 3 lines, but ref has 2"),
    ],
)
def test_texts_in_different_forms_are_refused(cli, hypothesis, cause):
    Path("hyp").write_text(hypothesis)
    Path("ref").write_text(REFERENCE)
    assert cli("score", "hyp", "ref").refused(cause)


def test_ordinary_text_is_scored_by_sacrebleus_defaults(cli):
    Path("hyp").write_bytes("\ufeffEin hund läuft über  das Gras.\r\n".encode())
    Path("ref").write_text("Ein Hund läuft über das Gras.\n")
    cased = json.loads(cli("score", "hyp", "ref", "--json").out)
    assert "tok:13a" in cased["signatures"]["bleu"]
    assert (
        cased["bleu"]
        < json.loads(cli("score", "hyp", "ref", "--json", "--lowercase").out)["bleu"]
        == 100
    )


def test_help_and_score_do_not_import_torch(tmp_path, request):
    (path := tmp_path / "ref").write_text(REFERENCE)
    script = request.config.rootpath / "scripts/bleu.py"
    for arguments, shown in (
        (["-m", "gmnmt", "--help"], "translate"),
        ([script, path, path], "100.00"),
    ):
        command = [sys.executable, "-X", "importtime", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert shown in done.stdout
        assert "torch" not in done.stderr


@pytest.mark.parametrize("seed", range(3))
def test_cider_equals_pycocoevalcaps(seed):
    from pycocoevalcap.cider.cider import Cider

    rng = random.Random(seed)

    def caption(shortest):
        return " ".join(rng.choices("abcdefg", k=rng.randint(shortest, 14)))

    hypotheses = [caption(0) for _ in range(40)]
    references = [[caption(1) for _ in range(rng.randint(1, 5))] for _ in hypotheses]
    theirs, _ = Cider().compute_score(
        dict(enumerate(references)), dict(enumerate([h] for h in hypotheses))
    )
    assert cider(hypotheses, references) == pytest.approx(100 * theirs)


def test_captions_are_scored_against_several_references(cli):
    texts = {"hyp": "a man &apos;s dog runs\nTwo cats sit there.", "a": "A man's dog runs.\nbirds"}
    for name, text in {**texts, "b": "A puppy.\nTwo cats sit there!"}.items():
        Path(name).write_text(text)
    scores = json.loads(cli("score", "hyp", "a", "b", "--captions", "--json").out)
    assert [scores[f"bleu{order}"] for order in range(1, 5)] == [100] * 4
    assert scores["cider"] > 400


def test_meteor_comes_only_from_the_official_jar(cli):
    import pycocoevalcap.meteor.meteor as packaged

    Path("hyp").write_text("a dog runs on the grass .\n")
    Path("ref").write_text("a dog is running on the lawn .\n")
    assert "METEOR" not in cli("score", "hyp", "ref").out
    command = ("score", "hyp", "ref", "--json", "--language", "en", "--meteor")
    assert cli(*command, ".").refused("no meteor-1.5.jar")
    if not shutil.which("java"):
        pytest.skip("needs java")
    assert 20 < json.loads(cli(*command, Path(packaged.__file__).parent).out)["meteor"] < 60
