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


def test_pairs_known_by_heart(tmp_path):
    files = {"source": tmp_path / "source", "target": tmp_path / "target"}
    for path, lines in zip(files.values(), (PAIRS, PAIRS.values()), strict=True):
        write_lines(path, [*lines] * 2)
    settings = {"data.files": {"train": files, "val": files}, "data.target": "ja"}
    short = {"train.updates": 100, "train.warmup": 10, "model.dropout": 0}
    history = train(
        load_config("demo", QUICK, settings, short), tmp_path / "run", tmp_path / "data"
    )
    translator = Translator.load(tmp_path / "run")
    assert translator.translate([*PAIRS]) == [*PAIRS.values()]
    assert history[-1]["bleu"] == 100
    # The paragraph was cut into its sentences for training as it is for translating.
    assert RunFolder(tmp_path / "run").record().data["coverage"]["train"]["sentences"] == 22
    assert translator.translate(["Birds sing."]) == ["鳥が歌う。"]
