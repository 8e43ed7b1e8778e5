"""Loading by name, from a stand-in hub, with every other host blocked."""

import json
import logging
import socket
import sys

import huggingface_hub
import pytest
import torch
from stand_in_hub import StandInHub
from vision_models import edit_config, extractor, save_model

from gmnmt import InputError, hub
from gmnmt.config import VisionConfig
from gmnmt.corpus.prepare import prepare
from gmnmt.files import digest, write_json
from gmnmt.runs.built_in import SMALL
from gmnmt.vision.extractor import made_by, same_features

OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture
def server(tmp_path, monkeypatch):
    server, settings = StandInHub(tmp_path / "hub"), huggingface_hub.constants
    # What HF_ENDPOINT and HF_HUB_CACHE set when the library is imported.
    template = settings.HUGGINGFACE_CO_URL_TEMPLATE.replace(settings.ENDPOINT, server.url)
    monkeypatch.setattr(settings, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(settings, "ENDPOINT", server.url)
    monkeypatch.setattr(settings, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(settings, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("no_proxy", "*")
    huggingface_hub.close_session()  # The guard would miss a connection that is already open.
    with server.alone():
        yield server
    huggingface_hub.close_session()
    assert server.blocked == []


def publish(server, commit, name="our/model", **options):
    save_model(folder := server.root / name / commit, seed=ord(commit[0]), **options)
    return folder


def maker(name):
    return made_by(VisionConfig(extractor=name))


def test_the_guard_blocks_even_another_port(server):
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(OSError, match="blocks"):
        socket.create_connection(other.getsockname())
    assert server.blocked.pop() == "127.0.0.1"


@pytest.mark.parametrize("shard", ["1GB", "20KB"])
def test_only_needed_files_are_fetched_and_then_nothing(server, shard):
    folder = publish(server, OLD, max_shard_size=shard)
    edit_config(folder, attn_implementation="someone/kernel")
    needed = {path.name for path in folder.iterdir()}
    for name in ("pytorch_model.bin", "own.py", "tokenizer.json"):
        (folder / name).write_text("unused")
    extractor("our/model")
    assert {path.rpartition("/")[2] for path in server.asked} == {*needed, OLD}
    assert not any("torch" in agent for agent in server.agents)
    server.asked.clear()
    for name in ("our/model", "our/model@main", hub.pinned("our/model")):
        extractor(name)
    assert server.asked == []


def test_pickled_weights_are_neither_fetched_nor_sent_for_conversion(server):
    folder = publish(server, OLD)
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"cannot load the vision model our/model .*safetensors"):
        extractor("our/model")
    assert {path.rpartition("/")[2] for path in server.asked} == {"config.json", OLD}


def test_a_download_that_was_cut_short_is_finished(server, tmp_path):
    publish(server, OLD, max_shard_size="20KB")
    extractor("our/model")
    min((tmp_path / "cache").rglob("model-*.safetensors")).unlink()
    extractor("our/model")


def test_a_bar_is_shown_only_with_our_messages(server, capsys, caplog):
    publish(server, OLD), publish(server, NEW), capsys.readouterr()
    extractor(f"our/model@{OLD}")
    assert capsys.readouterr().err == ""
    with caplog.at_level(logging.INFO, "gmnmt"):
        extractor(f"our/model@{NEW}")
    assert "Downloading our/model/model.safetensors" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["our/absent", "no-such-folder"])
def test_the_caller_gives_the_advice(server, name):
    with pytest.raises(InputError, match=f"^cannot load the translator {name} .*: use small$"):
        hub.Pretrained(name, "translator", "extra", "use small").config(["t5"])


def test_pinning_our_defaults_needs_no_library(server, tmp_path, monkeypatch):
    for library in ("transformers", "huggingface_hub"):
        monkeypatch.setitem(sys.modules, library, None)
    for name in (VisionConfig().extractor, VisionConfig().detector):
        assert hub.pinned(name) == f"{name}@{hub.PINS[name]}"
    for name in ("pixels", str(tmp_path), f"our/model@{OLD}"):
        assert hub.pinned(name) == name
    shipped = json.loads((SMALL / "model.json").read_text())["features_from"]
    name = shipped["extractor"]
    assert maker(name) == maker(hub.pinned(name)) == shipped
    assert not same_features(maker(f"{name}@{OLD}"), shipped)


def test_a_name_stays_at_its_commit_when_the_hub_moves_on(server):
    publish(server, OLD)
    assert hub.pinned("our/model") == f"our/model@{OLD}"
    publish(server, NEW)
    old, new = maker(f"our/model@{OLD}"), maker(f"our/model@{NEW}")
    assert maker("our/model") == old
    assert not same_features(old, new)
    unpinned = {**old, "extractor": "our/model"}
    assert same_features(unpinned, old)
    assert not same_features(unpinned, {**old, "layer": 1})


@pytest.mark.parametrize("is_default", [False, True])
def test_each_revision_has_its_own_features_also_in_stores_of_version_0_1(
    server, own_scenes, monkeypatch, is_default
):
    def store(name):
        changes = {"vision.extractor": name, "vision.resolution": 32}
        return prepare(own_scenes.config(changes), own_scenes.data).store

    def rows(store):
        return torch.tensor(store[min(store._spans)])

    if is_default:
        monkeypatch.setitem(hub.PINS, "our/model", OLD)
    publish(server, OLD)
    first = store("our/model")
    publish(server, NEW)
    assert store(f"our/model@{OLD}").folder == first.folder
    expected, header = rows(first), json.loads((first.folder / "store.json").read_text())

    header["made_by"]["extractor"] = "our/model"
    write_json(first.folder / "store.json", header)
    earlier = first.folder.rename(first.folder.with_name(digest(header["made_by"])))
    assert store("our/model").folder == earlier
    assert not torch.equal(rows(store(f"our/model@{NEW}")), expected)

    write_json(earlier / "store.json", {**header, "revision": NEW})
    assert store("our/model").folder != earlier
