"""Large values that are not computed until they are needed, and then perhaps only in pieces."""

from collections.abc import Iterable

import numpy as np

from gradloom.compiler.ir import Array, TensorType, Value
from gradloom.frontends.common.tracing.base_tensor import BaseTensor
from gradloom.frontends.common.tracing.known import Known
from gradloom.runtime import State
from gradloom.runtime.state.served import DeferredState, Pieces, fill


class Deferred(Known):
    __slots__ = ("pieces",)

    def __init__(self, type: TensorType, pieces: Pieces) -> None:
        Value.__init__(self, type)
        self.pieces: Pieces | None = pieces
        """None once there is an array, which the script may change."""

    def __getattr__(self, name: str) -> Array:
        if name != "array" or not self.pieces:
            raise AttributeError(name)
        array = np.empty(self.shape, self.dtype.numpy)
        fill(array, self.pieces())
        self.array, self.pieces = array, None
        return array


def deferred_state(tensor: BaseTensor) -> State | None:
    """State with the tensor's value, if that has yet to be computed."""
    value = None if tensor._state else tensor._value
    if isinstance(value, Deferred) and value.pieces:
        return DeferredState(value.type, value.pieces)
    return None


def pieces_of(tensor: BaseTensor) -> Iterable[Array]:
    """The rows of a tensor outside any trace."""
    if state := tensor._state or deferred_state(tensor):
        return state.pieces()
    assert isinstance(tensor._value, Known)
    return [tensor._value.array]
