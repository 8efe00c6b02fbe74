"""The matrix factorizations of `library_call`, with LAPACK's signs.

The gradients of eigenvectors and singular vectors are infinite where two values are equal. Those of
complex ones hold for a loss that does not depend on each vector's arbitrary phase.
"""

import importlib
from collections.abc import Sequence

import numpy as np

from gradloom.compiler.errors import OpTypeError, UnsupportedError
from gradloom.compiler.ir import Array, DType, Gradients, Node, TensorType, Value
from gradloom.compiler.ops.complex_numbers import conj, real
from gradloom.compiler.ops.elementwise import cast, select
from gradloom.compiler.ops.gather_scatter import one_hot
from gradloom.compiler.ops.library_call import LIBRARY, LibraryFunction, library, library_results
from gradloom.compiler.ops.matrices import (
    adjoint,
    as_column,
    as_row,
    by_adjoints,
    diagonal,
    each_matrix,
    matrix_type,
    mirrored_lower,
    on_diagonal,
    product,
    square_type,
    triangle,
    triangular_solve,
)
from gradloom.compiler.ops.shape import Concat, full, narrow, split
from gradloom.compiler.ops.type_rules import require

_MOST_ASYMMETRY = 1e-2
"""Of the largest element. It is more than rounding to 16 bits leaves."""


def _cholesky(a: Array) -> Array:
    mirrored = np.conj(a.swapaxes(-1, -2))
    if (np.abs(a - mirrored) > _MOST_ASYMMETRY * np.abs(a).max((-2, -1), keepdims=True)).any():
        raise np.linalg.LinAlgError("matrix is not symmetric")
    return np.linalg.cholesky((a + mirrored) / 2)


def _cholesky_gradient(node: Node, grad: Value) -> Gradients:
    upper = adjoint(node.output)
    middle = mirrored_lower(product(upper, triangle(grad, lower=True))) * 0.5
    half = triangular_solve(upper, middle, lower=False)
    return [triangular_solve(upper, adjoint(half), lower=False)]


def _thin(a: TensorType) -> int:
    return min(matrix_type(a).shape[-2:])


def _over_adjoint(b: Value, upper: Value) -> Value:
    """b times the inverse of an upper triangle's adjoint."""
    return adjoint(triangular_solve(upper, adjoint(b), lower=False))


def _qr_types(a: TensorType, complete: int) -> Sequence[TensorType]:
    *batch, rows, columns = matrix_type(a).shape
    inner = rows if complete else _thin(a)
    return a.with_shape((*batch, rows, inner)), a.with_shape((*batch, inner, columns))


def _qr(a: Array, complete: int) -> Sequence[Array]:
    return np.linalg.qr(a, "complete" if complete else "reduced")


def _qr_gradient(node: Node, by_q: Value | None, by_r: Value | None, complete: int) -> Gradients:
    (q, r), last = node.outputs, node.inputs[0].rank - 1
    size, columns = r.shape[-2:]
    if size > columns:
        raise UnsupportedError("the complete qr of a tall matrix has no gradient")
    by_q, by_r = by_q or full(q.type, 0), triangle(by_r or full(r.type, 0), lower=False)
    # The columns of a wide matrix beyond its square are only multiplied by the adjoint of q.
    (r, beyond), (by_r, by_beyond) = (split(x, last, [size, columns - size]) for x in (r, by_r))
    by_q = by_q + product(q, beyond, adjoint(by_beyond))
    middle = mirrored_lower(product(r, adjoint(by_r)) - product(adjoint(by_q), q))
    return [Concat(last)(_over_adjoint(by_q + product(q, middle), r), product(q, by_beyond))]


def _reflector_types(a: TensorType) -> Sequence[TensorType]:
    return matrix_type(a), a.with_shape((*a.shape[:-2], _thin(a)))


def _reflectors(a: Array) -> Sequence[Array]:
    packed, scales = np.linalg.qr(a, "raw")
    return packed.swapaxes(-1, -2), scales


def _lu_types(a: TensorType) -> Sequence[TensorType]:
    """Both triangles in one matrix, and the row that was swapped with each, counting from 0."""
    return matrix_type(a), TensorType(DType.I32, (*a.shape[:-2], _thin(a)))


def _lu(a: Array) -> Sequence[Array]:
    getrf = importlib.import_module("scipy.linalg").get_lapack_funcs("getrf", (a,))
    return each_matrix(lambda matrix: getrf(matrix)[:2], a)


def _lu_gradient(node: Node, grad: Value, by_pivots: None) -> Gradients:
    (packed, pivots), down, across = node.outputs, grad.rank - 2, grad.rank - 1
    rows, columns, size = *grad.shape[-2:], pivots.shape[-1]
    is_tall = rows > columns
    axis, lengths = (down, [size, rows - size]) if is_tall else (across, [size, columns - size])
    (square, rest), (by_square, by_rest) = (split(x, axis, lengths) for x in (packed, grad))

    def under_lower(b: Value) -> Value:
        return triangular_solve(adjoint(square), b, lower=False, unit=True)

    # What lies outside the leading square is the solution of a triangular system with it.
    by_rest = _over_adjoint(by_rest, square) if is_tall else under_lower(by_rest)
    by_lower = by_square if is_tall else by_square - product(by_rest, adjoint(rest))
    by_upper = by_square - product(adjoint(rest), by_rest) if is_tall else by_square
    lower = select(on_diagonal(square), 1, triangle(square, lower=True))
    left = product(adjoint(lower), triangle(by_lower, lower=True, strict=True))
    right = product(triangle(by_upper, lower=False), adjoint(triangle(square, lower=False)))
    middle = triangle(left, lower=True, strict=True) + triangle(right, lower=False)
    permuted = Concat(axis)(_over_adjoint(under_lower(middle), square), by_rest)
    order = one_hot(library("row_order", pivots, rows=rows), rows, down)
    return [product(cast(order, grad.dtype), permuted)]


def _row_order_type(pivots: TensorType, rows: int) -> TensorType:
    if not pivots.dtype.is_integer:
        raise OpTypeError("needs integer pivots")
    require(pivots.rank > 0 and pivots.shape[-1] <= rows, "needs at most one pivot for each row")
    return TensorType(DType.I32, (*pivots.shape[:-1], rows))


def _row_order(pivots: Array, rows: int) -> Array:
    """Where each row came from, after the swaps."""
    if ((pivots < 0) | (pivots >= rows)).any():
        raise np.linalg.LinAlgError(f"a pivot is outside the matrix's {rows} rows")
    order = np.tile(np.arange(rows), (*pivots.shape[:-1], 1))
    for *matrix, row in np.ndindex(pivots.shape):
        mine, other = order[tuple(matrix)], pivots[(*matrix, row)]
        mine[row], mine[other] = mine[other], mine[row]
    return order


def _over_gaps(a: Value, values: Value) -> Value:
    """Each element (i, j) over values[j] - values[i], and zeros on the diagonal."""
    gaps = cast(as_row(values) - as_column(values), a.dtype)
    return select(on_diagonal(a), 0, a / select(on_diagonal(a), 1, gaps))


def _with_diagonal(a: Value, values: Value | None) -> Value:
    return select(on_diagonal(a), cast(as_row(values), a.dtype), a) if values else a


def _eigh_types(a: TensorType) -> Sequence[TensorType]:
    return TensorType(a.dtype.real, square_type(a).shape[:-1]), a


def _eigh_gradient(node: Node, by_values: Value | None, by_vectors: Value | None) -> Gradients:
    values, v = node.outputs
    middle = _over_gaps(product(adjoint(v), by_vectors), values) if by_vectors else full(v.type, 0)
    whole = product(v, _with_diagonal(middle, by_values), adjoint(v))
    # It reads only the lower triangle, whose elements stand for their mirror images too.
    both = whole + adjoint(whole)
    return [select(on_diagonal(both), both * 0.5, triangle(both, lower=True))]


def _eig_types(a: TensorType) -> Sequence[TensorType]:
    dtype = square_type(a).dtype.complex
    return TensorType(dtype, a.shape[:-1]), TensorType(dtype, a.shape)


def _eig(a: Array) -> Sequence[Array]:
    """By rising magnitude."""
    values, vectors = np.linalg.eig(a)
    order = np.abs(values).argsort(kind="stable")
    return np.take_along_axis(values, order, -1), np.take_along_axis(
        vectors, order[..., None, :], -1
    )


def _eig_gradient(node: Node, by_values: Value | None, by_vectors: Value | None) -> Gradients:
    values, v = node.outputs
    middle = full(v.type, 0)
    if by_vectors:
        turns = product(adjoint(v), by_vectors)
        stretches = product(adjoint(v), v) * as_row(cast(real(diagonal(turns)), v.dtype))
        middle = _over_gaps(turns - stretches, conj(values))
    whole = library("solve", adjoint(v), product(_with_diagonal(middle, by_values), adjoint(v)))
    dtype = node.inputs[0].dtype
    return [whole if dtype.is_complex else cast(real(whole), dtype)]


def _singular_values_type(a: TensorType) -> TensorType:
    return TensorType(a.dtype.real, (*a.shape[:-2], _thin(a)))


def _singular_values_gradient(node: Node, grad: Value) -> Gradients:
    _, u, v = library_results("svd", *node.inputs, complete=False)
    return [product(u * as_row(cast(grad, u.dtype)), adjoint(v))]


def _svd_types(a: TensorType, complete: int) -> Sequence[TensorType]:
    """The values, then u and v, such that a is u times the values times the adjoint of v."""
    values = _singular_values_type(a)
    sides = ((*a.shape[:-2], n, n if complete else _thin(a)) for n in a.shape[-2:])
    return values, *map(a.with_shape, sides)


def _svd(a: Array, complete: int) -> Sequence[Array]:
    u, values, vh = np.linalg.svd(a, full_matrices=bool(complete))
    return values, u, np.conj(vh.swapaxes(-1, -2))


def _svd_gradient(
    node: Node, by_values: Value | None, by_u: Value | None, by_v: Value | None, complete: int
) -> Gradients:
    """The vectors that only complete a basis are arbitrary, and pass on no gradient."""
    values, u, v = node.outputs

    def thin(x: Value) -> Value:
        return narrow(x, x.rank - 1, 0, values.shape[-1])

    u, v = thin(u), thin(v)
    scales = as_row(cast(values, u.dtype))
    terms = [product(u * as_row(cast(by_values, u.dtype)), adjoint(v))] if by_values else []
    terms += [_through_vectors(u, thin(by_u), scales, values, v)] if by_u else []
    terms += [adjoint(_through_vectors(v, thin(by_v), scales, values, u))] if by_v else []
    return [sum(terms[1:], terms[0])]


def _through_vectors(u: Value, grad: Value, scales: Value, values: Value, v: Value) -> Value:
    """The gradient of a matrix, given that of its left singular vectors."""
    turns = product(adjoint(u), grad)
    skew = turns - adjoint(turns)
    middle = _over_gaps(skew, values * values) * scales
    if u.dtype.is_complex:
        middle = select(on_diagonal(skew), skew / (scales * 4), middle)
    within = product(u, middle)
    is_square = u.shape[-2] == u.shape[-1]
    return product(
        within if is_square else within + (grad - product(u, turns)) / scales, adjoint(v)
    )


LIBRARY.update(
    cholesky=LibraryFunction(square_type, _cholesky, by_adjoints(_cholesky_gradient)),
    qr=LibraryFunction(_qr_types, _qr, by_adjoints(_qr_gradient), options=("complete",)),
    reflectors=LibraryFunction(_reflector_types, _reflectors),
    lu=LibraryFunction(_lu_types, _lu, by_adjoints(_lu_gradient)),
    row_order=LibraryFunction(_row_order_type, _row_order, options=("rows",)),
    eigh=LibraryFunction(_eigh_types, np.linalg.eigh, by_adjoints(_eigh_gradient)),
    eig=LibraryFunction(_eig_types, _eig, by_adjoints(_eig_gradient)),
    svd=LibraryFunction(_svd_types, _svd, by_adjoints(_svd_gradient), options=("complete",)),
    singular_values=LibraryFunction(
        _singular_values_type,
        lambda a: np.linalg.svd(a, compute_uv=False),
        by_adjoints(_singular_values_gradient),
    ),
)
