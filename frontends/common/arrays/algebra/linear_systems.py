"""Inverses, determinants, powers and linear systems. A tensor is a batch of matrices."""

import functools

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.compiler.ops import matrices
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.script.location import bad_type, bad_value


def as_matrices(*operands: Value) -> list[Value]:
    """Of one float or complex type, with their batches broadcast."""
    for x in operands:
        if x.rank < 2:
            raise bad_value(f"expected a matrix or a batch of them, not {x.type}")
    batch = numeric.broadcast_shape(*(x.shape[:-2] for x in operands))
    return [ops.broadcast(x, (*batch, *x.shape[-2:])) for x in numeric.floats(*operands)]


def as_matrix(x: Value) -> Value:
    return as_matrices(x)[0]


def require_square(x: Value) -> None:
    if x.rank < 2 or x.shape[-1] != x.shape[-2]:
        raise bad_value(f"expected a square matrix or a batch of them, not {x.type}")


def hermitian(x: Value, lower: bool = True) -> Value:
    """The Hermitian matrix that has one of x's triangles."""
    require_square(x)
    return matrices.mirrored_lower(x if lower else matrices.adjoint(x))


def adjoint(x: Value) -> Value:
    if x.rank < 2:
        raise bad_value(f"only matrices have an adjoint, and this is {x.type}")
    return matrices.adjoint(x)


def inverse(x: Value, of_adjoint: bool = False) -> Value:
    return ops.library("inverse", as_matrix(adjoint(x) if of_adjoint else x))


def determinant(x: Value) -> Value:
    return ops.library("determinant", as_matrix(x))


def sign_and_log_determinant(x: Value) -> list[Value]:
    """The determinant's sign, and the logarithm of its magnitude."""
    return ops.library_results("log_determinant", as_matrix(x))


def log_determinant(x: Value) -> Value:
    """NaN where a real determinant is negative."""
    sign, log = sign_and_log_determinant(x)
    return numeric.add(ops.log(sign), log)


def solve(x: Value, right: Value, of_adjoint: bool = False) -> Value:
    return ops.library("solve", *as_matrices(adjoint(x) if of_adjoint else x, right))


def solve_triangular(
    x: Value,
    right: Value,
    lower: bool = False,
    transposed: bool = False,
    conjugated: bool = False,
    unit_diagonal: bool = False,
) -> Value:
    """It reads one triangle of x, and solves with that transposed or conjugated if asked to."""
    a, b = as_matrices(ops.conj(x) if conjugated else x, right)
    a, lower = (matrices.transposed(a), not lower) if transposed else (a, bool(lower))
    return matrices.triangular_solve(a, b, lower=lower, unit=bool(unit_diagonal))


@numeric.in_float32
def solve_with_cholesky(right: Value, factor: Value, upper: bool = False) -> Value:
    lower = adjoint(factor) if upper else factor
    half = solve_triangular(lower, right, lower=True)
    return solve_triangular(adjoint(lower), half, lower=False)


def inverse_from_cholesky(x: Value, upper: bool = False) -> Value:
    require_square(x)
    return solve_with_cholesky(matrices.identity_like(x), x, upper)


@numeric.in_float32
def pseudoinverse(
    x: Value,
    absolute: Operand | None = None,
    relative: Operand | None = None,
    is_hermitian: bool = False,
) -> Value:
    """Singular values count as zero up to a tolerance, or up to a share of the largest."""
    a = hermitian(as_matrix(x)) if is_hermitian else as_matrix(x)
    limits = absolute or 0, _rank_tolerance(a) if relative is None else relative
    tolerances = (ops.broadcast(numeric.as_value(x, a.dtype.real), a.shape[:-2]) for x in limits)
    return ops.library("pseudoinverse", a, *tolerances)


def _rank_tolerance(a: Value) -> Value:
    """The share of the largest singular value that rounding may have made of a zero."""
    longer = numeric.as_value(max(a.shape[-2:]), a.dtype.real)
    return longer * float(a.dtype.real.finfo.eps)


def singular_values(x: Value) -> Value:
    return ops.library("singular_values", as_matrix(x))


def effective_rank(x: Value) -> Value:
    a = numeric.widened(as_matrix(x))
    values = singular_values(a)
    floor = numeric.reduce(ops.ReduceMax, values, -1, True) * _rank_tolerance(a)
    return numeric.reduce(ops.ReduceSum, values > floor, -1, False)


@numeric.in_float32
def least_squares(x: Value, right: Value) -> Value:
    """The shortest of the best solutions."""
    a, b = as_matrices(x, right)
    if a.shape[-2] != b.shape[-2]:
        raise bad_value(f"a system needs as many rows in {right.type} as in {x.type}")
    return numeric.matmul(pseudoinverse(a), b)


def ridge_solution(x: Value, right: Value, penalty: Operand) -> Value:
    """Least squares, plus `penalty` times the squared length of the solution."""
    a, b = as_matrices(x, right)
    # The normal equations square the condition number.
    dtype, wide = a.dtype, DType.C128 if a.dtype.is_complex else DType.F64
    a, b = ops.cast(a, wide), ops.cast(b, wide)
    turned, is_wide = adjoint(a), a.shape[-2] < a.shape[-1]
    gram = numeric.matmul(a, turned) if is_wide else numeric.matmul(turned, a)
    gram += matrices.identity_like(gram) * numeric.as_value(penalty, wide)
    if is_wide:
        return ops.cast(numeric.matmul(turned, solve(gram, b)), dtype)
    return ops.cast(solve(gram, numeric.matmul(turned, b)), dtype)


@numeric.in_float32
def matrix_power(x: Value, exponent: int) -> Value:
    """By repeated squaring."""
    require_square(x)
    if not isinstance(exponent, int):
        raise bad_type(f"a matrix's exponent must be an integer, not {exponent!r}")
    if exponent < 0 and not x.dtype.is_inexact:
        raise bad_type(f"a negative power needs a matrix of floats, not {x.type}")
    if exponent == 0:
        return ops.broadcast(matrices.identity_like(x), x.shape)
    squares = [inverse(x) if exponent < 0 else x]
    while len(squares) < abs(exponent).bit_length():
        squares.append(numeric.matmul(squares[-1], squares[-1]))
    factors = (square for bit, square in enumerate(squares) if abs(exponent) >> bit & 1)
    return functools.reduce(numeric.matmul, factors)


def matrix_exponential(x: Value) -> Value:
    return ops.library("matrix_exp", as_matrix(x))


def matrix_logarithm(x: Value) -> Value:
    return ops.library("matrix_log", as_matrix(x))


@numeric.in_float32
def tridiagonal_product(above: Value, main: Value, below: Value, x: Value) -> Value:
    """Each diagonal is one row, with an element for each row of the matrix."""
    if x.rank < 2 or any(y.shape != (*x.shape[:-2], 1, x.shape[-2]) for y in (above, main, below)):
        raise bad_value(f"each diagonal must be one row, as long as {x.type} is high")
    *diagonals, x = numeric.numbers(above, main, below, x)
    above, main, below = map(matrices.transposed, diagonals)
    axis, rest = x.rank - 2, x.shape[-2] - 1

    def term(weights: Value, into: int, source: int) -> Value:
        part = ops.narrow(weights, axis, into, rest) * ops.narrow(x, axis, source, rest)
        return ops.pad(part, [*[(0, 0)] * axis, (into, source), (0, 0)])

    return main * x + term(above, 0, 1) + term(below, 1, 0)
