"""Cholesky, LU, QR, eigenvalues and singular values. A tensor is a batch of matrices."""

from typing import Literal

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.compiler.ops import matrices
from gradloom.frontends.common.arrays.algebra.linear_systems import (
    adjoint,
    as_matrices,
    as_matrix,
    hermitian,
    require_square,
    solve_triangular,
)
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.script.location import bad_value


def cholesky(x: Value, upper: bool = False) -> Value:
    lower = ops.library("cholesky", as_matrix(x))
    return adjoint(lower) if upper else lower


def packed_lu(x: Value) -> list[Value]:
    """Both triangles in one matrix, and the row that was swapped with each, counting from 0."""
    return ops.library_results("lu", as_matrix(x))


def row_order(pivots: Value, rows: int) -> Value:
    """Where each row came from, after the swaps."""
    return ops.library("row_order", pivots, rows=rows)


def _order_for(packed: Value, pivots: Value) -> Value:
    if packed.rank < 2 or pivots.shape != (*packed.shape[:-2], min(packed.shape[-2:])):
        raise bad_value(f"the pivots, {pivots.type}, do not belong to the factors {packed.type}")
    return row_order(pivots, packed.shape[-2])


def unpacked_lu(packed: Value, pivots: Value) -> tuple[Value, Value, Value]:
    """P, L and U, whose product is the matrix."""
    order, rank = _order_for(packed, pivots), packed.rank
    permutation = ops.cast(ops.one_hot(order, packed.shape[-2], rank - 2), packed.dtype)
    left, top = (ops.narrow(packed, axis, 0, pivots.shape[-1]) for axis in (rank - 1, rank - 2))
    lower = ops.select(matrices.on_diagonal(left), 1, matrices.triangle(left, lower=True))
    return permutation, lower, matrices.triangle(top, lower=False)


@numeric.in_float32
def solve_with_lu(
    right: Value, packed: Value, pivots: Value, transposed: bool = False, conjugated: bool = False
) -> Value:
    require_square(packed)
    permutation = unpacked_lu(packed, pivots)[0]
    packed, permutation, right = as_matrices(packed, permutation, right)
    if not transposed:
        right = numeric.matmul(permutation, right, transpose_a=True)
    for lower in (not transposed, transposed):
        right = solve_triangular(packed, right, lower, transposed, conjugated, unit_diagonal=lower)
    return numeric.matmul(permutation, right) if transposed else right


def qr(x: Value, mode: Literal["reduced", "complete", "r"] = "reduced") -> tuple[Value, Value]:
    """In mode "r" the first result is empty."""
    q, r = ops.library_results("qr", as_matrix(x), complete=mode == "complete")
    return ops.full(q.type.with_shape((0,)), 0) if mode == "r" else q, r


def reflectors(x: Value) -> list[Value]:
    """R with Householder vectors below its diagonal, and the vectors' scales."""
    return ops.library_results("reflectors", as_matrix(x))


@numeric.in_float32
def reflect(
    x: Value, scales: Value, other: Value, left: bool = True, by_adjoint: bool = False
) -> Value:
    """Multiplies `other` by the product of the Householder reflections that `reflectors` gives."""
    if not left:
        return adjoint(reflect(x, scales, adjoint(other), True, not by_adjoint))
    if x.rank < 2 or scales.shape[:-1] != x.shape[:-2] or scales.rank != x.rank - 1:
        raise bad_value(f"the scales, {scales.type}, do not belong to the reflectors {x.type}")
    if scales.shape[-1] > min(x.shape[-2:]):
        raise bad_value(f"{x.type} has fewer than {scales.shape[-1]} reflectors")
    x, scales, other = as_matrices(x, matrices.as_column(scales), other)
    v = ops.narrow(x, x.rank - 1, 0, scales.shape[-2])
    v = ops.select(matrices.on_diagonal(v), 1, matrices.triangle(v, lower=True))
    # The product is I - V T V*, where T's inverse has V* V above a diagonal of 1 / scales.
    scales = ops.conj(scales) if by_adjoint else scales
    overlaps, parts = (scales * numeric.matmul(adjoint(v), y) for y in (v, other))
    return other - numeric.matmul(
        v, solve_triangular(overlaps, parts, by_adjoint, unit_diagonal=True)
    )


def product_of_reflectors(x: Value, scales: Value) -> Value:
    """Its first columns, as many as x has."""
    if x.rank < 2 or x.shape[-2] < x.shape[-1]:
        raise bad_value(f"reflectors need at least as many rows as columns, not {x.type}")
    return reflect(x, scales, matrices.identity_like(x))


def eigen(x: Value) -> list[Value]:
    """Complex values by rising magnitude, and vectors of length one as columns."""
    return ops.library_results("eig", as_matrix(x))


def eigenvalues(x: Value) -> Value:
    return eigen(x)[0]


def hermitian_eigen(x: Value, lower: bool = True) -> list[Value]:
    """Real values in rising order, and their vectors. It reads one triangle."""
    return ops.library_results("eigh", hermitian(as_matrix(x), lower))


def singular_value_decomposition(x: Value, complete: bool = False) -> list[Value]:
    """The values in falling order, then U and V. The matrix is U diag(values) V*."""
    return ops.library_results("svd", as_matrix(x), complete=bool(complete))
