import json
import random
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest

from gmnmt.files import write_lines
from gmnmt.scoring import protocol
from gmnmt.scoring.cider import cider
from gmnmt.scoring.metrics import bleu, bleu_protocol
from gmnmt.scoring.significance import paired_bootstrap

REFERENCE = "ein mann &apos;s hund läuft über das gras .\nzwei kinder spielen am strand .\n"


UNSPACED = {
    "zh": "一只狗在草地上跑。",
    "ja": "犬が芝生の上を走っている。",
    "ko": "개가 잔디밭을 달린다",
    "th": "สุนัขวิ่งบนหญ้า",
    "km": "ឆ្កែរត់លើស្មៅ",
}
TOKENISED = protocol.Protocol.choose(tokenized=True)


def scored(cli, hypotheses, *references, options=()):
    names = [f"ref{n}" for n in range(len(references))]
    for name, lines in zip(["hyp", *names], [hypotheses, *references], strict=True):
        write_lines(Path(name), lines)
    result = cli("score", "hyp", *names, "--json", *options)
    return result if result.code else json.loads(result.out)


def random_lines(rng, count, longest=12):
    return [" ".join(rng.choices("abcd", k=rng.randint(1, longest))) for _ in range(count)]


@pytest.fixture
def without_mecab(monkeypatch):
    real = protocol._splitter
    monkeypatch.setattr(protocol, "_splitter", lambda name: None if "mecab" in name else real(name))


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


@pytest.mark.parametrize("tokenized", [True, False])
def test_bleu_equals_sacrebleus_even_without_matches(tokenized):
    rng = random.Random(0)
    theirs = BLEU(smooth_method="none" if tokenized else "exp")
    for _ in range(100):
        lines, *columns = (random_lines(rng, 2, longest=7) for _ in range(3))
        ours = bleu(lines, list(zip(*columns, strict=True)), tokenized=tokenized)
        assert ours == pytest.approx(theirs.corpus_score(lines, columns).score)


def test_ordinary_text_is_split_and_tokenised_text_is_not():
    given = (["Ein Hund läuft weg ."], [["Ein Hund läuft weg."]])
    assert (bleu(*given), bleu(*given, tokenized=False)) == (0, 100)
    assert bleu_protocol(False, "de") == "sacreBLEU on ordinary cased text"
    assert "multi-bleu.perl" in bleu_protocol(True, "de")
    assert bleu_protocol(True, "zh-TW") == "sacreBLEU on tokenised text, with the tokenizer zh"


def test_the_bootstrap_equals_sacrebleus():
    rng = random.Random(0)
    references, *systems = (random_lines(rng, 51) for _ in range(3))
    test = PairedTest(list(enumerate(systems)), {"BLEU": TOKENISED.bleu()}, [references], "bs")
    theirs = test()[1]["BLEU"][1]
    ours = paired_bootstrap(systems, [[line] for line in references], TOKENISED)[1]
    assert ours["p"] == pytest.approx(theirs.p_value)
    assert ours["interval"][1] == pytest.approx(theirs.mean + theirs.ci, abs=0.01)


def test_equal_bleu_and_single_sentences_prove_nothing():
    def p(*systems):
        return paired_bootstrap(systems, [["a b c d e"]] * len(systems[0]), TOKENISED)[1]["p"]

    right, wrong = "a b c d e", "a b c d x"
    assert p([right, wrong] * 20, [right, "a b c d y"] * 20) == 1
    assert p([right, wrong] * 20, [wrong, right] * 20) == 1
    assert p([wrong], [right]) == 0.5


def test_comparing_holds_no_more_than_counts():
    lines = random_lines(random.Random(0), 500)
    tracemalloc.start()
    paired_bootstrap([lines, lines[::-1]], [[line] for line in lines], TOKENISED)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2e6  # All the resamples at once would take 20 MB.


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(("language", "line"), UNSPACED.items(), ids=UNSPACED)
def test_unspaced_text_is_scored_in_its_own_units(cli, language, line, named):
    options = ["--language", language] * named
    assert scored(cli, [line], [line], options=options)["bleu"] == 100
    assert scored(cli, [line], [line], options=["--captions"])["bleu4"] == 100
    near = scored(cli, [line[1:]], [line], options=options)
    assert near["ter"] < 50 < near["bleu"] < 100
    language = language if named else None
    assert bleu([line], [[line]], language=language) == pytest.approx(100)
    assert cider([line[1:], "a"], [[line], ["b"]], language=language) > 100


def test_a_quoted_sign_does_not_change_the_protocol(cli):
    lines = ["auf dem schild steht 出口 ."]
    assert "tok:none" in scored(cli, lines, lines)["signatures"]["bleu"]


def test_known_chinese_score(shared, cli):
    files = [shared / f"commute/en-zh/{name}.zh" for name in ("incorrect", "correct")]
    assert json.loads(cli("score", *files, "--json").out)["bleu"] == 50.88
    assert "BLEU 50.88" in cli("compare", files[1], *files).out
    assert "tok:char" in cli("score", *files, "--tokenize", "char").out


def test_a_tokenizer_is_never_downloaded_and_a_missing_one_is_named(cli, without_mecab):
    lines, command = [UNSPACED["ja"]], 'pip install "sacrebleu[ja]"'
    scores = scored(cli, lines, lines)
    assert "tok:char" in scores["signatures"]["bleu"]
    assert command in scores["protocol"]
    assert scored(cli, lines, lines, options=["--tokenize", "ja-mecab"]).refused(command)
    assert scored(cli, lines, lines, options=["--tokenize", "flores200"]).refused("download")


@pytest.mark.parametrize("end", ["", "।", " ।"])
def test_raw_hindi_is_neither_tokenised_nor_lowercase(cli, end):
    lines = [f"आसमान में काले बादल हैं{end}"] * 20 + ["दीवार लाल है .", "एक tv"]
    assert scored(cli, lines, lines)["protocol"] == "sacreBLEU on ordinary text"


def test_the_signature_tells_of_all_references_and_of_folded_case(cli):
    lines = ["A dog runs here."] * 401
    signatures = scored(cli, lines, lines, [*lines[:400], ""], options=["--lowercase"])[
        "signatures"
    ]
    assert all(text.startswith("nrefs:var|case:lc") for text in signatures.values())
    assert scored(cli, lines, lines, lines)["signatures"]["bleu"].startswith("nrefs:2|case:mixed")


def test_a_translation_needs_a_reference(cli):
    line = "ein hund läuft weg ."
    assert scored(cli, [line] * 4, [line, "", "", line]).refused("blank for 2 of 4", "line 2")
    assert scored(cli, [line, "", line], [line, "", line])["sentences"] == 2
    assert bleu([line, line], [[line], [""]]) == pytest.approx(100)


@pytest.mark.parametrize("row", ["1\t-0.1234\t{}", "H-0\t-0.5\t{}", "0 ||| {} ||| 0.5"])
@pytest.mark.parametrize("best", [1, 3])
def test_n_best_rows_are_refused(cli, row, best):
    line = "ein hund läuft weg ."
    assert scored(cli, [row.format(line)] * best, [line]).refused("hyp", "--nbest")


def test_metrics_can_be_chosen_and_long_lines_get_no_ter_unasked(cli):
    def given(line, *options):
        return list(scored(cli, [line], [line], options=options)["signatures"])

    assert given("a b c d") == ["bleu", "chrf", "ter"]
    assert given("a b c d", "--metrics", "chrF") == ["chrf"]
    assert given("a " * 101) == ["bleu", "chrf"]
    assert given("a " * 101, "--metrics", "bleu,ter") == ["bleu", "ter"]
    assert scored(cli, ["a"], ["a"], options=["--metrics", "cider"]).refused("bleu, chrf, ter")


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
