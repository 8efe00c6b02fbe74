"""Checks and conversions that the ops' type rules and NumPy meanings share."""

from collections.abc import Sequence

import numpy as np

from gradloom.compiler.errors import OpError, OpTypeError
from gradloom.compiler.ir import Array, DType, Shape, TensorType
from gradloom.compiler.ir.dims import is_symbolic
from gradloom.compiler.ir.types import kind_of

_WIDEST = {"f": np.float64, "c": np.complex128}


def require(condition: bool, message: str) -> None:
    if not condition:
        raise OpError(message)


def common_dtype(*types: TensorType) -> DType:
    if any(type.dtype is not types[0].dtype for type in types):
        raise OpTypeError("the operands' element types differ")
    return types[0].dtype


def float_dtype(*types: TensorType) -> DType:
    if not common_dtype(*types).is_float:
        raise OpTypeError("needs floating-point operands")
    return types[0].dtype


def inexact_dtype(*types: TensorType) -> DType:
    """Floats or complex numbers."""
    return types[0].dtype if common_dtype(*types).is_complex else float_dtype(*types)


def require_real(x: TensorType) -> None:
    if x.dtype.is_complex:
        raise OpTypeError("does not take complex operands")


def require_axes(type: TensorType, axes: Sequence[int]) -> None:
    for axis in axes:
        require(0 <= axis < type.rank, f"axis {axis} is out of range for {type}")
    require(len(set(axes)) == len(axes), f"axes {list(axes)} repeat")


def require_shape(shape: Shape) -> None:
    require(all(extent >= 0 for extent in shape), f"shape {list(shape)} has a negative extent")


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's broadcasting rule."""
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            # In this order, a symbolic extent is compared only where the answer matters.
            if _is_one(result[axis]):
                result[axis] = extent
            elif not (_is_one(extent) or extent == result[axis] or extent == 1):
                require(result[axis] == 1, "the shapes do not broadcast")
                result[axis] = extent
    return tuple(result)


def _is_one(extent: int) -> bool:
    return not is_symbolic(extent) and extent == 1


def replaced(shape: Shape, axis: int, *extents: int) -> Shape:
    """`shape` with one axis replaced by any number of others."""
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def widened(array: Array) -> Array:
    """Floats as float64, so that the reference's sums are more exact than any kernel's."""
    return array.astype(_WIDEST.get(kind_of(array), array.dtype), copy=False)
