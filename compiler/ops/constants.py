"""Ops without operands."""

import base64
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import Array, DType, Kind, Op, TensorType, Value, register_op
from gradloom.compiler.ir.dims import is_symbolic
from gradloom.compiler.ops.type_rules import require


@register_op("constant", eq=False)
class Constant(Op):
    """A tensor known at compile time. Constants are equal when their bits are."""

    value: Array
    op_kind = Kind.SOURCE
    element_cost = 0

    @cached_property
    def _key(self) -> tuple[TensorType, bytes]:
        return TensorType.of(self.value), self.value.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def infer(self) -> TensorType:
        return TensorType.of(self.value)

    def reference(self) -> Array:
        return self.value

    @classmethod
    def from_text(cls, attributes: dict[str, Any], results: Sequence[TensorType]) -> Self:
        require(len(results) == 1, "constant has one result")
        type, literal = results[0], attributes["value"]
        try:
            flat = _decode(literal, type.dtype)
        except (ValueError, TypeError, ArithmeticError):
            raise OpError(f"the value of this constant is not a list of {type.dtype}") from None
        nested_right = flat.ndim < 2 or flat.shape == type.shape
        require(nested_right, f"lists of shape {list(flat.shape)} cannot fill {type}")
        require(flat.size == type.size, f"{flat.size} elements cannot fill {type}")
        return cls(flat.reshape(type.shape))


def _decode(literal: Any, dtype: DType) -> Array:
    if isinstance(literal, str):
        data = base64.b64decode(literal, validate=True)
        stored = np.uint8 if dtype is DType.BOOL else dtype.numpy.newbyteorder("<")
        return np.frombuffer(data, stored).astype(dtype.numpy)
    given = np.array(literal, object)
    if given.ndim > 32 or not all(isinstance(element, int | float) for element in given.flat):
        raise TypeError
    with np.errstate(over="raise"):
        array = np.array(literal, dtype.numpy)
    if dtype is DType.BF16 and (np.isinf(array) != np.isinf(given.astype(float))).any():
        raise OverflowError  # NumPy reports it only for its own types.
    if not dtype.is_float and (array != given).any():
        raise ValueError
    return array


@register_op("iota")
class Iota(Op):
    """0, 1, 2 and so on."""

    length: int
    dtype: DType = DType.I32
    op_kind = Kind.SOURCE
    element_cost = 0

    def infer(self) -> TensorType:
        require(self.length >= 0, "the length is negative")
        require(self.dtype.is_integer, "iota counts in integers")
        return TensorType(self.dtype, (self.length,))

    def reference(self) -> Array:
        return np.arange(self.length).astype(self.dtype.numpy)


@register_op("extent")
class Extent(Op):
    """A symbolic extent as a scalar."""

    length: int
    dtype: DType = DType.I64
    op_kind = Kind.SOURCE
    element_cost = 0

    def infer(self) -> TensorType:
        return TensorType(self.dtype)

    def reference(self) -> Array:
        return np.array(self.length).astype(self.dtype.numpy)


def constant(value: Any, dtype: DType | None = None) -> Value:
    if is_symbolic(value):
        return Extent(value, dtype or DType.I64)()
    with np.errstate(over="ignore"):
        return Constant(np.array(value, dtype.numpy if dtype else None, order="C"))()
