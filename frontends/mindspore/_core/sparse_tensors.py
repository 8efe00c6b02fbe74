"""Sparse tensors: records of dense ones, which pass through compiled calls as tuples do."""

from __future__ import annotations

import copy
from typing import Any, ClassVar, Self, TypeVar

from gradloom.compiler.ir import Shape
from gradloom.frontends.common.arrays.selection import scattering, sparse_arrays
from gradloom.frontends.common.script.location import bad_type, bad_value, missing_name
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.tensors import Tensor, operation

__all__ = ["COOTensor", "CSRTensor", "RowTensor", "RowTensorInner", "SparseTensor"]

_Kind = TypeVar("_Kind")
_Entries = tuple[Tensor, ...]
"""Coordinates and values."""
_densified = operation(scattering.scatter_into_zeros)
_coalesced, _joined = operation(sparse_arrays.coalesced), operation(sparse_arrays.joined)


def _index_tensor(owner: str, name: str, given: Any, rank: int) -> Tensor:
    if not isinstance(given, Tensor) or not given._type.dtype.is_integer:
        shown = given._type if isinstance(given, Tensor) else type(given).__name__
        raise bad_type(f"the {name} of a {owner} must be a tensor of integers, not {shown}")
    if given.ndim != rank:
        raise bad_value(f"the {name} of a {owner} must have rank {rank}, not be {given._type}")
    return given


class _Sparse(trees.Record):
    _PARTS: ClassVar[tuple[str, ...]] = ("indices", "values")
    _INDEX_RANK: ClassVar[int] = 1

    def __init__(self, indices: Any, values: Any, shape: Any) -> None:
        kind = type(self).__name__
        self._indices = _index_tensor(kind, "indices", indices, self._INDEX_RANK)
        if not isinstance(values, Tensor) or not isinstance(shape, tuple | list):
            raise bad_type(f"a {kind} needs a tensor of values, and a tuple for its shape")
        self._values, self._shape = values, tuple(shape)
        if len(shape) < self._depth or values.shape != (indices.shape[0], *shape[self._depth :]):
            parts = f"indices {indices._type} and values {values._type}"
            raise bad_value(f"{parts} do not make a {kind} of shape {list(shape)}")

    @classmethod
    def _parts_of(cls, other: Any) -> tuple[Any, ...]:
        return require(cls, other).to_tuple()

    @property
    def _depth(self) -> int:
        """How many axes are sparse."""
        return self._indices.shape[1]

    @property
    def _entries(self) -> _Entries:
        return self._indices, self._values

    @property
    def indices(self) -> Tensor:
        return self._indices

    @property
    def values(self) -> Tensor:
        return self._values

    @property
    def shape(self) -> Shape:
        return self._shape

    dense_shape = shape

    @property
    def dtype(self) -> mstype.Type:
        return self._values.dtype

    @property
    def size(self) -> int:
        """The number of values that it holds."""
        return self._values.numel()

    @property
    def itemsize(self) -> int:
        return self._values.itemsize

    @property
    def ndim(self) -> int:
        return len(self._shape)

    def to_tuple(self) -> tuple[Any, ...]:
        return *(getattr(self, name) for name in self._PARTS), self._shape

    def to_dense(self) -> Tensor:
        return _densified(*self._entries, self._shape, type(self).__name__)

    def _with_values(self, values: Tensor) -> Self:
        other = copy.copy(self)
        other._values = values
        return other

    def astype(self, dtype: Any) -> Self:
        return self._with_values(Tensor(self._values, dtype))

    def abs(self) -> Self:
        return self._with_values(abs(self._values))

    def __neg__(self) -> Self:
        return self._with_values(-self._values)

    def _sampled(self, dense: Any) -> Any:
        """A dense operand's elements at the places of the values."""
        if isinstance(dense, int | float):
            return dense
        dense = require(Tensor, dense)
        return operation(sparse_arrays.sampled)(self._entries[0], dense, self._shape)

    def __mul__(self, other: Any) -> Self:
        return self._with_values(self._values * self._sampled(other))

    def __truediv__(self, other: Any) -> Self:
        return self._with_values(self._values / self._sampled(other))

    def _entries_with(self, other: Any) -> _Entries:
        if require(type(self), other).shape != self._shape:
            raise bad_value(f"sparse shapes {list(self._shape)} and {list(other.shape)} differ")
        return _joined(self._entries, other._entries)

    def __getattr__(self, name: str) -> Any:
        raise missing_name(type(self).__name__, name)

    def __repr__(self) -> str:
        parts = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._PARTS)
        return f"{type(self).__name__}(shape={list(self._shape)}, dtype={self.dtype}, {parts})"


def require(kind: type[_Kind], given: Any) -> _Kind:
    if not isinstance(given, kind):
        raise bad_type(f"expected a {kind.__name__}, not {type(given).__name__}")
    return given


class RowTensor(_Sparse):
    """Some rows of a tensor whose others are zero."""

    def __init__(
        self, indices: Any = None, values: Any = None, shape: Any = None, row_tensor: Any = None
    ) -> None:
        super().__init__(*self._parts_of(row_tensor) if row_tensor else (indices, values, shape))

    @property
    def _depth(self) -> int:
        return 1

    @property
    def _entries(self) -> _Entries:
        return self._indices[:, None], self._values

    def __add__(self, other: Any) -> RowTensor:
        indices, values = self._entries_with(other)
        return RowTensor(indices[:, 0], values, self._shape)


RowTensorInner = RowTensor


class COOTensor(_Sparse):
    """A row of coordinates for each value."""

    _INDEX_RANK = 2

    def __init__(
        self, indices: Any = None, values: Any = None, shape: Any = None, coo_tensor: Any = None
    ) -> None:
        super().__init__(*self._parts_of(coo_tensor) if coo_tensor else (indices, values, shape))

    def coalesce(self) -> COOTensor:
        return _coordinate_form(_coalesced(*self._entries), self._shape)

    def to_csr(self) -> CSRTensor:
        if self._depth != 2:
            raise bad_value(f"only a matrix has compressed rows, not shape {list(self._shape)}")
        ordered = operation(sparse_arrays.in_order)(*self._entries, self._shape)
        return _compressed(ordered, self._shape)

    def add(self, other: COOTensor, thresh: Any) -> COOTensor:
        """Where two values meet and the magnitude of their sum is below `thresh`, it goes."""
        return _coordinate_form(_coalesced(*self._entries_with(other), thresh), self._shape)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Tensor):
            return operation(sparse_arrays.add_dense)(*self._entries, self._shape, other)
        return _coordinate_form(_coalesced(*self._entries_with(other)), self._shape)

    def __sub__(self, other: Any) -> Any:
        return self + -other


class SparseTensor(COOTensor):
    """The name that early releases have for a COOTensor."""

    def __init__(
        self, indices: Any, values: Any, shape: Any = None, dense_shape: Any = None
    ) -> None:
        super().__init__(indices, values, dense_shape if shape is None else shape)


class CSRTensor(_Sparse):
    """The values row by row, the column of each, and where each row starts among them."""

    _PARTS = ("indptr", "indices", "values")

    def __init__(
        self,
        indptr: Any = None,
        indices: Any = None,
        values: Any = None,
        shape: Any = None,
        csr_tensor: Any = None,
    ) -> None:
        indptr, *rest = (
            self._parts_of(csr_tensor) if csr_tensor else (indptr, indices, values, shape)
        )
        super().__init__(*rest)
        self._indptr = _index_tensor("CSRTensor", "indptr", indptr, 1)
        if indptr.shape[0] != self._shape[0] + 1:
            raise bad_value(f"the indptr, {indptr._type}, does not fit {self._shape[0]} rows")

    @property
    def indptr(self) -> Tensor:
        return self._indptr

    @property
    def _depth(self) -> int:
        return 2

    @property
    def _entries(self) -> _Entries:
        return operation(sparse_arrays.coordinates_of)(self._indptr, self._indices), self._values

    def to_coo(self) -> COOTensor:
        return _coordinate_form(self._entries, self._shape)

    def mv(self, dense_vector: Tensor) -> Tensor:
        """The vector is a column."""
        dense = require(Tensor, dense_vector)
        return operation(sparse_arrays.times_dense)(*self._entries, self._shape, dense)

    def mm(self, matrix: Tensor | CSRTensor) -> Any:
        if not isinstance(matrix, CSRTensor):
            return self.mv(matrix)
        if self.ndim != 2 or matrix.ndim != 2 or self._shape[1] != matrix.shape[0]:
            raise bad_value(f"shapes {list(self._shape)} and {list(matrix.shape)} do not multiply")
        product = operation(sparse_arrays.times_sparse)(self._entries, matrix._entries)
        return _compressed(product, (self._shape[0], matrix.shape[1]))

    def sum(self, axis: int) -> Tensor:
        return operation(sparse_arrays.reduce_sum)(*self._entries, self._shape, axis)

    def add(self, b: CSRTensor, alpha: Tensor | float, beta: Tensor | float) -> CSRTensor:
        return self * alpha + require(CSRTensor, b) * beta

    def __add__(self, other: Any) -> CSRTensor:
        return _compressed(_coalesced(*self._entries_with(other)), self._shape)

    def __sub__(self, other: CSRTensor) -> CSRTensor:
        return self + -other

    def _transposed(self) -> CSRTensor:
        indices, values = self._entries
        return COOTensor(indices[:, ::-1], values, self._shape[::-1]).to_csr()


def _coordinate_form(entries: _Entries, shape: Shape) -> COOTensor:
    indices, values = entries
    return COOTensor(indices, values, shape)


def _compressed(ordered: _Entries, shape: Shape) -> CSRTensor:
    indices, values = ordered
    indptr = operation(sparse_arrays.compress_rows)(indices[:, 0], shape[0])
    return CSRTensor(indptr, indices[:, 1], values, shape)


def to_coo(x: Tensor) -> COOTensor:
    """The elements that are not zero."""
    return _coordinate_form(operation(sparse_arrays.nonzero_entries)(require(Tensor, x)), x.shape)


def to_csr(x: Tensor) -> CSRTensor:
    """The elements of a matrix that are not zero."""
    if require(Tensor, x).ndim != 2:
        raise bad_value(f"only a matrix has compressed rows, not {x._type}")
    return _compressed(to_coo(x)._entries, x.shape)


def with_indices_of(arguments: Any, gradients: Any) -> Any:
    """The gradient of a sparse argument has that argument's places."""

    def is_sparse(item: Any) -> bool:
        return isinstance(item, _Sparse)

    given = iter(trees.flatten(arguments, is_sparse)[0])
    return trees.map_leaves(lambda x: next(given)._with_values(x.values), gradients, is_sparse)
