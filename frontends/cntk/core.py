"""Batches of data, dense or one-hot, with or without sequences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_value, unsupported

__all__ = ["NDArrayView", "Value", "asarray", "asvalue"]


def _dense(data: Any) -> Array:
    data = data.toarray() if hasattr(data, "toarray") else asarray(data)
    array = np.asarray(data)
    return array if array.dtype.kind == "f" else array.astype(np.float32)


class NDArrayView:
    def __init__(self, shape: Any, data_type: Any = np.float32, device: Any = None) -> None:
        self._array: Array = np.zeros(shape, data_type)

    @staticmethod
    def from_dense(
        np_array: Any, device: Any = None, read_only: bool = False, borrow: bool = False
    ) -> NDArrayView:
        view = NDArrayView(())
        view._array = _dense(np_array) if borrow else _dense(np_array).copy()
        return view

    from_data = from_csr = from_dense

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    def asarray(self) -> Array:
        return self._array

    to_ndarray = asarray


class Value:
    """Sparse data is held densely."""

    def __init__(self, batch: Any, seq_starts: Any = None, device: Any = None) -> None:
        if seq_starts is not None and not all(seq_starts):
            raise unsupported("sequences that continue from an earlier minibatch")
        self._array = _dense(batch)
        self._lengths: Array | None = None
        """If set, the array holds the steps of sequences of these lengths, end to end."""
        self.is_sparse = False

    @staticmethod
    def packed(steps: Array, lengths: Any = None, is_sparse: bool = False) -> Value:
        value = Value(steps)
        value._lengths = np.ones(len(steps), np.int64) if lengths is None else np.asarray(lengths)
        value.is_sparse = is_sparse
        return value

    @staticmethod
    def create(
        var: Any, data: Any, seq_starts: Any = None, device: Any = None, read_only: bool = False
    ) -> Value:
        if isinstance(data, list) and var.has_sequence_axis():
            parts = [_dense(part).reshape(-1, *var.shape) for part in data]
            Value(parts[0], seq_starts)
            return Value.packed(np.concatenate(parts), [len(part) for part in parts])
        return Value(data, seq_starts)

    @staticmethod
    def one_hot(batch: Any, num_classes: Any, dtype: Any = None, device: Any = None) -> Value:
        nested = len(batch) and np.ndim(batch[0])
        indices = np.concatenate(batch) if nested else np.asarray(batch)
        count = int(np.prod(num_classes))
        if ((indices < 0) | (indices >= count)).any():
            raise bad_value(f"one-hot indices must lie from 0 to {count - 1}")
        rows = np.zeros((len(indices), count), dtype or np.float32)
        rows[np.arange(len(indices)), indices.astype(np.intp)] = 1
        value = Value.packed(rows, [len(part) for part in batch]) if nested else Value(rows)
        value.is_sparse = True
        return value

    @property
    def shape(self) -> tuple[int, ...]:
        if self._lengths is None:
            return self._array.shape
        return len(self._lengths), int(self._lengths.max(initial=0)), *self._array.shape[1:]

    @property
    def dtype(self) -> Any:
        return self._array.dtype.type

    @property
    def data(self) -> NDArrayView:
        return NDArrayView.from_dense(self.asarray(), borrow=True)

    @property
    def mask(self) -> Array:
        """2 at a sequence's start, 1 within it and 0 past its end."""
        lengths = np.ones(len(self), int) if self._lengths is None else self._lengths
        steps = np.arange(lengths.max(initial=0))
        return np.asarray((steps < lengths[:, None]).astype(np.int8) + (steps == 0))

    def __len__(self) -> int:
        return self.shape[0]

    def asarray(self) -> Array:
        if self._lengths is None:
            return self._array
        if (self._lengths == self.shape[1]).all():
            return self._array.reshape(self.shape)
        padded = np.zeros(self.shape, self._array.dtype)
        padded[self.mask > 0] = self._array
        return padded

    def as_sequences(self, variable: Any = None) -> Sequence[Array]:
        if self._lengths is None:
            return list(self._array)
        return np.split(self._array, np.cumsum(self._lengths)[:-1])


def asarray(value: Any, dtype: Any = None) -> Any:
    value = value.asarray() if hasattr(value, "asarray") else value
    return value if dtype is None else np.asarray(value, dtype)


def asvalue(variable: Any, data_array: Any) -> Value:
    return Value.create(variable, data_array)
