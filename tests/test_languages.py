"""A model that knows a pair by heart writes it letter for letter, in any script."""

from conftest import QUICK

from gmnmt import Translator
from gmnmt.config_files import load_config
from gmnmt.files import write_lines
from gmnmt.runs.folder import RunFolder
from gmnmt.training.loop import train

PAIRS = {
    "In Istanbul.": "İstanbul'da",
    "A man reads.": "ผู้ชายอ่านหนังสือ",
    "I want it.": "آن را می\u200cخواهم",
    "And or.": "« et/ou »",
    "The price.": "4,99 € um 10:30",
    "A white dog is running very quickly along the long and sandy beach today.": "犬が走る。",
    "Quote.": "„Wir sind’s“, sagt McKay … (iPhone)",
    "A runner.": "Běžec s číslem 23.",
    "Hi.": "Bonjour à toutes et à tous, et soyez les bienvenus chez nous ce soir !",
    "Cats sleep. Birds sing.": "猫が寝る。鳥が歌う。",
}


def by_heart(pairs, folder):
    files = {"source": folder / "source", "target": folder / "target"}
    for path, lines in zip(files.values(), (pairs, pairs.values()), strict=True):
        write_lines(path, [*lines] * 2)
    settings = {"data.files": {"train": files, "val": files}, "data.target": "ja"}
    short = {"train.updates": 100, "train.warmup": 10, "model.dropout": 0}
    history = train(load_config("demo", QUICK, settings, short), folder / "run", folder / "data")
    translator = Translator.load(folder / "run")
    assert translator.translate([*pairs]) == [*pairs.values()]
    assert history[-1]["bleu"] == 100
    return translator, RunFolder(folder / "run").record().data["coverage"]["train"]["sentences"]


def test_a_paragraph_is_cut_for_training_as_it_is_for_translating(tmp_path):
    translator, sentences = by_heart(PAIRS, tmp_path)
    assert (sentences, translator.translate(["Birds sing."])) == (22, ["鳥が歌う。"])


def test_lines_stay_whole_where_the_corpus_cannot_be_cut_alike(tmp_path):
    translator, sentences = by_heart({**PAIRS, "A cat. A bird.": "Katze und Vogel."}, tmp_path)
    [longer] = translator.details(["A cat. A bird. A runner."])
    assert (sentences, len(longer.sentences)) == (22, 3)
