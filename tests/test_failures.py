"""Kills and full disks. KILLS=17 pytest -k killed tries each command harder."""

import contextlib
import json
import os
import random
import resource
import shutil
import subprocess
import sys
import time

import pytest
import torch
from conftest import TINY, make_scenes
from safetensors.torch import load_file

KILLS = int(os.environ.get("KILLS", "2"))


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failures")
    scenes = make_scenes(folder, train=200, val=8)
    config = scenes.save_config(folder / "config.yaml", TINY, {"train.updates": 16})
    variants = {"text": {"base": str(config), "model.encoder": "text"}, "graph": str(config)}
    (experiment := folder / "experiment.yaml").write_text(json.dumps({"variants": variants}))
    gmnmt = [sys.executable, "-m", "gmnmt"]
    return {
        "prepare": [*gmnmt, "prepare", config],
        "train": [*gmnmt, "train", config, "--run", "run"],
        "experiment": [*gmnmt, "experiment", experiment, "--run", "run"],
    }


def start(command, folder, **options):
    folder.mkdir(exist_ok=True)
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=folder, **pipes, **options)


def finish(command, folder):
    process = start(command, folder)
    _, messages = process.communicate()
    assert process.returncode == 0, messages


def written(folder):
    """How far a command has got: the files that it has made so far, and their sizes."""
    sizes = {}
    for root, _, names in os.walk(folder):
        for path in (f"{root}/{name}" for name in names):
            with contextlib.suppress(FileNotFoundError):
                sizes[path] = os.stat(path)[6:9]  # noqa: PTH116
    return sizes


def outcome(folder):
    patterns = ("*.jsonl", "*.f16", "text.json", "weights.safetensors", "*.hyp", "*.ref")
    paths = [p for pattern in patterns for p in folder.rglob(pattern) if p.name != "metrics.jsonl"]
    assert paths
    checkpoints = {
        str(p.relative_to(folder)): load_file(p) for p in folder.rglob("last.safetensors")
    }
    return {path.relative_to(folder): path.read_bytes() for path in paths}, checkpoints


@pytest.fixture(scope="module", params=["prepare", "train", "experiment"])
def unbroken(request, commands, tmp_path_factory):
    """The command, its outcome, and how many changes to its files could be seen."""
    folder, command = tmp_path_factory.mktemp("unbroken"), commands[request.param]
    process = start(command, folder)
    changes = watch(process, folder, float("inf"))
    assert process.wait() == 0, process.stderr.read()
    return command, outcome(folder), changes


def watch(process, folder, wanted):
    """Wait for this many changes on disk, so that a kill lands at or just after a write."""
    changes, before = 0, written(folder)
    while changes < wanted and process.poll() is None:
        time.sleep(0.002)
        now = written(folder)
        changes, before = changes + (now != before), now
    return changes


def assert_recovers(unbroken, folder):
    command, (files, checkpoints), _ = unbroken
    finish(command, folder)
    assert outcome(folder)[0] == files
    torch.testing.assert_close(outcome(folder)[1], checkpoints, atol=0, rtol=0)


def test_killed_at_random_moments(unbroken, tmp_path):
    command, _, changes = unbroken
    rng, kills, attempt = random.Random(1), 0, 0
    while kills < KILLS:
        folder, attempt = tmp_path / str(attempt), attempt + 1
        for _ in range(min(3, KILLS - kills)):
            process = start(command, folder)
            watch(process, folder, rng.randint(1, max(1, changes // 2)))
            kills += process.poll() is None
            process.kill()
            process.communicate()
        assert_recovers(unbroken, folder)


def test_a_full_disk(unbroken, tmp_path):
    # Writes past this size fail, as they would on a full disk: in the features, or in a checkpoint.
    limit = 8_000 if "prepare" in unbroken[0] else 60_000
    if "prepare" in unbroken[0]:
        finish([*unbroken[0], "vision.resolution=32"], tmp_path)
        shutil.rmtree(tmp_path / "data/features")
    process = start(
        unbroken[0],
        tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    _, messages = process.communicate()
    assert process.returncode == 2, messages
    assert "File too large" in messages
    assert "Traceback" not in messages
    assert_recovers(unbroken, tmp_path)
