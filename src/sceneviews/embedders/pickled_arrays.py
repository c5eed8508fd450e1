"""Reading a dictionary that `numpy.save` pickled, without running any code that the file names."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np


def read_pickled(path: Path) -> Any:
    """What `numpy.load(path, allow_pickle=True).item()` gives, but with a `Record` in place of each array."""
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        np.lib.format.read_array_header_1_0(file)
        *_, items = _Unpickler(file, encoding="latin1").load().state
    return items[0]


class Record:
    """Stands in for NumPy's classes while unpickling: it keeps their arguments and state, and does nothing."""

    state: Any

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def array(self) -> np.ndarray:
        _, shape, dtype, fortran, data = self.state
        if dtype.arguments[0] not in ("f4", "f8"):
            raise ValueError("it holds arrays that are not floats")
        raw = data.encode("latin1") if isinstance(data, str) else data
        return np.frombuffer(raw, dtype.state[1] + dtype.arguments[0]).reshape(shape, order="F" if fortran else "C")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if module.partition(".")[0] == "numpy" and name in ("ndarray", "dtype", "_reconstruct"):
            return Record
        if (module, name) == ("_codecs", "encode"):
            return _Latin1
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


class _Latin1(bytes):
    """How pickle protocol 2 spells bytes."""

    def __new__(cls, text: str, encoding: str) -> "_Latin1":
        return super().__new__(cls, text, "latin1")
