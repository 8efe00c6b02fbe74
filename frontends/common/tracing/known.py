"""Values whose contents are at hand."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array, DType, Shape, TensorType, Value
from gradloom.compiler.ir.types import row_major
from gradloom.runtime.state.device_array import DeviceArray, Stored

_as_array, _as_for_device = attrgetter("array"), methodcaller("for_device")
nominal_layout = cache(row_major)
"""How a known value really lies in memory, its array's strides say."""


@lru_cache(4096)
def shared_type(dtype: np.dtype[Any], shape: Shape) -> TensorType:
    """Mostly one object for equal types, so that tables can go by its identity."""
    return TensorType(DType.of(dtype), shape)


class Known(Value):
    """Nothing changes its array, so tensors and views of it can share it."""

    __slots__ = ("_for_device", "array")
    _for_device: DeviceArray
    is_waiting = False
    """Whether asking for the array would first have to compute or copy it."""

    def __init__(self, array: Array) -> None:
        self.type, self.layout = shared_type(array.dtype, array.shape), nominal_layout(array.ndim)
        self.name = self.node = None
        self.array = array

    def for_device(self) -> Stored:
        """The same object every time, by which a GPU knows what it need not be sent again."""
        if not hasattr(self, "_for_device"):
            array = self.array
            self._for_device = DeviceArray(array.dtype, array.shape, array)
        return self._for_device

    def __reduce__(self) -> tuple[type[Known], tuple[Array]]:
        return Known, (self.array,)


class _OnDevice(Known):
    """Asking for its array waits for the device, and brings it to the host."""

    __slots__ = ()

    def __init__(self, tensor: DeviceArray) -> None:
        self.type = shared_type(tensor.dtype, tensor.shape)
        self.layout, self._for_device = nominal_layout(len(tensor.shape)), tensor
        self.name = self.node = None

    @property
    def array(self) -> Array:  # type: ignore[override]
        return self._for_device.read()


def known_value(tensor: Stored) -> Known:
    return _OnDevice(tensor) if isinstance(tensor, DeviceArray) else Known(tensor)


def input_maker(device: str) -> Callable[[Known], Stored]:
    """What an executable on that device is best given for a value."""
    return _as_for_device if device == "cuda" else _as_array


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

    def for_device(self) -> Stored:
        return self.array


def unshared(value: Value) -> Value:
    return Known(value.array.copy()) if type(value) is SharedArray else value
