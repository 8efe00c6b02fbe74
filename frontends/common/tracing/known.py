"""Values whose contents are at hand."""

from __future__ import annotations

from gradloom.compiler.ir import Array, TensorType, Value


class Known(Value):
    """Nothing changes its array, so tensors and views of it can share it."""

    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        super().__init__(TensorType.of(array))
        self.array = array

    def __reduce__(self) -> tuple[type[Known], tuple[Array]]:
        return Known, (self.array,)


class SharedArray(Known):
    """One tensor's array, which the script also has and may change at any time."""

    __slots__ = ()


def unshared(value: Value) -> Value:
    return Known(value.array.copy()) if type(value) is SharedArray else value
