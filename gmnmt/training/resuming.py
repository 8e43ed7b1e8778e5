"""Whether a run may go on: with the same data, and with code that computes what it did then.

A changed hash of the code is only the reason to look. What decides is whether results have changed,
so that an edit is noticed, and an upgrade or a new comment costs no finished run.
"""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gmnmt.config import Config
from gmnmt.config_files import load_config
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.prepare import prepare
from gmnmt.corpus.prepared import Prepared
from gmnmt.files import file_digest
from gmnmt.runs.checkpoint import Checkpoint
from gmnmt.runs.folder import RATES, RunFolder
from gmnmt.runs.model import WEIGHTS, Model, build_network
from gmnmt.runs.record import Record, data_entry, versions
from gmnmt.runs.weights import mean_weights
from gmnmt.text.kinds import load_tokenizer
from gmnmt.training.ranks import Ranks
from gmnmt.training.start import start_folder
from gmnmt.training.stepper import Stepper
from gmnmt.training.validation import Validator

_TRIAL_SENTENCES, _TRIAL_UPDATES = 8, 3
# In nats a token: more than another processor or number of threads makes of it.
_TRIAL_TOLERANCE, _VALIDATION_TOLERANCE = 2e-4, 1e-3
_TRIAL = {
    **{"train.fast": False, "train.precision": "fp32", "train.pack": False, "train.accumulate": 1},
    **{"train.warmup": 0, "train.rate": 1e-3, "train.batch_tokens": 256},
    **{"train.epochs": None, "train.updates": 100},
}

log = logging.getLogger(__name__)


def data_for(run: RunFolder, config: Config, start: Model | None, data_folder: Path) -> Prepared:
    """The data for a new run, or that with which an old one may go on."""
    record = run.record() if run.has_work else None
    if not (record and record.upgraded):
        prepared = prepare(config, data_folder, start.tokenizer if start else None, extend=True)
        if record and prepared.digest != record.data["digest"]:
            raise run.refusal(
                "a run on other text, photos or features, or on data that other code prepared"
            )
        return prepared
    own = record.prepared(config.plugins)
    tokenizer = own.codec if own else load_tokenizer(run.path, config.plugins)
    today = prepare(config, data_folder, tokenizer)
    if not _same_inputs(run, record, today):
        raise run.refusal("a run on other text, photos or features")
    if own and own.digest != today.digest:
        log.info("%s began before an upgrade, and keeps its data as it was prepared then", run.path)
    return own or today


def _same_inputs(run: RunFolder, record: Record, today: Prepared) -> bool:
    if today.digest == record.data["digest"] or bool(today.store) != bool(record.data["features"]):
        return today.digest == record.data["digest"]
    if "inputs" in record.data:
        return bool(record.data["inputs"] == today.manifest.get("inputs"))
    # Version 1 kept no hash of its inputs, so what it kept of them has to do.
    return record.data["coverage"].keys() == today.coverage.keys() and all(
        record.data["coverage"][split]["with_photo"] == today.coverage[split]["with_photo"]
        and run.references(split) in (None, [row.references[0] for row in today.rows(split)])
        for split in today.held_out
    )


def _trial(model: Model, dataset: Dataset, config: Config) -> list[float]:
    """Losses of a few updates from the seed's weights, which any change to training moves."""
    config, spec, tokenizer = load_config(config, _TRIAL), model.spec, model.tokenizer
    with_photos_first = np.argsort([not photo for photo in dataset.photo_ids], kind="stable")
    sample = dataset.select(with_photos_first[:_TRIAL_SENTENCES].tolist())
    torch.manual_seed(config.seed)
    fresh = Model(spec, tokenizer, build_network(spec, tokenizer))
    stepper = Stepper(fresh, sample, config, torch.device("cpu"), Ranks())
    return [float(stepper.update(step)[0]) for step in range(1, _TRIAL_UPDATES + 1)]


def record_for(
    run: RunFolder,
    state: Checkpoint,
    model: Model,
    dataset: Dataset,
    validator: Validator,
    prepared: Prepared,
    processes: int,
) -> Record:
    """A new run's record, or an old one's if the run may go on."""
    config, start = dataset.config, start_folder(dataset.config)
    started_from, now = start and file_digest(start / WEIGHTS), versions(config)
    if not state.step:
        notes = {"processes": processes, "started_from": started_from, "versions": now}
        return Record(
            config, data_entry(prepared), {**notes, "trial": _trial(model, dataset, config)}
        )
    old = run.record()
    if old.notes["processes"] != processes:
        raise run.refusal(f"a run of {old.notes['processes']} process(es), not {processes}")
    if old.notes["started_from"] != started_from:
        raise run.refusal("a run that started from other weights")
    kept: dict[str, Any] = dict(old.notes)
    if prepared.digest != old.data["digest"]:
        kept["data_remade"] = True
    if kept["versions"]["code"] != now["code"]:
        same = kept.get("data_remade") or _validates_alike(state, validator)
        # An upgrade may well draw other first weights, or train them better.
        if not (same and (old.upgraded or _trains_alike(old, model, dataset))):
            raise run.refusal("a run of code that has since been edited to give other results")
    if rates := {
        k: v for k, v in old.config.flat().items() if k in RATES and v != config.flat()[k]
    }:
        earlier = [*kept.get("earlier_rates", []), {"until": state.step, **rates}]
        kept |= {
            "earlier_rates": earlier,
            "diverged": None,
            "trial": _trial(model, dataset, config),
        }
    return Record(config, data_entry(prepared), kept)


def _validates_alike(state: Checkpoint, validator: Validator) -> bool:
    then, now = state.history[-1]["validation_loss"], validator.loss(mean_weights(state.snapshots))
    return bool(abs(then - now) < _VALIDATION_TOLERANCE)


def _trains_alike(old: Record, model: Model, dataset: Dataset) -> bool:
    now = _trial(model, dataset, old.config)
    return np.allclose(old.notes["trial"], now, 0, _TRIAL_TOLERANCE, equal_nan=True)
