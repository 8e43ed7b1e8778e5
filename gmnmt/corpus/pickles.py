"""Reading a pickle of arrays, lists and dicts without running anything that it names."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from gmnmt.errors import InputError

_NUMBER_TYPES = {f"{kind}{size}" for kind in "iuf" for size in (1, 2, 4, 8)} - {"f1"}


class _Type:
    """Stands in for numpy.dtype. numpy's own unpickling trusts its input, so none of it runs."""

    def __init__(self, name: str, *_: object) -> None:
        if name not in _NUMBER_TYPES:
            raise pickle.UnpicklingError(f"it holds an array of {name}, not of numbers")
        self.dtype = np.dtype(name)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands in for numpy.ndarray."""

    def __init__(self, *_: object) -> None:
        self.values = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, fortran, content = state
        self.values = _from_buffer(content, kind, shape, "F" if fortran else "C")

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.values, dtype)


def _bytes(content: str | bytes, _encoding: str = "latin1") -> bytes:
    # Python 2 and protocol 2 store bytes as Latin-1 text.
    return content.encode("latin1") if isinstance(content, str) else content


def _from_buffer(content: bytes, kind: _Type, shape: Any = (), order: Any = "C") -> np.ndarray:
    return np.frombuffer(_bytes(content), kind.dtype).reshape(shape, order=order)


def _array_from_buffer(content: bytes, kind: _Type, shape: Any, order: Any) -> _Array:
    array = _Array()
    array.values = _from_buffer(content, kind, shape, order)
    return array


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed: dict[str, Any] = {
            "numpy.dtype": _Type,
            "numpy.ndarray": _Array,
            "numpy._reconstruct": _Array,
            "numpy._frombuffer": _array_from_buffer,
            "numpy.scalar": lambda kind, content: _from_buffer(content, kind).item(),
            "_codecs.encode": _bytes,
            "__builtin__.bytes": lambda: b"",
            "collections.OrderedDict": dict,
        }
        if (found := allowed.get(f"{module.partition('.')[0]}.{name}")) is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        # A new function each time, so that a pickle cannot set attributes on ours.
        return lambda *arguments: found(*arguments)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """A pickled dict from names to arrays or lists of numbers."""
    with open(path, "rb") as file:
        try:
            content = _Unpickler(file, encoding="latin1").load()
            arrays = {str(name): np.asarray(values) for name, values in content.items()}
            if any(values.dtype.kind not in "iuf" for values in arrays.values()):
                raise pickle.UnpicklingError("a value is not made of numbers")
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise InputError(f"{path} is not a pickled dict of arrays: {error}") from error
    return arrays
