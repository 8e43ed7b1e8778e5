"""Figures, drawn without a display."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gmnmt.errors import InputError, import_extra
from gmnmt.files import write_bytes

type History = Sequence[Mapping[str, Any]]


def require_plots() -> Any:
    return import_extra("matplotlib.figure", "plots")


def _two_panels() -> tuple[Any, Any, Any]:
    figure = require_plots().Figure(figsize=(11, 4), layout="constrained")
    return figure, *figure.subplots(1, 2)


def _save(figure: Any, path: Path) -> None:
    content, kind = io.BytesIO(), path.suffix.lower().removeprefix(".")
    if kind not in ("png", "pdf", "svg", "jpg"):
        raise InputError(f"{path} must end in .png, .pdf, .svg or .jpg")
    figure.savefig(content, format=kind, dpi=100)
    write_bytes(path, content.getvalue())


def plot_curves(curves: Mapping[str, Sequence[History]], path: Path) -> None:
    """A colour a variant, and a line a seed."""
    figure, left, right = _two_panels()
    handles = []
    for number, histories in enumerate(curves.values()):
        metric = "cider" if "cider" in histories[0][0] else "bleu"
        for axes, key in ((left, "validation_loss"), (right, metric)):
            axes.set(xlabel="epoch", ylabel=f"validation {key.removeprefix('validation_')}")
            for history in histories:
                epochs, values = ([row[name] for row in history] for name in ("epoch", key))
                [line] = axes.plot(epochs, values, ".-", color=f"C{number}", alpha=0.8)
        handles.append(line)
    right.legend(handles, list(curves))
    _save(figure, path)


def plot_positions(
    waves: np.ndarray, similarities: Mapping[str, np.ndarray], pair: str, path: Path
) -> None:
    """`waves` is [positions, size]; each similarity runs over distances from 0."""
    figure, left, right = _two_panels()
    figure.colorbar(left.imshow(waves, aspect="auto", cmap="RdBu", interpolation="nearest"))
    left.set(xlabel="dimension", ylabel="position", title="Sinusoids")
    for name, values in similarities.items():
        right.plot(values, label=name)
    right.set(xlabel="distance", ylabel="cosine similarity")
    right.set_title(pair, parse_math=False)
    right.legend()
    _save(figure, path)
