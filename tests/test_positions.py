import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from PIL import Image

from gmnmt.runs.model import Model

TEXT = "The black cat sat on the couch and the brown dog slept on the rug."
EXAMPLE = ("positions", TEXT, "black@2", "brown@10", "--json")
needs_gensim = pytest.mark.skipif(not find_spec("gensim"), reason="needs the extra `positions`")


@needs_gensim
def test_the_known_similarities(cli):
    assert json.loads(cli(*EXAMPLE).out)["position"] == 0.7225201
    assert json.loads(cli(*EXAMPLE, "--tutorial").out)["position"] == 0.8600013


@needs_gensim
def test_a_file_and_another_process_give_the_same_and_another_seed_does_not(cli):
    Path("text").write_text(TEXT, "utf-8-sig")
    command = [sys.executable, "-m", "gmnmt", "positions", "text", "Black@2", "brown@10", "--json"]
    assert (
        subprocess.check_output(command, text=True)
        == cli(*EXAMPLE).out
        != cli(*EXAMPLE, "--seed", 2).out
    )


@needs_gensim
def test_a_text_of_more_bytes_than_a_file_name_has_is_still_text(cli):
    assert cli("positions", "чёрный кот спит " * 12, "кот@1", "спит@2").code == 0


def test_with_a_model_it_is_what_the_encoder_gets(trained, cli):
    model = Model.load(trained)
    ids = torch.tensor([token.id for token in model.tokenizer.encode("circle square")])
    first, second = model.network._embed(ids, model.network.source_embedding, torch.tensor([1, 6]))
    found = json.loads(cli("positions", "circle@1", "square@6", "--model", trained, "--json").out)
    assert found["encoded"] == pytest.approx(
        torch.cosine_similarity(first, second, 0).item(), abs=1e-5
    )


@needs_gensim
def test_plot(cli):
    assert cli(*EXAMPLE, "--plot", "plot.png").code == 0
    assert len(Image.open("plot.png").getcolors(10**6)) > 100


def test_without_gensim_the_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim.models", None)
    assert cli(*EXAMPLE).refused("gensim", '".[positions]"')


def test_faults_are_named(cli):
    assert cli("positions", TEXT, "black@2", "purple@3").refused("'purple' is not in the text")
    assert cli("positions", TEXT, "black", "brown@3").refused("WORD@POSITION")
    assert cli("positions", "missing.txt", "a@1", "b@2").refused("missing.txt")
