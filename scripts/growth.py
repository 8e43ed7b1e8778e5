"""Times each command on small and large inputs, to show how time and memory grow.

python -m scripts.growth MULTI30K [lines] [features] [text]
"""

import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from gmnmt.analysis.rendering import Table, as_markdown
from gmnmt.files import read_lines, write_json, write_lines
from scripts.bench.process import run

type Command = tuple[str, list[object]]
_FEATURES = 2048


def _sample(
    multi30k: Path, folder: Path, name: str, count: int, joined: int = 1
) -> dict[str, Path]:
    """Generated pairs, each of `joined` random ones of Multi30k's, and with its own photo."""
    files = {key: folder / f"{name}.{key}" for key in ("source", "target", "photos")}
    for key, language in (("source", "en"), ("target", "de")):
        lines = read_lines(multi30k / f"data/task1/raw/train.{language}.gz")
        choose = partial(random.Random(1).choices, [line.rstrip(". ") for line in lines], k=joined)
        write_lines(files[key], (f"{', '.join(choose())}." for _ in range(count)))
    write_lines(files["photos"], (f"{name}-{row}.jpg" for row in range(count)))
    return files


def _on_lines(multi30k: Path, folder: Path, count: int) -> Iterator[Command]:
    files = _sample(multi30k, folder, f"lines{count}", count)
    yield f"translate, {count:,} lines", ["translate", files["source"], "--model", "small"]
    other = folder / "other"
    write_lines(other, (line.replace(" ein", " d") for line in read_lines(files["target"])))
    yield f"score, {count:,} lines", ["score", other, files["target"]]
    yield f"compare, {count:,} lines", ["compare", files["target"], other, files["source"]]


def _on_corpus(multi30k: Path, folder: Path, count: int) -> Iterator[Command]:
    sizes, store = {"train": count, "val": 100}, folder / f"store{count}"
    splits = {split: _sample(multi30k, folder, f"{split}{count}", n) for split, n in sizes.items()}
    pairs: list[object] = []
    for split, size in sizes.items():
        array = np.lib.format.open_memmap(
            folder / f"{split}.npy", "w+", np.float16, (size, _FEATURES)
        )
        array[:] = np.random.default_rng(1).random(_FEATURES)
        pairs += ["--split", folder / f"{split}.npy", splits[split]["photos"]]
    write_json(
        config := folder / "config.yaml",
        {"base": "gated-fusion", "data": {"files": splits, "features": store}},
    )
    place = ["--data-dir", folder / "data"]
    yield f"import features, {count:,} photos", ["import", "features", *pairs, "--output", store]
    yield f"prepare, {count:,} pairs", ["prepare", config, *place]
    training = ["train", config, "train.updates=60", "--run", folder / f"run{count}", *place]
    yield f"train 60 updates, {count:,} pairs", training


def _on_text(multi30k: Path, folder: Path, count: int, joined: int) -> Iterator[Command]:
    sizes, name = {"train": count, "val": 100}, f"{count:,} pairs of {joined} caption(s)"
    splits = {split: _sample(multi30k, folder, split, n, joined) for split, n in sizes.items()}
    files = {split: {**own, "photos": None} for split, own in splits.items()}
    write_json(config := folder / "text.yaml", {"base": "quick", "data": {"files": files}})
    given = [config, "text.max_length=200", "--data-dir", folder / "data"]
    yield f"prepare, {name}", ["prepare", *given]
    run_folder = ["--run", folder / f"text{count}"]
    yield f"train 60 updates, {name}", ["train", *given, "train.updates=60", *run_folder]


_PARTS: dict[str, tuple[Callable[..., Iterator[Command]], list[tuple[int, ...]]]] = {
    "lines": (_on_lines, [(10,), (10_000,), (100_000,)]),
    "features": (_on_corpus, [(29_000,), (290_000,)]),
    "text": (_on_text, [(290_000, 5), (3_000_000, 1)]),
}


def main(multi30k: Path, parts: list[str]) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for commands, sizes in map(_PARTS.__getitem__, parts or _PARTS):
            for size in sizes:
                for name, command in commands(multi30k, Path(scratch), *size):
                    finished = run([sys.executable, "-m", "gmnmt", *command])
                    rows.append([name, round(finished.seconds, 1), finished.megabytes])
                    print(*rows[-1], file=sys.stderr)
    print(as_markdown(Table(["command", "seconds", "peak MB"], rows)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
