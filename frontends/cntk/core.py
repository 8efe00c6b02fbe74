"""Batches of data, dense or sparse, with or without sequences."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_value
from gradloom.runtime.data.sparse import ABSENT, Rows, SparseArray, concatenate, dense

__all__ = ["NDArrayView", "Value", "asarray", "asvalue"]


def _rows(data: Any) -> Rows:
    """Any kind of data as floats, which stay sparse if they are."""
    rows: Rows
    if isinstance(data, Value | NDArrayView):
        rows = data._padded()
    elif isinstance(data, SparseArray):
        rows = data
    elif hasattr(data, "tocsr"):
        rows = SparseArray.from_scipy(data)
    elif hasattr(data, "end_of_sweep"):
        rows = _rows(data.data)
    else:
        rows = np.asarray(asarray(data))
    return rows if rows.dtype.kind == "f" else rows.astype(np.float32)


def _dense(data: Any) -> Array:
    return dense(_rows(data))


def _for_script(rows: Rows) -> Any:
    """SciPy has only matrices, so sparse data of another rank is given densely."""
    return rows.to_scipy() if isinstance(rows, SparseArray) and rows.ndim == 2 else dense(rows)


class _Data:
    """What a view and a Value have in common."""

    is_valid, is_read_only = True, False
    _steps: Rows

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Earlier releases' pickles have another name for the steps, and no start flags."""
        vars(self).update({"_follows": None, "_steps": state.pop("_array", None)} | state)

    @property
    def dtype(self) -> Any:
        return self._steps.dtype.type

    @property
    def is_sparse(self) -> bool:
        return isinstance(self._steps, SparseArray)

    def _padded(self) -> Rows:
        return self._steps

    def asarray(self) -> Any:
        return _for_script(self._padded())


class NDArrayView(_Data):
    def __init__(self, shape: Any, data_type: Any = np.float32, device: Any = None) -> None:
        self._steps = np.zeros(shape, data_type)

    @staticmethod
    def from_dense(
        np_array: Any, device: Any = None, read_only: bool = False, borrow: bool = False
    ) -> NDArrayView:
        view = NDArrayView(())
        view._steps = _rows(np_array) if borrow else _rows(np_array).copy()
        return view

    from_data = from_dense

    @staticmethod
    def from_csr(
        csr_array: Any,
        device: Any = None,
        read_only: bool = False,
        borrow: bool = False,
        shape: Any = None,
    ) -> NDArrayView:
        rows = _rows(csr_array)
        if shape is not None and math.prod(shape) != rows.size:
            raise bad_value(f"a matrix of shape {rows.shape} cannot be given the shape {shape}")
        return NDArrayView.from_dense(rows if shape is None else rows.reshape(tuple(shape)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._steps.shape

    to_ndarray = _Data.asarray


class Value(_Data):
    """It looks padded to its longest sequence, but holds only the real steps."""

    ONE_HOT_SKIP = 2**32 - 1

    def __init__(self, batch: Any, seq_starts: Any = None, device: Any = None) -> None:
        self._steps = _rows(batch)
        self._lengths: Array | None = None
        """If set, `_steps` holds sequences of these lengths, end to end."""
        self._follows: Array | None = None
        """For each sequence, the one of the minibatch before that it goes on from, or -1.

        It is None if all sequences start here.
        """
        if isinstance(batch, Value):
            vars(self).update(vars(batch))
        if seq_starts is not None:
            self._continue(np.logical_not(seq_starts))

    def _continue(self, continues: Any) -> None:
        flags = np.asarray(continues, bool)
        if flags.size and flags.shape != (len(self),):
            raise bad_value(f"{len(self)} sequences need as many start flags, not {flags.size}")
        self._follows = np.where(flags, np.arange(len(flags)), -1) if flags.any() else None

    @property
    def _continues(self) -> Array | None:
        return None if self._follows is None else self._follows >= 0

    @staticmethod
    def packed(
        steps: Any, lengths: Any = None, is_sparse: bool = False, continues: Any = None
    ) -> Value:
        """From sequences laid end to end. Without `lengths`, each has one step."""
        value = Value(steps)
        rows = value._steps
        if is_sparse and not isinstance(rows, SparseArray):
            value._steps = SparseArray.from_dense(rows)
        value._lengths = np.ones(len(rows), np.int64) if lengths is None else np.asarray(lengths)
        if continues is not None:
            value._continue(continues)
        return value

    @staticmethod
    def create(
        var: Any, data: Any, seq_starts: Any = None, device: Any = None, read_only: bool = False
    ) -> Value:
        var = getattr(var, "output", var)
        if not isinstance(data, list | tuple) or not data:
            return Value(data, seq_starts)
        if var.has_sequence_axis():
            parts = [_as_samples(var.shape, _rows(part)) for part in data]
            return Value(Value.packed(concatenate(parts), list(map(len, parts))), seq_starts)
        if hasattr(data[0], "tocsr"):
            data = concatenate([_as_samples(var.shape, _rows(part)) for part in data])
        return Value(data, seq_starts)

    @staticmethod
    def one_hot(batch: Any, num_classes: Any, dtype: Any = None, device: Any = None) -> Value:
        """With a shape for `num_classes`, each step takes an index for each of its vectors."""
        *leading, width = np.atleast_1d(num_classes).tolist()
        nested = len(batch) > 0 and np.ndim(batch[0]) > 0
        indices = np.asarray(list(itertools.chain.from_iterable(batch)) if nested else batch)
        skipped = indices == Value.ONE_HOT_SKIP
        if not (skipped | ((indices >= 0) & (indices < width) & (indices % 1 == 0))).all():
            raise bad_value(f"one-hot indices must be whole numbers from 0 to {width - 1}")
        counts = np.array([len(part) for part in batch] if nested else [len(batch)])
        lengths, left_over = np.divmod(counts, math.prod(leading))
        if left_over.any():
            raise bad_value(f"each one-hot step of shape {num_classes} needs {leading} indices")
        indices = np.where(skipped, ABSENT, indices.astype(np.int64)).reshape(-1, *leading)
        steps = SparseArray.one_hot(indices, width, dtype or np.float32)
        return Value.packed(steps, lengths) if nested else Value(steps)

    @property
    def _array(self) -> Array:
        return dense(self._steps)

    @property
    def shape(self) -> tuple[int, ...]:
        if self._lengths is None:
            return self._steps.shape
        return len(self._lengths), int(self._lengths.max(initial=0)), *self._steps.shape[1:]

    @property
    def data(self) -> NDArrayView:
        return NDArrayView.from_dense(self._padded(), borrow=True)

    @property
    def mask(self) -> Array:
        """2 at a sequence's start, 1 within it and 0 past its end."""
        lengths = np.ones(len(self), int) if self._lengths is None else self._lengths
        mask: Array = (np.arange(lengths.max(initial=0)) < lengths[:, None]).astype(np.int8)
        mask[:, :1] += 1 if self._continues is None else ~self._continues[:, None]
        return mask

    def masked_count(self) -> int:
        return int((self.mask == 0).sum())

    def __len__(self) -> int:
        return self.shape[0]

    def deep_clone(self, read_only: bool = False) -> Value:
        clone = Value(self)
        clone._steps = self._steps.copy()
        return clone

    def _padded(self) -> Rows:
        steps = self._steps
        if self._lengths is None or (self._lengths == self.shape[1]).all():
            return steps.reshape(self.shape)
        real = self.mask > 0
        if isinstance(steps, SparseArray):
            indices = _spread(steps.indices, real, ABSENT)
            return SparseArray(indices, _spread(steps.values, real, 0), steps.width)
        return _spread(steps, real, 0)

    def as_sequences(self, variable: Any = None) -> list[Any]:
        """Sparse sequences are SciPy matrices."""
        steps = self._steps
        if self._lengths is not None:
            ends = itertools.pairwise([0, *np.cumsum(self._lengths).tolist()])
            return [_for_script(steps[start:end]) for start, end in ends]
        if isinstance(steps, SparseArray) and steps.ndim == 2:
            return [steps.to_scipy()]
        return [_for_script(steps[number]) for number in range(len(steps))]


def _spread(steps: Array, real: Array, fill: int) -> Array:
    padded = np.full((*real.shape, *steps.shape[1:]), fill, steps.dtype)
    padded[real] = steps
    return padded


def _as_samples(shape: tuple[int, ...], rows: Rows) -> Rows:
    """(samples, *shape). Extents that the variable leaves open are the data's own."""
    if min(shape, default=0) < 0 and rows.ndim >= len(shape):
        own = rows.shape[rows.ndim - len(shape) :]
        shape = tuple(m if n < 0 else n for n, m in zip(shape, own, strict=True))
    size = math.prod(shape)
    is_flat = rows.ndim <= 1 or math.prod(rows.shape[1:]) == size or rows.size == size
    if size <= 0 or rows.size % size or not is_flat:
        raise bad_value(f"expected samples of shape {shape}, but the data has shape {rows.shape}")
    return rows.reshape((rows.size // size, *shape)) if shape else dense(rows).reshape(-1)


def asarray(value: Any, dtype: Any = None) -> Any:
    value = value.asarray() if hasattr(value, "asarray") else value
    if dtype is None:
        return value
    return value.astype(dtype) if hasattr(value, "tocsr") else np.asarray(value, dtype)


def asvalue(variable: Any, data_array: Any) -> Value:
    return Value.create(variable, data_array)
