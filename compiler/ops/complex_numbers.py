"""The parts of complex numbers, and the functions of them that kernels leave to NumPy.

A gradient rule treats a complex operand as it would a real one: it multiplies by the derivative,
and conjugates nothing. `autodiff` conjugates around each rule, which makes the gradient of a real
loss by x + iy equal to its slope by x plus i times its slope by y.
"""

import numpy as np

from gradloom.compiler.errors import OpTypeError
from gradloom.compiler.ir import Array, DType, Gradients, Node, TensorType, Value
from gradloom.compiler.ops.constants import constant
from gradloom.compiler.ops.library_call import LIBRARY, LibraryFunction, library
from gradloom.compiler.ops.shape import full, sum_to
from gradloom.compiler.ops.type_rules import broadcast_shapes, common_dtype, require

COMPLEX_FUNCTIONS: dict[str, np.ufunc] = {
    "div": np.divide,
    "pow": np.power,
    **{x: getattr(np, x) for x in ("sqrt", "exp", "expm1", "log", "log1p", "tanh", "sin", "cos")},
}
"""By the name of the op that `split-complex` replaces. The library calls each `complex_NAME`."""


def real(x: Value) -> Value:
    return library("real", x) if x.dtype.is_complex else x


def imag(x: Value) -> Value:
    return library("imag", x) if x.dtype.is_complex else full(x.type, 0)


def complex_of(real: Value, imag: Value) -> Value:
    return library("complex", real, imag)


def conj(x: Value) -> Value:
    return complex_of(real(x), -imag(x)) if x.dtype.is_complex else x


def _complex_type(*inputs: TensorType) -> TensorType:
    if not common_dtype(*inputs).is_complex:
        raise OpTypeError("needs complex operands")
    return TensorType(inputs[0].dtype, broadcast_shapes(*(x.shape for x in inputs)))


def _part_type(z: TensorType) -> TensorType:
    return TensorType(_complex_type(z).dtype.real, z.shape)


def _joined_type(a: TensorType, b: TensorType) -> TensorType:
    if common_dtype(a, b) not in (DType.F32, DType.F64):
        raise OpTypeError("needs f32 or f64 parts")
    return TensorType(a.dtype.complex, broadcast_shapes(a.shape, b.shape))


def _joined(a: Array, b: Array) -> Array:
    """Not a + 1j * b, in which an infinite b would make the real part NaN."""
    z = np.empty(np.broadcast_shapes(a.shape, b.shape), np.complex128)
    z.real, z.imag = a, b
    return z


def _real_gradient(node: Node, grad: Value) -> Gradients:
    return [complex_of(grad, constant(0, grad.dtype))]


def _imag_gradient(node: Node, grad: Value) -> Gradients:
    return [complex_of(constant(0, grad.dtype), -grad)]


def _joined_gradient(node: Node, grad: Value) -> Gradients:
    a, b = node.inputs
    return sum_to(real(grad), a.shape), sum_to(-imag(grad), b.shape)


def _product_type(z: TensorType) -> TensorType:
    require(z.rank > 0, "needs an axis")
    return _complex_type(z).with_shape(z.shape[:-1])


LIBRARY.update(
    real=LibraryFunction(_part_type, np.real, _real_gradient),
    imag=LibraryFunction(_part_type, np.imag, _imag_gradient),
    complex=LibraryFunction(_joined_type, _joined, _joined_gradient, arity=2),
    complex_abs=LibraryFunction(_part_type, np.abs),
    complex_prod=LibraryFunction(_product_type, lambda z: z.prod(-1)),
)
for _name, _function in COMPLEX_FUNCTIONS.items():
    LIBRARY[f"complex_{_name}"] = LibraryFunction(_complex_type, _function, arity=_function.nin)
