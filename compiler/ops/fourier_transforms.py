"""The two transforms along an axis that `library_call` offers. The others are made of them."""

import importlib

import numpy as np

from gradloom.compiler.errors import OpTypeError
from gradloom.compiler.ir import Array, Gradients, Node, TensorType, Value
from gradloom.compiler.ops.library_call import LIBRARY, LibraryFunction, library
from gradloom.compiler.ops.type_rules import inexact_dtype, require_axes


def _cosine_type(x: TensorType, axis: int, inverse: int) -> TensorType:
    require_axes(x, [axis])
    return TensorType(inexact_dtype(x), x.shape)


def _fourier_type(x: TensorType, axis: int, inverse: int) -> TensorType:
    if not x.dtype.is_complex:
        raise OpTypeError("needs a complex operand")
    return _cosine_type(x, axis, inverse)


def _fourier(x: Array, axis: int, inverse: int) -> Array:
    """Neither direction is scaled, so each is a symmetric matrix and its own gradient."""
    return np.fft.ifft(x, axis=axis, norm="forward") if inverse else np.fft.fft(x, axis=axis)


def _cosine(x: Array, axis: int, inverse: int) -> Array:
    """Of type II and orthonormal, so its inverse is its gradient."""
    dct = importlib.import_module("scipy.fft").dct
    return np.asarray(dct(x, 3 if inverse else 2, axis=axis, norm="ortho"))


def _fourier_gradient(node: Node, grad: Value, **options: int) -> Gradients:
    return [node.op(grad)]


def _cosine_gradient(node: Node, grad: Value, axis: int, inverse: int) -> Gradients:
    return [library("dct", grad, axis=axis, inverse=not inverse)]


LIBRARY.update(
    fft=LibraryFunction(_fourier_type, _fourier, _fourier_gradient, options=("axis", "inverse")),
    dct=LibraryFunction(_cosine_type, _cosine, _cosine_gradient, options=("axis", "inverse")),
)
