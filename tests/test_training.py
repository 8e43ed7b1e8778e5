import json
import os
import subprocess
import sys

import pytest
import torch
from conftest import TINY
from safetensors.torch import load_file

from gmnmt import Translator, hardware
from gmnmt.batch import collate
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.prepare import prepare
from gmnmt.errors import InputError
from gmnmt.files import locked
from gmnmt.runs.checkpoint import Checkpoint
from gmnmt.runs.model import export_model
from gmnmt.runs.weights import mean_weights
from gmnmt.training.ranks import Ranks
from gmnmt.training.start import new_model
from gmnmt.training.stepper import Stepper

NOISY = {
    **{"train.consistency": 1, "train.token_dropout": 0.1, "train.average": 2},
    **{"train.hide.others": 0.2, "model.dropout": 0.2, "train.spelling_rate": 0.004},
}


def last(run):
    return load_file(run / "last.safetensors")


def assert_same(run, other):
    torch.testing.assert_close(last(run), last(other), atol=0, rtol=0)
    assert (run / "weights.safetensors").read_bytes() == (
        other / "weights.safetensors"
    ).read_bytes()


def fail_at(monkeypatch, step, fault):
    update = Stepper.update

    def failing(self, n):
        # The trial on eight sentences is no part of the run.
        return fault(self) if n == step and len(self.dataset) > 8 else update(self, n)

    monkeypatch.setattr(Stepper, "update", failing)


def test_the_seed_decides_the_weights(scenes, tmp_path):
    first, again, other = (
        scenes.train(tmp_path / str(n), TINY, {"seed": seed}) for n, seed in enumerate((1, 1, 2))
    )
    assert_same(first, again)
    assert not torch.equal(*(last(run)["0/source_embedding"] for run in (first, other)))


@pytest.mark.parametrize(
    "recipe",
    [NOISY, {**NOISY, "train.batch_tokens": 1024}, {"train.pack": False, "train.muon_rate": 0}],
)
def test_resuming_is_exact(scenes, tmp_path, monkeypatch, recipe):
    unbroken = scenes.train(tmp_path / "unbroken", TINY, recipe)

    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        fail_at(patch, 4, interrupt)
        scenes.train(tmp_path / "run", TINY, recipe)
    assert Checkpoint.load(tmp_path / "run/last.safetensors").step == 2
    assert_same(scenes.train(tmp_path / "run", TINY, recipe), unbroken)


def test_a_nan_loss_stops_and_keeps_the_checkpoint(scenes, tmp_path, monkeypatch):
    fail_at(monkeypatch, 4, lambda _: (torch.tensor(torch.nan), 1))
    with pytest.raises(InputError, match="NaN at update 4, and the checkpoint of update 2 stays"):
        scenes.train(tmp_path / "run", TINY)
    assert Checkpoint.load(tmp_path / "run/last.safetensors").step == 2


def test_a_folder_with_other_contents_is_refused(own_scenes, tmp_path):
    run = own_scenes.train(tmp_path / "run", TINY)
    before = {path: path.read_bytes() for path in run.glob("[!.]*")}
    with pytest.raises(InputError, match=r"model\.dropout = 0\.05, not 0\.2"):
        own_scenes.train(run, TINY, {"model.dropout": 0.2})
    with locked(run / ".lock", wait=False), pytest.raises(InputError, match="in use"):
        own_scenes.train(run, TINY)
    with pytest.raises(InputError, match="other files"):
        own_scenes.train(own_scenes.folder, TINY)
    (run / "last.safetensors").rename(tmp_path / "aside")
    with pytest.raises(InputError, match="to resume from"):
        own_scenes.train(run, TINY)
    (tmp_path / "aside").rename(run / "last.safetensors")
    (own_scenes.folder / "val.de").write_text("Anders.\n" * 4)
    with pytest.raises(InputError, match="other text"):
        own_scenes.train(run, TINY)
    assert before == {path: path.read_bytes() for path in run.glob("[!.]*")}


def test_early_stopping(scenes, tmp_path):
    frozen = {"train.rate": 0, "train.muon_rate": 0, "train.updates": 50, "train.patience": 2}
    run = scenes.train(tmp_path / "run", TINY, frozen)
    assert Checkpoint.load(run / "last.safetensors").step == 6


def test_the_saved_model_is_the_average_of_the_last_checkpoints(scenes, tmp_path):
    run = scenes.train(tmp_path / "run", TINY, {"train.average": 3, "train.rate": 1e-5})
    snapshots = Checkpoint.load(run / "last.safetensors").snapshots
    assert len(snapshots) == 3
    torch.testing.assert_close(load_file(run / "weights.safetensors"), mean_weights(snapshots))


def test_a_run_records_itself(scenes, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = scenes.train(tmp_path / "run", TINY, {"train.tensorboard": True})
    record = json.loads((run / "run.json").read_text())
    assert record["config"]["train"]["updates"] == 6
    assert record["versions"]["torch"].partition("+")[0] == torch.__version__.partition("+")[0]
    assert record["data"]["coverage"]["train"]["with_photo"] == 400
    assert "train.jsonl" in record["data"]["hashes"]
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    events = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("loss")
    assert [event.step for event in events] == [row["step"] for row in rows] == [2, 4, 6]


def test_fine_tuning_starts_from_the_models_weights_and_subwords(trained, own_scenes, tmp_path):
    changes = {"train.start_from": trained, "train.updates": 2, "data.images": None}
    run = own_scenes.train(tmp_path / "run", changes)
    assert (run / "text.json").read_bytes() == (trained / "text.json").read_bytes()
    [text] = Translator.load(run).translate(["A circle is above a square."])
    assert "Kreis ist über einem" in text
    export_model([run], tmp_path / "other")
    with pytest.raises(InputError, match="started from other weights"):
        own_scenes.train(run, changes, {"train.start_from": tmp_path / "other"})


def test_extra_pairs_join_the_training_split_and_leave_the_subwords(own_scenes, tmp_path):
    files = {"source": tmp_path / "more.en", "target": tmp_path / "more.de"}
    files["source"].write_text("A circle, zzz zzz.\n" * 50)
    files["target"].write_text("Ein Kreis.\n" * 50)
    plain, more = (
        prepare(own_scenes.config({"data.extra": extra}), own_scenes.data)
        for extra in ([], [files, files])
    )
    assert more.tokenizer == plain.tokenizer
    assert more.coverage.keys() == plain.coverage.keys()
    texts = [[row.graph.text for row in own.rows("train")] for own in (plain, more)]
    assert texts[1] == [*texts[0], *["A circle, zzz zzz."] * 100]
    assert more.tokenizer.decode(more.rows("train")[-1].target) == "Ein Kreis."
    files["target"].write_text("Ein Kreis.\n")
    with pytest.raises(InputError, match=r"more\.en.*50"):
        prepare(own_scenes.config({"data.extra": [files]}), own_scenes.data)


def test_two_ranks_equal_one_and_resume(scenes, tmp_path):
    exact = {**TINY, **NOISY, "train.precision": "fp32", "train.photo_dropout": 0.9}
    one = scenes.train(tmp_path / "one", exact, {"train.accumulate": 2})
    # The real command, but its first attempt dies after the first checkpoint.
    (script := tmp_path / "crash_once.py").write_text(
        "import os, pathlib, sys\n"
        "from gmnmt.cli import main\n"
        "from gmnmt.training.stepper import Stepper\n"
        "if os.environ['CRASH']:\n"
        "    update = Stepper.update\n"
        "    Stepper.update = lambda self, n: os._exit(1) if n == 4 else update(self, n)\n"
        "code = main()\n"
        "threads = [path.read_text() for path in pathlib.Path('/proc/self/task').glob('*/comm')]\n"
        "assert not any('gloo' in name for name in threads), threads\n"
        "sys.exit(code)\n"
    )
    command = [
        *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"),
        *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
        *(script, "--", "train", scenes.save_config(tmp_path / "config.yaml", exact)),
        *("--run", tmp_path / "two", "--data-dir", scenes.data),
    ]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    assert subprocess.run(
        command, env={**environment, "CRASH": "1"}, capture_output=True
    ).returncode
    assert Checkpoint.load(tmp_path / "two/last.safetensors").step == 2
    subprocess.run(command, env={**environment, "CRASH": ""}, check=True)
    weights = [
        Checkpoint.load(tmp_path / f"{n}/last.safetensors").snapshots for n in ("two", one.name)
    ]
    # Adam turns rounding noise in the keys' biases, which have no gradient, into whole steps.
    matrices = [{name: w for name, w in own[-1].items() if w.ndim == 2} for own in weights]
    torch.testing.assert_close(*matrices, atol=1e-5, rtol=0)


def stepper_of(scenes, *changes):
    config = scenes.config(TINY, *changes)
    prepared = prepare(config, scenes.data)
    dataset = Dataset(prepared, "train", config)
    return Stepper(new_model(config, prepared), dataset, config, torch.device("cpu"), Ranks())


QUIET = {"model.dropout": 0, "train.photo_dropout": 0, "train.precision": "fp32"}


@pytest.mark.parametrize("tokens", [256, 1024], ids=["one core", "split among cores"])
def test_accumulating_two_batches_gives_the_gradient_of_their_union(scenes, monkeypatch, tokens):
    stepper = stepper_of(scenes, QUIET, {"train.accumulate": 2, "train.batch_tokens": tokens})
    dataset, rows = stepper.dataset, [*stepper.plan[0][0], *stepper.plan[1][0]]
    union = collate([dataset[row] for row in rows], [dataset.target(row) for row in rows])
    embedding, seen = stepper.network.source_embedding, []
    [expected] = torch.autograd.grad(stepper.objective(union) / len(union.gold), embedding)
    monkeypatch.setattr(stepper.optimizer, "step", lambda _: seen.append(embedding.grad.clone()))
    stepper.update(1)
    torch.testing.assert_close(seen[0], expected)


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_precision_follows_the_processor(monkeypatch, native, dtype):
    monkeypatch.setattr(hardware, "cpu_has", lambda _: native)
    assert hardware.choose_dtype("auto", torch.device("cpu")) == dtype
