"""Train, validate, save; run again, it resumes."""

import logging
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gmnmt import hardware
from gmnmt.checkpoint import (
    Model,
    build_network,
    mean_weights,
    set_weights,
    weights_of,
    write_model,
)
from gmnmt.config import Config
from gmnmt.corpus.dataset import Dataset
from gmnmt.corpus.prepare import DATA_FOLDER, prepare
from gmnmt.corpus.prepared import Prepared
from gmnmt.errors import InputError
from gmnmt.inference.engine import Engine
from gmnmt.models.encoders import view_of
from gmnmt.progress import progress_bar
from gmnmt.scoring.cider import cider
from gmnmt.scoring.metrics import bleu
from gmnmt.training import run_folder
from gmnmt.training.ranks import Ranks, joined
from gmnmt.training.start import new_model, starting_point
from gmnmt.training.stepper import Stepper

# Reading a loss waits for the device, so losses are read this many at a time.
_CHECK_EVERY = 50
# So that validating needs no more memory than training, whose chunks are larger on a GPU.
_TOKENS_A_JUDGED_SENTENCE = {"cpu": 32, "cuda": 2}

log = logging.getLogger(__name__)


def train(config: Config, run: Path, data_folder: Path = DATA_FOLDER) -> list[dict[str, Any]]:
    """Returns a row of metrics for each validation. The best model is left in `run`."""
    hardware.tune_process()
    if not config.train.pack:
        hardware.cap_kernel_caches()
    config, start = starting_point(config)
    device = hardware.choose_device(config.train.device)
    with joined(device) as ranks, run_folder.claimed(run, config) if ranks.leads else nullcontext():
        prepared = prepare(config, data_folder, start.codec if start else None)
        if view_of(config.model) and not prepared.store:
            log.warning(
                "No photos were given, so this trains on text alone. To use them, request "
                "Flickr30k from its authors and add IMAGES=DIR ENTITIES=ZIP to make (data.images "
                "and data.entities to gmnmt): see docs/data.md."
            )
        trainer = Trainer(config, run, prepared, new_model(config, prepared, start), device, ranks)
        return trainer.run()


class Trainer:
    def __init__(
        self,
        config: Config,
        folder: Path,
        prepared: Prepared,
        model: Model,
        device: torch.device,
        ranks: Ranks,
    ) -> None:
        self.config, self.folder, self.ranks = config, folder, ranks
        self.metric = "cider" if config.model.task == "captioning" else "bleu"
        self.validation = Dataset(prepared, "val", config)
        # A second network, so that validating averaged weights leaves the trained ones alone.
        judged = build_network(model.spec, model.codec).to(device).eval()
        sentences = max(1, config.train.batch_tokens // _TOKENS_A_JUDGED_SENTENCE[device.type])
        self.judge = Engine(Model(model.spec, model.codec, judged), sentences)
        self.stepper = Stepper(model, Dataset(prepared, "train", config), config, device, ranks)
        precision = str(self.stepper.dtype).removeprefix("torch.")
        machine = {"hardware": hardware.describe(device), "precision": precision}
        if ranks.leads:
            run_folder.begin(folder, config, prepared, ranks.count, **machine)
        self.state = ranks.from_leader(run_folder.load_state(folder))
        if self.state.step:
            set_weights(model.network, self.state.snapshots[-1], folder / run_folder.LAST)
            for name, tensor in self.stepper.optimizer.state.items():
                tensor.copy_(self.state.optimizer[name])
        self.state.optimizer = self.stepper.optimizer.state
        log.info(
            "%s parameters on %s in %s; %s of %s updates are done",
            f"{sum(weight.numel() for weight in judged.parameters()):,}",
            *machine.values(),
            f"{self.state.step:,}",
            f"{self.stepper.total_updates:,}",
        )

    def _best(self) -> dict[str, Any]:
        """The best validation, and among equals the latest."""
        return max(reversed(self.state.history), key=lambda row: row[self.metric])

    def _out_of_patience(self) -> bool:
        patience, scores = self.config.train.patience, [r[self.metric] for r in self.state.history]
        return bool(patience and scores and len(scores) - 1 - scores.index(max(scores)) >= patience)

    def run(self) -> list[dict[str, Any]]:
        total, every = self.stepper.total_updates, self.config.train.validate_every
        with progress_bar("Training", "updates", total, self.state.step) as bar:
            while self.state.step < total and not self._out_of_patience():
                began = time.perf_counter()
                steps = range(self.state.step + 1, min(self.state.step + every, total) + 1)
                row = self._train(steps, bar)
                if self.ranks.leads:
                    self._validate_and_save(row, began)
                    bar.clear()
                    log.info("  ".join(f"{name} {value:,}" for name, value in row.items()))
                self.state.history = self.ranks.from_leader(self.state.history)
        if self.ranks.leads:
            run_folder.write_metrics(self.folder, self.state.history)
            best = self._best()
            log.info(
                "Best validation %s (tokenised, lowercase): %.2f at update %s; "
                "%.1f minutes in all. The model is in %s",
                {"bleu": "BLEU", "cider": "CIDEr"}[self.metric],
                best[self.metric],
                f"{best['step']:,}",
                self.state.history[-1]["minutes"],
                self.folder,
            )
        return self.state.history

    def _train(self, steps: range, bar: Any) -> dict[str, Any]:
        began, loss, tokens = time.perf_counter(), 0.0, 0
        for first in range(0, len(steps), _CHECK_EVERY):
            group = steps[first : first + _CHECK_EVERY]
            parts, counts = zip(*map(self.stepper.update, group), strict=True)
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
        kept = (
            f"the checkpoint of update {self.state.step:,} stays"
            if self.state.step
            else "nothing is saved"
        )
        return InputError(f"the loss turned NaN at update {step:,}, and {kept}: lower the rate")

    def _validate_and_save(self, row: dict[str, Any], began: float) -> None:
        state, model = self.state, self.judge.model
        latest = weights_of(self.stepper.network)
        if not all(weight.isfinite().all() for weight in latest.values()):
            raise self._diverged(row["step"])
        state.snapshots = [*state.snapshots, latest][-self.config.train.average :]
        weights = mean_weights(state.snapshots)
        set_weights(model.network, weights, "the average")
        targets = [self.validation.target(n) for n in range(len(self.validation))]
        log_probs = np.concatenate(self.judge.log_probs(self.validation, targets))
        row["validation_loss"] = round(-float(log_probs.mean()), 4)
        measure = cider if self.metric == "cider" else bleu
        lines = self.judge.best_lines(self.validation)
        row[self.metric] = round(measure(lines, self.validation.references), 2)
        before = state.history[-1]["minutes"] if state.history else 0.0
        row["minutes"] = round(before + (time.perf_counter() - began) / 60, 3)
        state.history.append(row)
        # The model first: if we are killed in between, resuming writes the same one again.
        if self._best() is row:
            write_model(self.folder, model.spec, model.codec, weights)
        state.save(self.folder / run_folder.LAST)
        run_folder.write_metrics(self.folder, state.history)
        if self.config.train.tensorboard:
            run_folder.write_events(self.folder, state.history)
