"""The library call that reads a tensor's bytes as another element type."""

import numpy as np

from gradloom.compiler.ir import Array, DType, TensorType, Value
from gradloom.compiler.ops.constants import constant
from gradloom.compiler.ops.elementwise import stop_gradient
from gradloom.compiler.ops.library_call import LIBRARY, LibraryFunction, library
from gradloom.compiler.ops.type_rules import require


def _infer(x: TensorType, like: TensorType) -> TensorType:
    old, new = x.dtype.itemsize, like.dtype.itemsize
    if old == new:
        return TensorType(like.dtype, x.shape)
    fits = x.rank > 0 and x.shape[-1] * old % new == 0
    require(fits, f"cannot divide the last axis into elements of {new} bytes")
    return TensorType(like.dtype, (*x.shape[:-1], x.shape[-1] * old // new))


def _compute(x: Array, like: Array) -> Array:
    flat = np.ascontiguousarray(x).reshape(-1)
    # Kernels rely on a mask's bytes being 0 or 1.
    found = flat.view(np.uint8) != 0 if like.dtype == bool else flat.view(like.dtype)
    return found.reshape(_infer(TensorType.of(x), TensorType.of(like)).shape)


LIBRARY["reinterpret"] = LibraryFunction(_infer, _compute, arity=2, widens=False)


def reinterpret(x: Value, dtype: DType) -> Value:
    """The last axis grows or shrinks to hold the same bytes. No gradient goes through."""
    return x if x.dtype is dtype else library("reinterpret", stop_gradient(x), constant(0, dtype))
