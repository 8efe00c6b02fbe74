"""Element types, tensor types and physical layouts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum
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
    F32 = "f32"
    F64 = "f64"

    def __init__(self, text: str) -> None:
        code = "?" if text == "bool" else f"{text[0]}{int(text[1:]) // 8}"
        self.numpy: np.dtype[Any] = np.dtype(code)
        self.itemsize = self.numpy.itemsize
        self.is_float = text[0] == "f"
        self.is_integer = text[0] in "iu"
        self.is_signed = text[0] in "if"

    __hash__ = object.__hash__  # Enum's own is written in Python, and every instruction asks.

    def __str__(self) -> str:
        return self.value

    @staticmethod
    def of(dtype: npt.DTypeLike) -> DType:
        found = _FROM_NUMPY.get(np.dtype(dtype))
        if found is None:
            raise OpTypeError(f"tensors of type {np.dtype(dtype)} are not supported")
        return found


_FROM_NUMPY = {dtype.numpy: dtype for dtype in DType}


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
    return FILTER_LAYOUT if type.rank == 4 else row_major(type.rank)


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
