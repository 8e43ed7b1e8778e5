"""A run's folder: its best model, record, checkpoint, metrics, references and outputs."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gmnmt.config import Config
from gmnmt.corpus.prepared import Prepared
from gmnmt.errors import InputError, import_extra
from gmnmt.files import digest, file_digest, locked, read_lines, write_bytes, write_lines
from gmnmt.runs.checkpoint import Checkpoint
from gmnmt.runs.model import MODEL_FILES, WEIGHTS
from gmnmt.runs.record import Record

_RECORD, _CHECKPOINT, _METRICS = "run.json", "last.safetensors", "metrics.jsonl"
# These say where things are and how they run. The data is compared by its content instead.
_MAY_CHANGE = {
    *("data.multi30k", "data.images", "data.entities", "data.features", "data.imported"),
    *("data.folder", "data.files", "data.extra", "data.table", "data.captions"),
    *("train.device", "train.fast", "train.tensorboard", "train.start_from"),
}
RATES = ("train.rate", "train.muon_rate", "train.spelling_rate")
# What a config that left these open meant in version 0.1, and still means for that version's runs.
_FIRST_DEFAULTS = {
    ("text.tokenizer", "auto"): "moses",
    ("search.min_ratio", None): 0.5,
    ("search.max_ratio", None): 2.0,
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunFolder:
    path: Path
    model: Path | None = None  # if the folder holds only the outputs of a model that is elsewhere

    @property
    def model_folder(self) -> Path:
        return self.model or self.path

    def model_digest(self) -> str:
        return digest([file_digest(self.model_folder / name) for name in MODEL_FILES])

    def refusal(self, cause: str) -> InputError:
        return InputError(
            f"{self.path} holds {cause}: name another folder with RUN= or --run, or delete it"
        )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with locked(self.path / ".lock", wait=False):
            yield

    @property
    def has_record(self) -> bool:
        return (self.path / _RECORD).exists()

    @property
    def has_work(self) -> bool:
        """A run that stopped before its first validation has left nothing to lose."""
        kept = (_CHECKPOINT, _METRICS, WEIGHTS)
        return self.has_record and any((self.path / name).exists() for name in kept)

    @property
    def has_checkpoint(self) -> bool:
        return (self.path / _CHECKPOINT).exists()

    @property
    def has_model(self) -> bool:
        return all((self.path / name).exists() for name in MODEL_FILES)

    def record(self) -> Record:
        return Record.read(self.path / _RECORD)

    def note(self, **notes: Any) -> None:
        record = self.record()
        replace(record, notes={**record.notes, **notes}).write(self.path / _RECORD)

    def first_defaults(self, config: Config) -> dict[str, Any]:
        """If version 0.1 began this run, what that made of the settings that are left open."""
        if not (self.has_work and self.record().notes["versions"]["gmnmt"].startswith("0.1.")):
            return {}
        values = config.flat()
        return {key: then for (key, now), then in _FIRST_DEFAULTS.items() if values[key] == now}

    def require_free(self, config: Config) -> None:
        """The folder must be new, or hold a run of this very config."""
        if not self.has_record and any(self.path.glob("[!.]*")):
            raise self.refusal("other files")
        if not self.has_work:
            return
        record = self.record()
        old = record.config.flat()
        for key, value in config.flat().items():
            new_rate = record.notes.get("diverged") and key in RATES and value and old[key] != 0
            if old[key] != value and key not in _MAY_CHANGE and not new_rate:
                raise self.refusal(f"a run with {key} = {old[key]}, not {value}")

    def begin(self, record: Record, prepared: Prepared) -> None:
        """Write the record, and the references to score outputs against."""
        if not self.has_work:
            for left in self.path.glob("*.ref*") if self.has_record else ():
                left.unlink()
        record.write(self.path / _RECORD)
        for split in prepared.held_out:
            references = [row.references for row in prepared.rows(split)]
            for n in range(max(map(len, references))):
                lines = (own[n] if n < len(own) else "" for own in references)
                write_lines(self.path / f"{split}.ref{n or ''}", lines)

    def references(self, split: str) -> list[str] | None:
        """The first of each line, if they are still there."""
        return read_lines(path) if (path := self.path / f"{split}.ref").exists() else None

    def load_checkpoint(self) -> Checkpoint:
        if (self.path / _METRICS).exists() and not self.has_checkpoint:
            raise self.refusal(f"a trained model, but no {_CHECKPOINT} to resume from")
        return Checkpoint.load(self.path / _CHECKPOINT)

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        checkpoint.save(self.path / _CHECKPOINT)
        self.write_metrics(checkpoint.history)

    def metrics(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in read_lines(self.path / _METRICS)]

    def write_metrics(self, history: Sequence[dict[str, Any]]) -> None:
        write_lines(self.path / _METRICS, map(json.dumps, history))

    def write_events(self, history: Sequence[dict[str, Any]]) -> None:
        """Add the latest row for TensorBoard, if that is installed."""
        try:
            board = import_extra("torch.utils.tensorboard", "tensorboard")
        except InputError as error:
            if len(history) == 1:
                log.info("No TensorBoard events are written, as %s", error)
            return
        row, folder = history[-1], self.path / "tensorboard"
        if folder.is_symlink():
            folder.unlink()  # In a stranger's run it could lead anywhere.
        with board.SummaryWriter(str(folder), purge_step=row["step"]) as writer:
            for name in row.keys() - {"step"}:
                writer.add_scalar(name, row[name], row["step"])

    def output(self, split: str) -> Path:
        return self.path / f"{split}.hyp"

    def _stamp(self, split: str, inputs: str) -> bytes:
        """It covers the output too, since `make translate` writes to the same file."""
        return digest(inputs, self.model_digest(), file_digest(self.output(split))).encode()

    def has_output(self, split: str, inputs: str) -> bool:
        """Whether this model wrote it, from what `inputs` is a hash of."""
        stamp = self.path / f".{split}.decoded"
        written = stamp.exists() and self.output(split).exists()
        return written and stamp.read_bytes() == self._stamp(split, inputs)

    def write_output(self, split: str, inputs: str, lines: Sequence[str]) -> None:
        write_lines(self.output(split), lines)
        write_bytes(self.path / f".{split}.decoded", self._stamp(split, inputs))
