"""What a run writes beside its model: a record, references, metrics and TensorBoard events."""

import json
import logging
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import gmnmt
from gmnmt.checkpoint import WEIGHTS
from gmnmt.config import Config
from gmnmt.corpus import record
from gmnmt.corpus.prepared import Prepared
from gmnmt.errors import InputError, import_extra
from gmnmt.files import code_digest, file_digest, locked, write_lines
from gmnmt.training.start import start_folder
from gmnmt.training.state import TrainingState

LAST, METRICS = "last.safetensors", "metrics.jsonl"
_LIBRARIES = ("torch", "numpy", "sacrebleu", "sacremoses", "subword-nmt", "safetensors")
# These say where things are and run. The data is compared by its content instead.
_MAY_CHANGE = {
    *("data.multi30k", "data.images", "data.entities", "data.features", "data.imported"),
    *("data.files", "data.extra", "data.captions"),
    *("train.device", "train.compile", "train.tensorboard", "train.start_from"),
}

log = logging.getLogger(__name__)


def _flat(config: Config) -> dict[str, Any]:
    sections = config.model_dump(mode="json")
    seed = sections.pop("seed")
    flat = {f"{name}.{k}": v for name, section in sections.items() for k, v in section.items()}
    return {"seed": seed, **{key: value for key, value in flat.items() if key not in _MAY_CHANGE}}


def _refuse(run: Path, cause: str) -> InputError:
    return InputError(f"{run} holds {cause}: name another folder with RUN= or --run, or delete it")


def require_free(run: Path, config: Config) -> None:
    """The folder must be new, or hold a run of this very config."""
    if (run / record.FILE).exists():
        old = _flat(record.Record.read(run).config)
        for key, value in _flat(config).items():
            if old[key] != value:
                raise _refuse(run, f"a run with {key} = {old[key]}, not {value}")
    elif run.exists() and any(not path.name.startswith(".") for path in run.iterdir()):
        raise _refuse(run, "other files")


@contextmanager
def claimed(run: Path, config: Config) -> Iterator[None]:
    with locked(run / ".lock", wait=False):
        require_free(run, config)
        yield


def begin(run: Path, config: Config, prepared: Prepared, processes: int, **machine: str) -> None:
    """Record the run, or check that it goes on with the same data and batches."""
    start = start_folder(config)
    started_from = start and file_digest(start / WEIGHTS)
    if (run / record.FILE).exists():
        old = record.Record.read(run)
        if old.data["digest"] != prepared.digest:
            raise _refuse(run, "a run on other text, photos or features")
        if old.notes["processes"] != processes:
            raise _refuse(run, f"a run of {old.notes['processes']} process(es), not {processes}")
        if old.notes["started_from"] != started_from:
            raise _refuse(run, "a run that started from other weights")
        notes = old.notes
    else:
        versions = {
            "gmnmt": gmnmt.__version__,
            "code": code_digest(),
            "python": platform.python_version(),
            **{name: version(name) for name in _LIBRARIES},
        }
        notes = {
            "processes": processes,
            "started_from": started_from,
            "versions": versions,
            **machine,
        }
    record.write_record(run, config, prepared, **notes)
    for split in prepared.coverage.keys() - {"train"}:
        examples = prepared.examples(split)
        for n in range(max(len(example.references) for example in examples)):
            lines = (e.references[n] if n < len(e.references) else "" for e in examples)
            write_lines(run / f"{split}.ref{n or ''}", lines)


def load_state(run: Path) -> TrainingState:
    if (run / METRICS).exists() and not (run / LAST).exists():
        raise _refuse(run, f"a trained model, but no {LAST} to resume from")
    return TrainingState.load(run / LAST)


def write_metrics(run: Path, history: Sequence[dict[str, Any]]) -> None:
    write_lines(run / METRICS, map(json.dumps, history))


def write_events(run: Path, history: Sequence[dict[str, Any]]) -> None:
    """Add the latest row for TensorBoard, if that is installed."""
    try:
        board = import_extra("torch.utils.tensorboard", "tensorboard")
    except InputError as error:
        if len(history) == 1:
            log.info("No TensorBoard events are written, as %s", error)
        return
    row, folder = history[-1], run / "tensorboard"
    if folder.is_symlink():
        folder.unlink()  # In a stranger's run it could lead anywhere.
    with board.SummaryWriter(str(folder), purge_step=row["step"]) as writer:
        for name in row.keys() - {"step"}:
            writer.add_scalar(name, row[name], row["step"])
