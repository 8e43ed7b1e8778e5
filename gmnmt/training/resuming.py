"""Whether a run may go on: with the same data, and with code that computes what it did then.

A changed hash of the code is only the reason to look. What decides is whether results have changed,
so that an edit is noticed, and an upgrade or a new comment costs no finished run. The record's
`checked` has the versions and results that the run last went on with.
"""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gmnmt.config import Config
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.prepare import prepare
from gmnmt.corpus.prepared import Prepared
from gmnmt.files import file_digest
from gmnmt.runs.checkpoint import Checkpoint
from gmnmt.runs.folder import RATES, RunFolder
from gmnmt.runs.model import WEIGHTS, Model
from gmnmt.runs.record import Record, data_entry, is_upgrade, versions
from gmnmt.runs.weights import mean_weights
from gmnmt.text.kinds import load_tokenizer
from gmnmt.training.start import prepare_for, start_folder
from gmnmt.training.trial import trial_losses
from gmnmt.training.validation import Validator

# In nats a token: more than another processor or number of threads makes of it.
_TRIAL_TOLERANCE, _VALIDATION_TOLERANCE = 2e-4, 1e-3

log = logging.getLogger(__name__)


class Data(NamedTuple):
    prepared: Prepared  # what the run trains on
    today: str  # the digest of what this code makes of the same inputs


def checked_data(run: RunFolder, config: Config, start: Model | None, data_folder: Path) -> Data:
    """The data for a new run, or for an old one if it may go on."""
    record, now = run.record() if run.has_work else None, versions(config)
    own = None
    if record and is_upgrade(record.notes["versions"], now):
        own = record.prepared(config.plugins)
        tokenizer = own.tokenizer if own else load_tokenizer(run.path, config.plugins)
        today = prepare(config, data_folder, tokenizer)
    else:
        today = prepare_for(config, start, data_folder)
    if record and today.digest not in (record.data["digest"], record.checked["data"]):
        if not _same_inputs(run, record, today):
            raise run.refusal("a run on other text, photos or features")
        if not is_upgrade(record.checked["versions"], now):
            raise run.refusal("a run on data that other code prepared, or on other features")
    if own and own.digest != today.digest:
        log.info("%s began before an upgrade, and keeps its data as it was prepared then", run.path)
    return Data(own or today, today.digest)


def _same_inputs(run: RunFolder, record: Record, today: Prepared) -> bool:
    if bool(today.store) != bool(record.data["features"]) or "inputs" not in today.manifest:
        return False
    if inputs := record.data.get("inputs"):
        return bool(inputs == today.manifest["inputs"])
    # Version 1 kept no hash of its inputs, so what it kept of them has to do.
    return record.data["coverage"].keys() == today.coverage.keys() and all(
        record.data["coverage"][split]["with_photo"] == today.coverage[split]["with_photo"]
        and run.references(split) in (None, [row.references[0] for row in today.rows(split)])
        for split in today.held_out
    )


def checked_record(
    run: RunFolder,
    state: Checkpoint,
    model: Model,
    dataset: Dataset,
    validator: Validator,
    data: Data,
    processes: int,
) -> Record:
    """A new run's record, or an old one's if it may go on."""
    config, start = dataset.config, start_folder(dataset.config)
    started_from, now = start and file_digest(start / WEIGHTS), versions(config)
    notes: dict[str, Any] = {"processes": processes, "started_from": started_from, "versions": now}
    checked: dict[str, Any] = {}
    if state.step:
        old = run.record()
        if old.notes["processes"] != processes:
            raise run.refusal(f"a run of {old.notes['processes']} process(es), not {processes}")
        if old.notes["started_from"] != started_from:
            raise run.refusal("a run that started from other weights")
        notes, checked = old.notes | _new_rates(old, config, state.step), dict(old.checked)
        remade = data.prepared.digest != old.data["digest"]
        if remade or checked["versions"] != now:
            loss = validator.loss(mean_weights(state.snapshots))
            # Results on data that an upgrade has made anew cannot be compared.
            same = remade or (
                _validates_alike(old, state, loss) and _trains_alike(old, model, dataset)
            )
            if not same:
                raise run.refusal("a run of code that has since been edited to give other results")
            checked["validation"] = {"step": state.step, "validation_loss": loss}
        if remade or old.config.train != config.train or is_upgrade(checked["versions"], now):
            checked.pop("trial", None)
    if "trial" not in checked:
        checked["trial"] = trial_losses(model, dataset, config)
    checked |= {"versions": now, "data": data.today}
    return Record(config, data_entry(data.prepared), notes | {"checked": checked})


def _new_rates(old: Record, config: Config, step: int) -> dict[str, Any]:
    """Notes on the rates that were changed after a NaN, if any were."""
    then, now = old.config.flat(), config.flat()
    if not (changed := {key: then[key] for key in RATES if then[key] != now[key]}):
        return {}
    earlier = [*old.notes.get("earlier_rates", []), {"until": step, **changed}]
    return {"earlier_rates": earlier, "diverged": None}


def _validates_alike(old: Record, state: Checkpoint, loss: float) -> bool:
    then = old.checked.get("validation", {})
    then = then if then.get("step") == state.step else state.history[-1]
    return bool(abs(then["validation_loss"] - loss) < _VALIDATION_TOLERANCE)


def _trains_alike(old: Record, model: Model, dataset: Dataset) -> bool:
    if is_upgrade(old.checked["versions"], versions(dataset.config)):
        return True  # It may well draw other first weights, or train them better.
    now = trial_losses(model, dataset, old.config)
    return np.allclose(old.checked["trial"], now, 0, _TRIAL_TOLERANCE, equal_nan=True)
