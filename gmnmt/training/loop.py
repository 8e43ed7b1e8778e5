"""Train, validate, save; run again, it resumes."""

import logging
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from gmnmt import hardware
from gmnmt.config import Config
from gmnmt.config_files import Request, load_config
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.reading import DATA_FOLDER
from gmnmt.errors import InputError
from gmnmt.fast import int8_training
from gmnmt.models.encoders import view_of
from gmnmt.progress import progress_bar
from gmnmt.runs.folder import RATES, RunFolder
from gmnmt.runs.model import Model, write_model
from gmnmt.runs.unused_settings import refuse_unused
from gmnmt.runs.weights import are_finite, mean_weights, set_weights, weights_of
from gmnmt.training.ranks import Ranks, joined
from gmnmt.training.resuming import Data, checked_data, checked_record
from gmnmt.training.start import new_model, starting_point
from gmnmt.training.stepper import Stepper
from gmnmt.training.validation import Validator

# Reading a loss waits for the device, so losses are read this many at a time.
_CHECK_EVERY = 50
_RELEASE_EVERY = 20

log = logging.getLogger(__name__)


def checked_config(request: Request, run: RunFolder) -> tuple[Config, Model | None]:
    """The config that the run will follow, and the model that it starts from."""
    config, start = starting_point(request, resuming=run.has_work)
    run.require_free(config := load_config(config, run.first_defaults(config)))
    return config, start


def train(
    settings: Config | Request, path: Path, data_folder: Path = DATA_FOLDER, checked: bool = False
) -> list[dict[str, Any]]:
    """Returns a row of metrics for each validation. The best model is left in `path`.

    With `checked`, the caller has seen to it that each setting is used.
    """
    run, request = RunFolder(path), settings
    if isinstance(request, Config):
        request = Request(request, names_encoder="encoder" in request.model.model_fields_set)
    config, start = checked_config(request, run)
    if not (checked or run.has_work):
        refuse_unused([request._replace(config=config)])
    hardware.tune_process()
    if not config.train.pack:
        hardware.cap_kernel_caches()
    device = hardware.choose_device(config.train.device)
    with joined(device) as ranks, run.claimed() if ranks.leads else nullcontext():
        run.require_free(config)  # Another process may have used the folder since.
        data = checked_data(run, config, start, data_folder)
        if view_of(config.model) and not data.prepared.store:
            log.warning(
                "No photos were given, so this trains on text alone. To use them, request "
                "Flickr30k from its authors and add IMAGES=DIR ENTITIES=ZIP to make (data.images "
                "and data.entities to gmnmt): see docs/data.md."
            )
        model = new_model(config, data.prepared, start, resuming=run.has_checkpoint)
        return Trainer(config, run, data, model, device, ranks).train()


class Trainer:
    def __init__(
        self,
        config: Config,
        run: RunFolder,
        data: Data,
        model: Model,
        device: torch.device,
        ranks: Ranks,
    ) -> None:
        self.config, self.run, self.model, self.ranks = config, run, model, ranks
        prepared = data.prepared
        self.validator = Validator(model, Dataset(prepared, "val", config), device)
        dataset = Dataset(prepared, "train", config)
        self.state = ranks.from_leader(run.load_checkpoint())
        dtype = hardware.choose_dtype(config.train.precision, device)
        precision = str(dtype).removeprefix("torch.")
        if config.model.pretrained and int8_training.is_chosen(config.train, device):
            precision += ", with the base in int8"
        machine = {"hardware": hardware.describe(device), "precision": precision}
        if ranks.leads:
            record = checked_record(
                run, self.state, model, dataset, self.validator, data, ranks.count
            )
            run.begin(replace(record, notes=machine | record.notes), prepared)
            self._require_model()
        if self.state.step:
            set_weights(model.network, self.state.snapshots[-1], f"the checkpoint in {run.path}")
        self.stepper = Stepper(model, dataset, config, device, ranks, self.state.optimizer)
        self.state.optimizer = self.stepper.optimizer.state
        log.info(
            "%s parameters on %s in %s; %s of %s updates are done",
            f"{sum(w.numel() for w in model.network.parameters() if w.requires_grad):,}",
            *machine.values(),
            f"{self.state.step:,}",
            f"{self.stepper.total_updates:,}",
        )

    def _require_model(self) -> None:
        if not self.state.step or self.run.has_model:
            return
        if self._best() is not self.state.history[-1]:
            best = self._best()["step"]
            raise self.run.refusal(f"a run whose best model, of update {best:,}, has been deleted")
        self._save_model()

    def _save_model(self) -> None:
        weights = mean_weights(self.state.snapshots)
        write_model(self.run.path, self.model.spec, self.model.tokenizer, weights)

    def _best(self) -> dict[str, Any]:
        """The best validation, and among equals the latest."""
        return max(reversed(self.state.history), key=lambda row: row[self.validator.metric])

    def _out_of_patience(self) -> bool:
        patience = self.config.train.patience
        scores = [row[self.validator.metric] for row in self.state.history]
        return bool(patience and scores and len(scores) - 1 - scores.index(max(scores)) >= patience)

    def train(self) -> list[dict[str, Any]]:
        total, every = self.stepper.total_updates, self.config.train.validate_every
        with progress_bar("Training", "updates", total, self.state.step) as bar:
            while self.state.step < total and not self._out_of_patience():
                began = time.perf_counter()
                steps = range(self.state.step + 1, min(self.state.step + every, total) + 1)
                row = self._take(steps, bar)
                if self.ranks.leads:
                    self._validate_and_save(row, began)
                    bar.clear()
                    log.info("  ".join(f"{name} {value:,}" for name, value in row.items()))
                self.state.history = self.ranks.from_leader(self.state.history)
        if self.ranks.leads:
            self.run.write_metrics(self.state.history)
            best = self._best()
            log.info(
                "Best validation: %.2f at update %s (%s); %.1f minutes in all. The model is in %s",
                best[self.validator.metric],
                f"{best['step']:,}",
                self.validator.protocol,
                self.state.history[-1]["minutes"],
                self.run.path,
            )
        return self.state.history

    def _update(self, step: int) -> tuple[torch.Tensor, int]:
        if not self.config.train.pack and step % _RELEASE_EVERY == 0:
            hardware.release_free_memory()
        return self.stepper.update(step)

    def _take(self, steps: range, bar: Any) -> dict[str, Any]:
        began, loss, tokens = time.perf_counter(), 0.0, 0
        for first in range(0, len(steps), _CHECK_EVERY):
            group = steps[first : first + _CHECK_EVERY]
            parts, counts = zip(*map(self._update, group), strict=True)
            losses = self.ranks.summed(torch.stack(parts)).cpu()
            if not losses.isfinite().all():
                raise self._diverged(group[int(losses.isfinite().int().argmin())])
            loss += float(losses @ torch.tensor(counts, dtype=losses.dtype))
            tokens += sum(counts)
            bar.set_postfix_str(f"loss {loss / tokens:.2f}", refresh=False)
            bar.update(len(group))
        batches = steps[-1] * self.stepper.batches_an_update
        return {
            "step": steps[-1],
            "epoch": round(batches / self.stepper.plan.batches_an_epoch, 2),
            "loss": round(loss / tokens, 4),
            "tokens_per_second": round(tokens / (time.perf_counter() - began)),
        }

    def _diverged(self, step: int) -> InputError:
        if self.ranks.leads:
            self.run.note(diverged=step)  # From now on the folder takes other rates.
        saved = self.state.step
        kept = f"the checkpoint of update {saved:,} stays" if saved else "nothing is saved"
        rates = " and ".join(key for key in RATES if self.config.flat()[key] != 0)
        return InputError(
            f"the loss turned NaN at update {step:,}, and {kept}: repeat the command with a lower "
            f"{rates or RATES[0]}"
        )

    def _validate_and_save(self, row: dict[str, Any], began: float) -> None:
        state, latest = self.state, weights_of(self.model.network)
        if not are_finite(latest):
            raise self._diverged(row["step"])
        state.snapshots = [*state.snapshots, latest][-self.config.train.average :]
        row |= self.validator.scores(mean_weights(state.snapshots))
        before = state.history[-1]["minutes"] if state.history else 0.0
        row["minutes"] = round(before + (time.perf_counter() - began) / 60, 3)
        state.history.append(row)
        # The model first: if we are killed in between, resuming writes the same one again.
        if self._best() is row:
            self._save_model()
        self.run.save_checkpoint(state)
        if self.config.train.tensorboard:
            self.run.write_events(state.history)
