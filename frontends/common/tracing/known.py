"""Values whose contents are at hand."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array, DType, Shape, TensorType, Value
from gradloom.compiler.ir.types import row_major

nominal_layout = cache(row_major)
"""How a known value really lies in memory, its array's strides say."""


@lru_cache(4096)
def shared_type(dtype: np.dtype[Any], shape: Shape) -> TensorType:
    """Mostly one object for equal types, so that tables can go by its identity."""
    return TensorType(DType.of(dtype), shape)


class Known(Value):
    """Nothing changes its array, so tensors and views of it can share it."""

    __slots__ = ("array",)
    is_waiting = False
    """Whether asking for the array would first have to compute or copy it."""

    def __init__(self, array: Array) -> None:
        self.type, self.layout = shared_type(array.dtype, array.shape), nominal_layout(array.ndim)
        self.name = self.node = None
        self.array = array

    def __reduce__(self) -> tuple[type[Known], tuple[Array]]:
        return Known, (self.array,)


def known_number(number: float, dtype: np.dtype[Any]) -> Known:
    """Mostly one object for equal numbers, so that a pending graph takes it as one input."""
    # The two zeros are equal as keys.
    return _nonzero_number(number, dtype) if number else Known(np.array(number, dtype))


@lru_cache(256)
def _nonzero_number(number: float, dtype: np.dtype[Any]) -> Known:
    return Known(np.array(number, dtype))


class SharedArray(Known):
    """One tensor's array, which the script also has and may change at any time."""

    __slots__ = ()


def unshared(value: Value) -> Value:
    return Known(value.array.copy()) if type(value) is SharedArray else value
