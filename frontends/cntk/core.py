"""Batches of data, dense or sparse, with or without sequences."""

from __future__ import annotations

import copy
import itertools
import math
from typing import Any, Self

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.cntk._data_types import data_type_to_dtype, numpy_type, type_number
from gradloom.frontends.cntk.device import DeviceDescriptor, cpu
from gradloom.frontends.common.script.location import bad_usage, bad_value
from gradloom.runtime.data.sparse import ABSENT, Rows, SparseArray, concatenate, dense

__all__ = ["NDArrayView", "Value", "asarray", "asvalue", "data_type_to_dtype"]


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
        rows = _numbers(asarray(data))
    return rows if rows.dtype.kind == "f" else rows.astype(np.float32)


def _numbers(data: Any) -> Array:
    try:
        array = np.asarray(data)
        return array if array.dtype.kind in "biuf" else array.astype(np.float32)
    except (TypeError, ValueError):
        raise bad_value(f"expected an array of numbers with even rows, not {data!r:.60}") from None


def _dense(data: Any) -> Array:
    return dense(_rows(data))


def _for_script(rows: Rows) -> Any:
    """SciPy has only matrices, so sparse data of another rank is given densely."""
    return rows.to_scipy() if isinstance(rows, SparseArray) and rows.ndim == 2 else dense(rows)


class _Data:
    """What a view and a Value have in common."""

    is_valid = True
    """A result never shares its memory with a later one."""
    is_read_only = False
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

    @property
    def shape(self) -> tuple[int, ...]:
        return self._steps.shape

    @property
    def device(self) -> DeviceDescriptor:
        """Data stays on the host until a graph is given it."""
        return cpu()

    def get_data_type(self) -> int:
        return type_number(self.dtype)

    def get_storage_format(self) -> int:
        return int(self.is_sparse)

    def __repr__(self) -> str:
        return f"{type(self).__name__}([{' x '.join(map(str, self.shape))}], {self.device})"

    as_string = __repr__

    def _with_steps(self, steps: Rows, read_only: bool) -> Self:
        other = copy.copy(self)
        other._steps, other.is_read_only = steps, read_only
        return other

    def alias(self, read_only: bool = False) -> Self:
        return self._with_steps(self._steps, read_only or self.is_read_only)

    def copy_from(self, source: _Data) -> None:
        if source.shape != self.shape:
            raise bad_value(f"{self} cannot be filled from {source}")
        self._write(source._steps)

    def _write(self, steps: Rows) -> None:
        """In place if it can be, so that aliases and slices see the change."""
        if self.is_read_only:
            raise bad_usage(f"{self} is read-only")
        if isinstance(self._steps, SparseArray) or steps.shape != self._steps.shape:
            self._steps = steps.copy()
        else:
            self._steps[...] = dense(steps)

    def _padded(self) -> Rows:
        return self._steps

    def asarray(self) -> Any:
        return _for_script(self._padded())


class NDArrayView(_Data):
    def __init__(self, shape: Any, data_type: Any = np.float32, device: Any = None) -> None:
        self._steps = np.zeros(shape, numpy_type(data_type))

    @staticmethod
    def from_dense(
        np_array: Any, device: Any = None, read_only: bool = False, borrow: bool = False
    ) -> NDArrayView:
        view = NDArrayView(())
        view._steps = _rows(np_array) if borrow else _rows(np_array).copy()
        view.is_read_only = read_only
        return view

    @staticmethod
    def from_data(
        data: Any, device: Any = None, read_only: bool = False, borrow: bool = False
    ) -> NDArrayView:
        return NDArrayView.from_dense(data, device, read_only, borrow)

    @staticmethod
    def from_csr(
        csr_array: Any,
        device: Any = None,
        read_only: bool = False,
        borrow: bool = False,
        shape: Any = None,
    ) -> NDArrayView:
        rows = _rows(csr_array)
        shape = rows.shape if shape is None else tuple(shape)
        if math.prod(shape) != rows.size or shape[-1:] != rows.shape[-1:]:
            raise bad_value(f"a matrix of shape {rows.shape} cannot be given the shape {shape}")
        return NDArrayView.from_dense(rows.reshape(shape), read_only=read_only)

    @staticmethod
    def random_uniform_float(
        shape: Any, low: float, high: float, seed: int, device: Any = None
    ) -> NDArrayView:
        wide = NDArrayView.random_uniform_double(shape, low, high, seed)
        return NDArrayView.from_dense(wide._steps.astype(np.float32))

    @staticmethod
    def random_uniform_double(
        shape: Any, low: float, high: float, seed: int, device: Any = None
    ) -> NDArrayView:
        return NDArrayView.from_dense(np.random.default_rng(seed).uniform(low, high, shape))

    def deep_clone(self, device: Any = None, read_only: bool = False) -> NDArrayView:
        """The flag may also come first."""
        return self._with_steps(self._steps.copy(), read_only or device is True)

    def as_shape(self, shape: Any) -> NDArrayView:
        shape = tuple(np.atleast_1d(shape).astype(int).tolist())
        if math.prod(shape) != self._steps.size:
            raise bad_value(f"{self} cannot be given the shape {shape}")
        return self._with_steps(self._steps.reshape(shape), self.is_read_only)

    def slice_view(self, start_offset: Any, extent: Any, read_only: bool = True) -> NDArrayView:
        """`extent` is for the last axes. The others are cut to one element, and dropped."""
        sizes = (1,) * (len(self.shape) - len(extent)) + tuple(extent)
        cuts = [slice(start, start + n) for start, n in zip(start_offset, sizes, strict=False)]
        fits = (0 <= x.start < x.stop <= n for x, n in zip(cuts, self.shape, strict=False))
        if not len(start_offset) == len(sizes) == len(self.shape) or not all(fits):
            raise bad_value(f"{self} has no slice of {tuple(extent)} at {tuple(start_offset)}")
        part = dense(self._steps)[tuple(cuts)].reshape(tuple(extent))
        steps = SparseArray.from_dense(part) if self.is_sparse else part
        return self._with_steps(steps, read_only or self.is_read_only)

    def set_value(self, value: float) -> None:
        self._write(np.full(self.shape, value, self.dtype))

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
        """A list holds sequences. For a variable without that axis, each has one step."""
        var = getattr(var, "output", var)
        if seq_starts and isinstance(data, np.ndarray):
            data = list(data)
        is_list = isinstance(data, list | tuple) and len(data) > 0
        if is_list and (var.has_sequence_axis() or (var.dynamic_axes and not np.isscalar(data[0]))):
            parts = [_as_samples(var.shape, _rows(part)) for part in data]
            data = Value.packed(concatenate(parts), list(map(len, parts)))
        elif is_list and hasattr(data[0], "tocsr"):
            raise bad_value(f"{var} has no batch axis, so it takes one matrix and not a list")
        value = Value(data, seq_starts)
        return value._with_steps(value._steps.astype(var.dtype, copy=False), read_only)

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
        return self._with_steps(self._steps.copy(), read_only)

    def copy_from(self, source: _Data) -> None:
        super().copy_from(source)
        self._lengths, self._follows = (getattr(source, x, None) for x in ("_lengths", "_follows"))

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
