"""Inverses, determinants, linear systems and the matrix exponential, for `library_call`."""

import functools
import importlib
from collections.abc import Sequence

import numpy as np

from gradloom.compiler.ir import Array, Gradients, Node, TensorType, Value
from gradloom.compiler.ops.complex_numbers import complex_of, imag
from gradloom.compiler.ops.library_call import LIBRARY, LibraryFunction, library
from gradloom.compiler.ops.matrices import (
    adjoint,
    by_adjoints,
    each_matrix,
    for_each_matrix,
    matrix_type,
    product,
    square_type,
    transposed,
    triangle,
    triangular_solve,
)
from gradloom.compiler.ops.reduction import reduce_sum
from gradloom.compiler.ops.shape import Concat, full, narrow
from gradloom.compiler.ops.type_rules import common_dtype, require


def _inverse_gradient(node: Node, grad: Value) -> Gradients:
    flipped = transposed(node.output)
    return [-product(flipped, grad, flipped)]


def _solution_type(a: TensorType, b: TensorType, **options: int) -> TensorType:
    fits = square_type(a).shape[:-1] == matrix_type(b).shape[:-1]
    require(fits, "needs as many rows on the right as on the left, in equal batches")
    return TensorType(common_dtype(a, b), b.shape)


def _solve_gradient(node: Node, grad: Value) -> Gradients:
    by_right = library("solve", transposed(node.inputs[0]), grad)
    return -product(by_right, transposed(node.output)), by_right


def _substitute(a: Array, b: Array, lower: int, unit: int) -> list[Array]:
    """BLAS divides by a zero on the diagonal, where LAPACK would refuse."""
    trsm = importlib.import_module("scipy.linalg").get_blas_funcs("trsm", (a, b))
    return each_matrix(functools.partial(trsm, 1, lower=lower, diag=unit), a, b)


def _substitution_gradient(node: Node, grad: Value, lower: bool, unit: bool) -> Gradients:
    by_right = triangular_solve(transposed(node.inputs[0]), grad, lower=not lower, unit=unit)
    return triangle(-product(by_right, transposed(node.output)), lower=lower, strict=unit), by_right


def _determinant_type(a: TensorType) -> TensorType:
    return square_type(a).with_shape(a.shape[:-2])


def _determinant_gradient(node: Node, grad: Value) -> Gradients:
    return [for_each_matrix(grad) * library("cofactors", *node.inputs)]


def _cofactors(a: Array) -> Array:
    """From the singular values, so that a singular matrix has them too."""
    is_finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, values, vh = np.linalg.svd(np.where(is_finite, a, 0))
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
    turn = np.asarray(np.linalg.det(u @ vh))[..., None, None]
    return np.where(is_finite, turn * np.conj(u * others[..., None, :] @ vh), np.nan)


def _cofactors_gradient(node: Node, grad: Value) -> Gradients:
    flipped = transposed(library("inverse", *node.inputs))
    trace = for_each_matrix(reduce_sum(grad * flipped, [grad.rank - 2, grad.rank - 1]))
    return [trace * node.output - product(node.output, transposed(grad), flipped)]


def _log_determinant_types(a: TensorType) -> Sequence[TensorType]:
    """Of the sign, and of the logarithm of the magnitude."""
    return _determinant_type(a), TensorType(a.dtype.real, a.shape[:-2])


def _log_determinant_gradient(node: Node, by_sign: Value | None, by_log: Value | None) -> Gradients:
    sign, log = node.outputs
    grad = by_log or full(log.type, 0)
    if sign.dtype.is_complex:
        grad = complex_of(grad, imag(sign * (by_sign or 0)))
    return [for_each_matrix(grad) * transposed(library("inverse", *node.inputs))]


def _pseudoinverse_type(a: TensorType, absolute: TensorType, relative: TensorType) -> TensorType:
    *batch, rows, columns = matrix_type(a).shape
    wanted = TensorType(a.dtype.real, tuple(batch))
    require(absolute == relative == wanted, f"needs tolerances of type {wanted}")
    return a.with_shape((*batch, columns, rows))


def _pseudoinverse(a: Array, absolute: Array, relative: Array) -> Array:
    """Singular values count as zero up to the larger of the two tolerances."""
    u, values, vh = np.linalg.svd(a, full_matrices=False)
    cutoff = np.maximum(absolute[..., None], relative[..., None] * values[..., :1])
    inverted = np.divide(1, values, out=np.zeros_like(values), where=values > cutoff)
    return np.asarray(np.conj(u * inverted[..., None, :] @ vh).swapaxes(-1, -2))


def _pseudoinverse_gradient(node: Node, grad: Value) -> Gradients:
    """Golub and Pereyra's, which holds while the rank stays the same."""
    a, y = node.inputs[0], node.output
    flipped, turned = adjoint(y), adjoint(grad)
    beside_columns = product(turned - product(a, product(y, turned)), product(y, flipped))
    beside_rows = product(flipped, product(y, turned - product(turned, product(y, a))))
    return beside_columns + beside_rows - product(flipped, product(grad, flipped)), None, None


def _of_square_matrices(name: str) -> LibraryFunction:
    """An analytic f. The top right of f([[A, E], [0, A]]) is its derivative along E."""

    def of_one(a: Array) -> Array:
        function = getattr(importlib.import_module("scipy.linalg"), name)
        result = function(a) if np.isfinite(a).all() else a * np.nan
        if np.iscomplexobj(result) and not np.iscomplexobj(a):
            raise np.linalg.LinAlgError("the result is complex, and the matrix is real")
        return np.asarray(result)

    def gradient(node: Node, grad: Value) -> Gradients:
        a, rows, size = transposed(node.inputs[0]), grad.rank - 2, grad.shape[-1]
        beside = Concat(rows + 1)
        whole = node.op(Concat(rows)(beside(a, grad), beside(full(a.type, 0), a)))
        return [narrow(narrow(whole, rows, 0, size), rows + 1, size, size)]

    return LibraryFunction(square_type, functools.partial(each_matrix, of_one), gradient)


LIBRARY.update(
    inverse=LibraryFunction(square_type, np.linalg.inv, _inverse_gradient),
    solve=LibraryFunction(_solution_type, np.linalg.solve, _solve_gradient, arity=2),
    triangular_solve=LibraryFunction(
        _solution_type, _substitute, _substitution_gradient, 2, ("lower", "unit")
    ),
    determinant=LibraryFunction(_determinant_type, np.linalg.det, _determinant_gradient),
    cofactors=LibraryFunction(square_type, _cofactors, _cofactors_gradient),
    log_determinant=LibraryFunction(
        _log_determinant_types, np.linalg.slogdet, _log_determinant_gradient
    ),
    pseudoinverse=LibraryFunction(
        _pseudoinverse_type, _pseudoinverse, by_adjoints(_pseudoinverse_gradient), arity=3
    ),
    matrix_exp=_of_square_matrices("expm"),
    matrix_log=_of_square_matrices("logm"),
)
