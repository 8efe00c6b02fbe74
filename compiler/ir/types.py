"""Element types, tensor types and physical layouts."""

from __future__ import annotations

import importlib
import math
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt

from gradloom.compiler.errors import OpTypeError
from gradloom.compiler.ir.dims import exact_quotient

Array = npt.NDArray[Any]
Shape = tuple[int, ...]
Layout = tuple[int, ...]
"""A tensor's axes in memory order, slowest first. (0, 2, 3, 1) stores NCHW data channels last."""
CHANNELS_LAST: Layout = (0, 2, 3, 1)
FILTER_LAYOUT: Layout = (2, 3, 1, 0)
ALIGNMENT = 64
"""Bytes. Every buffer starts on a cache line."""


class DType(Enum):
    BOOL = "bool"
    I8 = "i8"
    I16 = "i16"
    I32 = "i32"
    I64 = "i64"
    U8 = "u8"
    U16 = "u16"
    U32 = "u32"
    U64 = "u64"
    F16 = "f16"
    BF16 = "bf16"
    F32 = "f32"
    F64 = "f64"
    C64 = "c64"
    C128 = "c128"

    def __init__(self, text: str) -> None:
        self.kind = "f" if text == "bf16" else text[0]
        """NumPy's letter for its family."""
        self.itemsize = 1 if text == "bool" else int(text.lstrip("bcfiu")) // 8
        self.is_float = self.kind == "f"
        self.is_narrow_float = self.is_float and self.itemsize == 2
        """A storage format, whose sums and functions are computed in float32."""
        self.is_complex = self.kind == "c"
        self.is_inexact = self.kind in "fc"
        """Only such values have gradients."""
        self.is_integer = self.kind in "iu"
        self.is_signed = self.kind in "if"

    __hash__ = object.__hash__  # Enum's own is written in Python, and every instruction asks.

    def __str__(self) -> str:
        return self.value

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        code = "?" if self is DType.BOOL else f"{self.kind}{self.itemsize}"
        found: np.dtype[Any] = np.dtype(_ml_dtypes().bfloat16 if self is DType.BF16 else code)
        return found

    @cached_property
    def finfo(self) -> np.finfo[Any]:
        """A float's limits. Before release 2.4, NumPy's own does not know bfloat16."""
        limits: np.finfo[Any] = (_ml_dtypes() if self is DType.BF16 else np).finfo(self.numpy)
        return limits

    @property
    def real(self) -> DType:
        """The type of a complex number's parts. Any other is its own."""
        return {DType.C64: DType.F32, DType.C128: DType.F64}.get(self, self)

    @property
    def complex(self) -> DType:
        """The complex type whose parts hold this float."""
        return DType.C128 if self.real is DType.F64 else DType.C64

    @staticmethod
    def of(dtype: npt.DTypeLike) -> DType:
        given = np.dtype(dtype)
        found = _FROM_NUMPY.get(given)
        if found is None and not _is_bfloat16(given):
            raise OpTypeError(f"tensors of type {given} are not supported")
        return found or DType.BF16


_FROM_NUMPY = {dtype.numpy: dtype for dtype in DType if dtype is not DType.BF16}


def _ml_dtypes() -> Any:
    """It takes most of a second to import, which only scripts that use bfloat16 should pay."""
    return importlib.import_module("ml_dtypes")


def _is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ == "bfloat16"


def kind_of(array: Array) -> str:
    """As `array.dtype.kind`, which does not count bfloat16 among the floats."""
    return "f" if _is_bfloat16(array.dtype) else array.dtype.kind


@dataclass(frozen=True, slots=True)
class TensorType:
    dtype: DType
    shape: Shape = ()

    @staticmethod
    def of(array: Array) -> TensorType:
        return TensorType(DType.of(array.dtype), array.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def with_shape(self, shape: Shape) -> TensorType:
        return TensorType(self.dtype, shape)

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


def row_major(rank: int) -> Layout:
    return tuple(range(rank))


def strides_of(shape: Shape, layout: Layout) -> tuple[int, ...]:
    """The distance in elements between neighbours along each logical axis."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(layout):
        strides[axis] = step
        step *= shape[axis]
    return tuple(strides)


def moving_axes(shape: Shape, layout: Layout) -> Layout:
    """A layout without its axes of length one, whose place does not affect memory."""
    return tuple(axis for axis in layout if shape[axis] != 1)


def same_memory(shape: Shape, first: Layout, second: Layout) -> bool:
    return first == second or moving_axes(shape, first) == moving_axes(shape, second)


def other_axes(rank: int, *axes: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(rank) if axis not in axes)


def state_layout(type: TensorType) -> Layout:
    """Depends on the type alone, so that all the graphs that share a parameter agree."""
    return FILTER_LAYOUT if type.rank == 4 and not type.dtype.is_complex else row_major(type.rank)


def matching_runs(before: Shape, after: Shape) -> list[tuple[list[int], list[int]]]:
    """Split the axes longer than one into the shortest runs that hold the same elements."""
    if 0 in before:
        return []
    old, new = ([axis for axis, n in enumerate(shape) if n != 1] for shape in (before, after))
    runs = []
    while old:
        left, right = [old.pop(0)], [new.pop(0)]
        ours, theirs = before[left[0]], after[right[0]]
        while ours != theirs:
            # Divisibility, unlike order, does not depend on a symbol's value.
            if exact_quotient(ours, theirs) is None:
                left.append(old.pop(0))
                ours *= before[left[-1]]
            else:
                right.append(new.pop(0))
                theirs *= after[right[-1]]
        runs.append((left, right))
    return runs
