"""Sequences that are too long to hold in memory."""

import copy
import errno
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from gmnmt.errors import InputError

_MOST_IN_MEMORY = 200_000


class _Spool[T](Sequence[T]):
    """The file has no name, so it is ours alone, and is gone even after a kill."""

    def __init__(self, items: Iterable[T]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        try:
            sizes = np.fromiter(map(self._file.write, map(pickle.dumps, items)), np.int64)
            self._file.flush()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            place = tempfile.gettempdir()
            raise InputError(f"{place} is too small for this corpus: set TMPDIR") from error
        self._places = np.stack([sizes.cumsum() - sizes, sizes], 1)

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            part = copy.copy(self)
            vars(part).update(_places=self._places[index], _whole=self)
            return part
        start, size = self._places[index].tolist()
        self._file.seek(start)
        return pickle.loads(self._file.read(size))


def spooled[T](items: Iterable[T]) -> Sequence[T]:
    """A list, unless there are many items."""
    rest = iter(items)
    first = [*islice(rest, _MOST_IN_MEMORY)]
    return first if len(first) < _MOST_IN_MEMORY else _Spool(chain(first, rest))
