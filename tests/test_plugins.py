"""The tutorials' code, as a package outside the repository."""

import csv
import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from conftest import ROOT, TINY

from gmnmt import InputError, Translator
from gmnmt.batch import collate
from gmnmt.inference.engine import Engine
from gmnmt.inference.held_out import open_split
from gmnmt.runs.model import Model

FUSION = "mypackage.fusion:MyFusion"
SENTENCE = "A circle is above a square."


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


[TUTORIAL], (READER, LETTERS) = blocks("new-fusion.md"), blocks("extending.md")


def forget():
    for name in [name for name in sys.modules if name.startswith("mypackage")]:
        del sys.modules[name]
    importlib.invalidate_caches()


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a module of the user's package, as if each command were a new process."""
    (package := tmp_path / "site/mypackage").mkdir(parents=True)
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delenv("GMNMT_PLUGINS", raising=False)

    def write_module(name, code):
        (package / f"{name}.py").write_text(code)
        forget()

    for name, code in (("__init__", ""), ("fusion", TUTORIAL)):
        write_module(name, code)
    yield write_module
    forget()


@pytest.fixture
def tiny(own_scenes, tmp_path):
    return own_scenes.save_config(tmp_path / "tiny.yaml", TINY)


def test_the_tutorial_installs_and_serves_every_command(scenes, cli, tmp_path, monkeypatch):
    assert len(TUTORIAL.splitlines()) < 25
    (tmp_path / "mine/mypackage").mkdir(parents=True)
    Path("mine/mypackage/fusion.py").write_text(TUTORIAL)
    Path("mine/pyproject.toml").write_text(*blocks("new-fusion.md", "toml"))
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-build-isolation",
        "--target",
        "site",
        "./mine",
    ]
    subprocess.run(pip, check=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.delenv("GMNMT_PLUGINS", raising=False)
    forget()

    config = scenes.save_config(tmp_path / "own.yaml", {"train.updates": 80})
    own = (f"model.encoder={FUSION}", "model.options.tau=0.5", "--data-dir", scenes.data)
    assert cli("train", config, *own, "--run", "run").code == 0
    assert json.loads(Path("run/model.json").read_text())["model"]["options"] == {
        "tau": 0.5,
        "penalty": 0,
    }
    forget()
    assert cli("translate", "--model", "run").refused(FUSION, "GMNMT_PLUGINS=mypackage")
    assert "mypackage" not in sys.modules

    monkeypatch.setenv("GMNMT_PLUGINS", "other,mypackage")
    assert cli("export", "run", "--output", "copy").code == 0
    photo = scenes.folder / "images/val-0.png"
    translator = Translator.load("copy")
    assert all("über" in text for text in translator.translate([SENTENCE] * 2, [photo, None]))
    assert translator.engine.model.network.encoder.tau == 0.5
    report = json.loads(cli("probe", "--model", "run", "--shuffles", 1, "--json").out)
    assert (report["awareness"]["gain"] > 0, len(report["gates"]["by_layer"])) == (True, 1)
    assert cli("inspect", SENTENCE, "--image", photo, "--model", "copy").code == 0
    assert "Gate strength" in Path("inspect.html").read_text()

    sys.path.remove(str(tmp_path / "site"))
    forget()
    assert cli("translate", "--model", "run").refused(FUSION, "installed")


@pytest.mark.parametrize("allowed", ["", "my", "mypackage2"])
def test_only_a_package_that_is_listed_is_allowed(write, cli, tiny, monkeypatch, allowed):
    cli("train", tiny, f"model.encoder={FUSION}", "--run", "run")
    monkeypatch.setenv("GMNMT_PLUGINS", allowed)
    with pytest.raises(InputError, match="GMNMT_PLUGINS=mypackage"):
        Translator.load("run")
    assert cli("train", tiny, "train.start_from=run").refused("GMNMT_PLUGINS")


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("text.json", '"kind": "lossless"', '"kind": "mypackage.trap:X"'),
        ("run.json", '"reader": null', '"reader": "mypackage.trap:X"'),
        ("run.json", '"encoder": "graph"', '"encoder": "mypackage.trap:X"'),
        ("run.json", '"tokenizer": "auto"', '"tokenizer": "mypackage.trap:X"'),
    ],
)
def test_no_other_file_of_a_run_can_name_code(write, cli, tiny, file, old, new):
    write("trap", "open('sprung', 'w')")
    cli("train", tiny, "--run", "run")
    content = Path("run", file).read_text()
    assert old in content
    Path("run", file).write_text(content.replace(old, new))
    for more in ([], ["--set", "data.files={}"]):
        cli("translate", "--model", "run", "--split", "val", *more)
    cli("train", tiny, "--run", "run")
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ([f"model.encoder={FUSION}", "model.options.tua=1"], "did you mean model.options.tau"),
        ([f"model.encoder={FUSION}", "model.options.tau=hot"], "model.options.tau: input should"),
        (["model.options.tau=1"], "the encoder takes none"),
        (["model.encoder=mypackage.fusion:Other"], "no subclass of Module called Other"),
        (["model.encoder=os:system"], "no subclass of Module called system"),
        (["model.encoder=mypackage.fusoin:MyFusion"], "is its package installed"),
    ],
)
def test_faults_are_named_before_any_work(write, cli, tiny, settings, words):
    assert cli("train", tiny, *settings, "--run", "run").refused(words)
    assert not Path("run").exists()


ATTENDING = """
from typing import TYPE_CHECKING
import torch
from torch import nn
from gmnmt.models.graph_encoder import Memory
if TYPE_CHECKING:
    from gmnmt.config import ModelConfig

class Mine(nn.Module):
    view = "boxes"
    def __init__(self, config: ModelConfig, size, heads: int = 1, act=nn.GELU, masked: bool = True):
        super().__init__()
        self.embed, self.masked = nn.Linear(size, config.size), masked
        self.layer = nn.TransformerEncoderLayer(config.size, heads, 8, batch_first=True)
        self.gate = nn.MultiheadAttention(config.size, heads, batch_first=True)
    def forward(self, words, batch):
        mask, words = ~batch.node_mask, words if self.masked else words + words.mean(1, True)
        nodes = self.layer(self.embed(batch.nodes), src_key_padding_mask=mask)
        return Memory(words + self.gate(words, nodes, nodes, mask)[0], batch.source.mask)
"""


def test_stock_attention_works_without_a_photo_and_a_forgotten_mask_is_named(
    write, cli, tiny, monkeypatch
):
    write("mine", ATTENDING)
    monkeypatch.setenv("GMNMT_PLUGINS", "mypackage")
    command = ("train", tiny, "model.encoder=mypackage.mine:Mine", "train.photo_dropout=0.5")
    assert cli(*command, "model.options.heads=2", "--run", "run").code == 0
    assert cli("translate", "scenes/val.en", "--model", "run").out.count("\n") == 4
    assert cli("inspect", "--split", "val", "--model", "run").code == 0
    assert cli(*command, "model.options.masked=false").refused("in a batch than alone")
    assert cli(*command, "model.options.act=relu").refused("model.options.act")
    assert cli(*command[:3], "data.images=null").refused("model.encoder has no effect")


def test_a_model_that_gives_nan_drops_no_line_in_silence(trained):
    translator = Translator(Engine(model := Model.load(trained)))
    model.network.encoder.norm.weight.fill_(torch.nan)
    with pytest.raises(InputError, match=f"NaN for '{SENTENCE}'"):
        translator.translate([SENTENCE])


def test_returning_something_else_is_explained(write, cli, tiny):
    write("fusion", re.sub("return Memory.*", "return text", TUTORIAL))
    assert cli("train", tiny, f"model.encoder={FUSION}").refused("must return Memory(")


def test_its_own_loss_term_is_trained(write, cli, tiny, monkeypatch):
    monkeypatch.setenv("GMNMT_PLUGINS", "mypackage")

    def term(penalty, run):
        settings = (f"model.encoder={FUSION}", f"model.options.penalty={penalty}", "train.warmup=0")
        cli("train", tiny, *settings, "train.updates=20", "train.validate_every=20", "--run", run)
        model = Model.load(Path(run))
        model.network.encoder.penalty = 1
        return model.network.encode(collate(open_split(model, Path(run), "val"))).loss

    assert 1.3 * term(100, "with") < term(0, "without")


def test_buffers_are_validated_stored_and_resumed(write, cli, tiny, monkeypatch):
    code = TUTORIAL.replace(
        "self.tau, self", "self.norm = nn.BatchNorm1d(1)\n        self.tau, self"
    )
    write("fusion", code.replace("(batch.nodes)", "(self.norm(batch.nodes))"))
    monkeypatch.setenv("GMNMT_PLUGINS", "mypackage")
    settings = (f"model.encoder={FUSION}", "train.validate_every=3", "train.average=2")
    assert cli("train", tiny, *settings, "--run", "run").code == 0
    assert cli("export", "run", "--half", "--output", "copy").code == 0
    norm = Translator.load("copy").engine.model.network.encoder.norm
    assert norm.num_batches_tracked in (3, 6)
    assert not torch.equal(norm.running_mean, torch.zeros(1))


def test_an_experiments_workers_run_it_and_notice_an_edit(write, cli, tiny):
    variants = {"mine": {"base": "tiny", "model.encoder": FUSION, "model.options.tau": 2}}
    Path("plan.yaml").write_text(json.dumps({"variants": variants}))
    assert cli("experiment", "plan.yaml").code == 0
    with open("runs/plan/results.csv") as file:
        assert [row["model"] for row in csv.DictReader(file)] == ["mine"]
    write("fusion", TUTORIAL.replace("2 * self.gate", "3 * self.gate"))
    assert cli("experiment", "plan.yaml").refused("runs/plan/mine/seed1", "edited")


@pytest.mark.parametrize(
    ("old", "new", "noticed"),
    [
        ("class MyFusion", "# A comment.\nUNUSED = 1\n\n\nclass MyFusion", False),
        ("2 * self.gate(", "2.0 * self.gate(0 + ", False),
        ("(batch.nodes)", "(nn.functional.dropout(batch.nodes, 0.5, self.training))", True),
        ("text * scale", "text * (scale if self.training else 1)", True),
        ("self.penalty *", "(self.penalty + 0.1) *", True),
        ("text * scale", "text * scale.detach()", True),
    ],
    ids=["comment", "same result", "in training", "in translating", "loss", "gradient"],
)
def test_an_edit_is_noticed_if_it_changes_results(write, cli, tiny, old, new, noticed):
    command = ("train", tiny, f"model.encoder={FUSION}", "--run", "run")
    assert cli(*command).code == 0
    weights = Path("run/weights.safetensors").read_bytes()
    write("fusion", TUTORIAL.replace(old, new))
    result = cli(*command)
    assert result.refused("edited") if noticed else result.code == 0
    assert Path("run/weights.safetensors").read_bytes() == weights


def test_the_first_releases_tutorial_still_runs(write, cli, tiny):
    write("first", (ROOT / "tests/stored/scaled_photo.txt").read_text())
    assert cli("train", tiny, "model.encoder=mypackage.first:ScaledPhoto").code == 0


def test_a_corpus_and_a_tokenizer_are_a_file_each(write, cli, own_scenes, monkeypatch):
    write("corpus", READER)
    write("letters", LETTERS)
    for split in ("train", "val"):
        columns = (own_scenes.lines(f"{split}.{suffix}") for suffix in ("photos", "en", "de"))
        Path(f"{split}.txt").write_text("\n".join(map(" | ".join, zip(*columns, strict=True))))
    command = (
        *("train", "demo", *(f"{key}={value}" for key, value in TINY.items()), "data.source=tr"),
        *("data.reader=mypackage.corpus:read", "text.tokenizer=mypackage.letters:Letters"),
        "data.images=scenes/images",
    )
    for fault in (("len(source),", "99,"), ("1, 1)", "64, 64)")):
        write("corpus", READER.replace(*fault))
        assert cli(*command, "--run", "run").refused("item 1, has a phrase outside")
    write("corpus", READER)
    write("__init__", "from mypackage.letters import Letters")
    command = (*command, "text.tokenizer=mypackage:Letters")
    assert "24 with boxes" in cli(*command, "--run", "run").err
    assert cli("translate", "--model", "run", "--split", "val").refused("GMNMT_PLUGINS")
    monkeypatch.setenv("GMNMT_PLUGINS", "mypackage")
    assert cli("translate", "--model", "run", "--split", "val").out.count("\n") == 4
    [found] = Translator.load("run").details(["A circle."])
    assert len(found.graph.tokens) == len("A circle.") + 1

    write("letters", LETTERS.replace("enumerate(text)", "enumerate(text.lower())"))
    assert cli(*command, "--run", "run").refused("other code prepared")
    assert "Preparing" not in cli(*command, "--run", "new").err
    assert len(list(Path("data/prepared").glob("*/"))) == 2
