import logging
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from gmnmt import hub
from gmnmt.cli import main
from gmnmt.config_files import load_config
from gmnmt.corpus.scenes import draw_scenes
from gmnmt.training.loop import train

ROOT = Path(__file__).parents[1]
SHARED = Path(__file__).parents[2] / "shared" / "data"
QUICK = {"train.tensorboard": False, "train.device": "cpu"}
TINY = {
    **{"model.size": 16, "model.feed_forward": 32, "model.decoder_layers": 1},
    **{"train.updates": 6, "train.validate_every": 2, "train.batch_tokens": 256},
    **{"search.beam": 1, "search.max_ratio": 1},
}


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs Multi30k and the other public data in ../shared/data")
    return SHARED


class Scenes(NamedTuple):
    folder: Path
    settings: dict
    data: Path

    def config(self, *changes):
        return load_config("demo", self.settings, QUICK, *changes)

    def train(self, run, *changes):
        train(self.config(*changes), run, self.data)
        return run

    def lines(self, name):
        return (self.folder / name).read_text().splitlines()

    def save_config(self, path, *changes):
        path.write_text(self.config(*changes).model_dump_json(exclude_unset=True))
        return path


def make_scenes(folder, **sizes):
    return Scenes(folder / "scenes", draw_scenes(folder / "scenes", sizes), folder / "data")


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return make_scenes(tmp_path_factory.mktemp("scenes"), train=400, val=20, test=60)


@pytest.fixture
def own_scenes(tmp_path):
    """A few scenes that a test may change."""
    return make_scenes(tmp_path, train=24, val=4)


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """A graph model that has learnt the scenes."""
    changes = {"train.updates": 150, "train.validate_every": 75}
    return scenes.train(tmp_path_factory.mktemp("trained"), changes)


class Result(NamedTuple):
    code: int
    out: str
    err: str

    def refused(self, *words):
        last = self.err.strip().rpartition("\n")[2]
        assert self.code == 2, self
        assert all(str(word) in last for word in words), last
        return True


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return Result(code, *capsys.readouterr())

    yield run
    log = logging.getLogger("gmnmt")
    log.handlers, log.propagate = [logging.NullHandler()], True
    log.setLevel(logging.NOTSET)


class Gmnmt:
    """What a user does at the command line. The run is in `run`, and its data in `data`."""

    def __init__(self, cli):
        self.cli = cli

    def train(self, config, *settings, images=None, run="run"):
        return self.cli(
            "train", config, *settings, *[f"data.images={images}"] * bool(images), "--run", run
        )

    def translate(self, run, path):
        return self.cli("translate", path, "--model", run)

    def score(self, run):
        return self.cli("score", f"{run}/val.hyp", f"{run}/val.ref")


class Make(Gmnmt):
    """The same through make, whose gmnmt command runs in this process: torch is slow to import."""

    def __init__(self, cli):
        super().__init__(cli)
        Path("scripts").symlink_to(ROOT / "scripts")
        Path("echo").mkdir()
        for name, first in (("gmnmt", ""), ("python", 'shift; set -- score "$@";')):
            Path("echo", name).write_text(f"#!/bin/sh\n{first} printf '%s\\0' \"$@\"")
            Path("echo", name).chmod(0o755)

    @staticmethod
    def command(*words, programs=Path(sys.executable).parent):
        """A call of make that installs nothing. As it stands, it starts the real programs."""
        return [
            "make",
            "-s",
            "-f",
            ROOT / "Makefile",
            "-o",
            ".venv/.ready",
            f"BIN={programs}",
            *words,
        ]

    def _run(self, *words):
        echoed = subprocess.check_output(self.command(*words, programs="echo"), text=True)
        return self.cli(*echoed.split("\0")[:-1])

    def train(self, config, *settings, images=None, run="run"):
        options = (f"SET={' '.join(settings)}", f"IMAGES={images or ''}", f"RUN={run}")
        return self._run("train", f"CONFIG={config}", *options)

    def translate(self, run, path):
        return self._run("translate", f"RUN={run}", f"INPUT={path}")

    def score(self, run):
        return self._run("bleu", f"RUN={run}", "SPLIT=val")


@pytest.fixture(params=[Make, Gmnmt], ids=["make", "gmnmt"])
def shell(request, cli):
    return request.param(cli)


@pytest.fixture
def make(cli):
    return Make(cli)


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """Tiny models must not push the user's own out of the cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hub, "cache_folder", tmp_path_factory.mktemp("cache").joinpath)
        yield
