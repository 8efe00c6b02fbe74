"""One stream of data that a script holds in memory."""

from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.cntk.core import Value, _rows
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.runtime.data.sparse import Rows, concatenate


class Column:
    """An array or a sparse matrix with a sample in each row, or a list of sequences."""

    def __init__(self, name: str, given: Any) -> None:
        data, kind = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
        if isinstance(data, Value):
            is_sequences = data._lengths is not None and (_has_steps(kind) or data.shape[1] > 1)
            data = data.as_sequences() if is_sequences else data.asarray()
        self.has_steps = _has_steps(kind) or (isinstance(data, list) and kind is None)
        if not self.has_steps:
            data = data.tocsr() if _is_sparse(data) else np.asarray(data)
        self._data = data
        if not (len(data) if self.has_steps else np.prod(data.shape[:1] or 0)):
            raise bad_value(f"the stream '{name}' needs a batch of one or more samples")
        self.is_sparse = _is_sparse(data[0] if self.has_steps else data)
        self.lengths: Array = np.ones(1 if self.has_steps else data.shape[0], np.int64)
        if self.has_steps:
            if any(not np.ndim(sequence) for sequence in data):
                raise bad_type(
                    f"the list for '{name}' must hold sequences; use an array for samples"
                )
            self.lengths = np.array([np.shape(sequence)[0] for sequence in data])

    def steps(self, rows: slice) -> Rows:
        if not self.has_steps:
            return _floats(self._data[rows])
        return concatenate([_floats(sequence) for sequence in self._data[rows]])

    def value(self, rows: slice) -> Value:
        steps = self.steps(rows)
        return Value.packed(steps, self.lengths[rows]) if self.has_steps else Value(steps)


def _has_steps(kind: Any) -> bool:
    return len(getattr(kind, "dynamic_axes", None) or ()) > 1


def _is_sparse(data: Any) -> bool:
    return hasattr(data, "tocsr")


def _floats(data: Any) -> Rows:
    rows = _rows(data)
    return rows if rows.dtype == np.float64 else rows.astype(np.float32, copy=False)
