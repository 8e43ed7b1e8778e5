"""Arrays by key, in one memory-mapped file that only grows."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gmnmt.errors import InputError
from gmnmt.files import expecting_whole, locked, read_versioned, write_json

FORMAT = 1
_DTYPE = np.dtype("<f2")
# Mapped pages count as the process's memory, so the map is let go after this many reads.
_READS_A_MAP = 512


def _append(path: Path, valid_bytes: int, content: bytes) -> None:
    with open(path, "ab") as file:
        file.truncate(valid_bytes)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


class FeatureStore:
    """`rows.f16` holds the rows, and each line of `index.jsonl` names some of them.

    Rows are written before their line, so a killed writer leaves only a tail that readers ignore
    and the next writer cuts off.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.made_by: dict[str, Any] = {}
        self.revision: str | None = None
        self.width = self._rows = self._index_bytes = self._reads = 0
        self._map: np.ndarray | None = None
        self._spans: dict[str, tuple[int, int]] = {}
        self._catch_up()

    def _catch_up(self) -> None:
        index, rows = self.folder / "index.jsonl", self.folder / "rows.f16"
        if not index.exists():
            return
        header = read_versioned(self.folder / "store.json", "a feature store", FORMAT)
        with expecting_whole(self.folder), open(index, "rb") as file:
            file.seek(self._index_bytes)
            self.made_by, self.width = dict(header["made_by"]), int(header["width"])
            self.revision = header["revision"]
            for line in file.read().split(b"\n")[:-1]:
                self._note(json.loads(line), len(line) + 1)
            if self.width < 1:
                raise ValueError("its width is not positive")
        if rows.stat().st_size < self._rows * self.width * _DTYPE.itemsize:
            raise InputError(f"{rows} has been cut short: delete {self.folder} to make it again")

    def _note(self, counts: Mapping[str, int], line_bytes: int) -> None:
        for key, count in counts.items():
            if not isinstance(count, int) or count < 1:
                raise ValueError(f"{key} has {count} rows")
            self._spans[key] = (self._rows, self._rows + count)
            self._rows += count
        self._index_bytes += line_bytes
        self._map = None

    def __contains__(self, key: str) -> bool:
        return key in self._spans

    def __getitem__(self, key: str) -> np.ndarray:
        """[rows, width]"""
        if key not in self._spans:
            raise InputError(f"{self.folder} lacks features that are needed: run `gmnmt prepare`")
        if self._map is None or self._reads >= _READS_A_MAP:
            shape, self._reads = (self._rows, self.width), 0
            self._map = np.asarray(np.memmap(self.folder / "rows.f16", _DTYPE, "r", shape=shape))
        self._reads += 1
        start, stop = self._spans[key]
        return self._map[start:stop].copy()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Wait for any other writer, and take in what it added."""
        with locked(self.folder / "lock", wait=True):
            self._catch_up()
            yield

    def add(
        self,
        entries: Mapping[str, np.ndarray],
        made_by: dict[str, Any],
        revision: str | None = None,
    ) -> None:
        """Add all of these [rows, width] arrays, or none."""
        with np.errstate(over="ignore"):
            arrays = {key: np.asarray(rows, _DTYPE) for key, rows in entries.items()}
        if not self.width:
            self.made_by, self.width = made_by, next(iter(arrays.values())).shape[1]
            self.revision = revision
            header = {
                "format": FORMAT,
                "made_by": made_by,
                "width": self.width,
                "revision": revision,
            }
            write_json(self.folder / "store.json", header)
        if revision != self.revision:
            raise InputError(
                f"{self.folder} holds features of the revision {self.revision}, not {revision}"
            )
        for key, rows in arrays.items():
            if made_by != self.made_by or rows.shape[1] != self.width:
                raise InputError(
                    f"{self.folder} holds features of size {self.width} from {self.made_by}, "
                    f"but {key} has size {rows.shape[1]} and comes from {made_by}"
                )
            if not np.isfinite(rows).all():
                raise InputError(f"the features of {key} hold NaN, or values too large for float16")
        counts = {key: len(rows) for key, rows in arrays.items()}
        line = f"{json.dumps(counts)}\n".encode()
        content = b"".join(rows.tobytes() for rows in arrays.values())
        _append(self.folder / "rows.f16", self._rows * self.width * _DTYPE.itemsize, content)
        _append(self.folder / "index.jsonl", self._index_bytes, line)
        self._note(counts, len(line))
