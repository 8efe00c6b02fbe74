"""Arrays that are mostly zeros, in a form that a graph can take as two dense operands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array, Shape

ABSENT = -1


@dataclass(frozen=True, eq=False)
class SparseArray:
    """Each vector along the last axis is a list of (index, value), as long as the longest.

    Shorter lists end in (`ABSENT`, 0). The values of a repeated index add up.
    """

    indices: Array
    values: Array
    width: int

    @staticmethod
    def one_hot(indices: Array, width: int, dtype: Any = np.float32) -> SparseArray:
        lists = indices.astype(np.int32)[..., None]
        return SparseArray(lists, (lists != ABSENT).astype(dtype), width)

    @staticmethod
    def from_runs(counts: Array, indices: Array, values: Array, width: int) -> SparseArray:
        """A matrix whose rows have `counts` entries, which are given end to end."""
        shape = len(counts), int(counts.max(initial=1))
        if len(values) == math.prod(shape):
            return SparseArray(
                indices.astype(np.int32).reshape(shape), values.reshape(shape), width
            )
        found = SparseArray(np.full(shape, ABSENT, np.int32), np.zeros(shape, values.dtype), width)
        used = np.arange(shape[1]) < counts[:, None]
        found.indices[used], found.values[used] = indices, values
        return found

    @staticmethod
    def from_scipy(matrix: Any) -> SparseArray:
        rows = matrix.reshape(-1, matrix.shape[-1]).tocsr()
        count = rows.indptr[-1]
        return SparseArray.from_runs(
            np.diff(rows.indptr), rows.indices[:count], rows.data[:count].copy(), rows.shape[1]
        )

    @staticmethod
    def from_dense(array: Array) -> SparseArray:
        rows = array.reshape(-1, array.shape[-1])
        used = rows != 0
        found = SparseArray.from_runs(used.sum(1), used.nonzero()[1], rows[used], rows.shape[1])
        return found.reshape(array.shape)

    @property
    def shape(self) -> Shape:
        return *self.indices.shape[:-1], self.width

    @property
    def ndim(self) -> int:
        return self.indices.ndim

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> SparseArray:
        """The key may index any axes but the last."""
        return SparseArray(self.indices[key], self.values[key], self.width)

    def astype(self, dtype: Any, copy: bool = True) -> SparseArray:
        return SparseArray(self.indices, self.values.astype(dtype, copy=copy), self.width)

    def copy(self) -> SparseArray:
        return SparseArray(self.indices.copy(), self.values.copy(), self.width)

    def reshape(self, *shape: Any) -> SparseArray:
        *leading, width = shape[0] if isinstance(shape[0], tuple) else shape
        flat = self
        if width != self.width:
            flat = SparseArray.from_scipy(self.to_scipy().reshape(-1, width))
        lists = (*leading, flat.indices.shape[-1])
        return SparseArray(flat.indices.reshape(lists), flat.values.reshape(lists), width)

    def widened(self, entries: int) -> SparseArray:
        """With room for at least that many entries in each list."""
        if (more := entries - self.indices.shape[-1]) <= 0:
            return self
        padding = [(0, 0)] * (self.ndim - 1) + [(0, more)]
        indices = np.pad(self.indices, padding, constant_values=ABSENT)
        return SparseArray(indices, np.pad(self.values, padding), self.width)

    def toarray(self) -> Array:
        dense = np.zeros(self.shape, self.dtype)
        starts = np.arange(0, dense.size, self.width).reshape(*self.shape[:-1], 1)
        used = self.indices != ABSENT
        np.add.at(dense.reshape(-1), (starts + self.indices)[used], self.values[used])
        return dense

    def to_scipy(self) -> Any:
        """A CSR matrix with a row for each vector."""
        from scipy.sparse import csr_matrix  # It takes a fifth of a second to load.

        used = self.indices != ABSENT
        ends = np.append(0, np.cumsum(used.sum(-1)))
        return csr_matrix(
            (self.values[used], self.indices[used], ends), (len(ends) - 1, self.width)
        )


Rows = Array | SparseArray


def dense(rows: Rows) -> Array:
    return rows.toarray() if isinstance(rows, SparseArray) else rows


def concatenate(parts: Sequence[Rows]) -> Rows:
    """Along the first axis. The result is sparse if all parts are."""
    sparse = [part for part in parts if isinstance(part, SparseArray)]
    if len(sparse) < len(parts) or len({part.width for part in sparse}) != 1:
        return np.concatenate([dense(part) for part in parts])
    entries = max(part.indices.shape[-1] for part in sparse)
    sparse = [part.widened(entries) for part in sparse]
    indices = np.concatenate([part.indices for part in sparse])
    return SparseArray(indices, np.concatenate([part.values for part in sparse]), sparse[0].width)
